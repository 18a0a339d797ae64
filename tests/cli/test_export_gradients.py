"""An export of a `--backward` run, under autograd. No fallback is allowed unless a test says so."""

import copy
import subprocess

import pytest
import torch
import torch.distributed as dist
from conftest import Hawkeye
from test_export import QUICK, load, strict  # noqa: F401
from torch.utils.checkpoint import checkpoint
from trainable import KERNEL, OP, RUNNING_KERNEL, RUNNING_OP, UNSTEADY


@pytest.fixture(autouse=True)
def with_gradients(strict):  # noqa: F811
    with torch.enable_grad():
        yield


def exported(folder, op, kernel, *flags):
    hawkeye = Hawkeye(folder)
    hawkeye.write("op.py", op)
    hawkeye.write("kernel.cpp", kernel)
    terms = ["--arch=cpu", "--backward", "--from=kernel.cpp", "--no-library", *(flags or QUICK)]
    timed = {"HAWKEYE_NO_EXPORT_TIME": "" if flags else "1"}
    hawkeye.best = hawkeye("optimize", "op.py", "--out=run", "--json", *terms, env=timed, expect=0)
    hawkeye("export", "run", "--out=export", "--name=op_kernel", expect=0)
    return hawkeye


@pytest.fixture(scope="module")
def norm(tmp_path_factory):
    flags = ["--range=ROWS=1..32", "--baseline=eager", "--tune-time=0"]
    return exported(tmp_path_factory.mktemp("norm"), OP, KERNEL, *flags)


def both_models(project):
    export = load(project.folder / "export")
    original, new = export.Model(), export.ModelNew()
    torch.nn.init.normal_(original.weight)
    new.load_state_dict(original.state_dict())
    return original, new


def assert_same(project, use):
    """`use` gives tensors, from a model and an input."""
    results = []
    for model in both_models(project):
        torch.manual_seed(0)
        x = torch.randn(24, 96, requires_grad=True)
        made = use(model, x)
        results.append([made, x.grad, model.weight.grad, *model.buffers()])
    assert any(each is not None for each in results[0][:3])
    torch.testing.assert_close(results[1], results[0], rtol=1e-4, atol=1e-4)


def step(model, x):
    model(x).sin().sum().backward()


def accumulating(model, x):
    first, second = model(x), model(x[:7] * 2)
    for result in (first, second):
        result.sin().sum().backward()


def frozen_weight(model, x):
    step(model.requires_grad_(False), x)


def twice(model, x):
    loss = model(x).sin().sum()
    loss.backward(retain_graph=True)
    loss.backward()


def checkpointed(use_reentrant):
    return lambda model, x: step(
        lambda x: checkpoint(lambda x: model(model(x) * 2), x, use_reentrant=use_reentrant), x
    )


def offloaded(model, x):
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
        step(model, x)


def under_autocast(model, x):
    with torch.autocast("cpu"):
        step(model, x)


def second_derivative(model, x):
    (slope,) = torch.autograd.grad(model(x * 2).sin().sum(), x, create_graph=True)
    slope.square().sum().backward()


def meta_learning(model, x):
    def loss(weight):
        return torch.func.functional_call(model, {"weight": weight}, x).sin().sum()

    weight = model.weight * 2
    (slope,) = torch.autograd.grad(loss(weight), weight, create_graph=True)
    loss(weight - slope / 100).backward()


def inference(model, x):
    with torch.no_grad():
        before = model(x)
    step(model, x)
    return before


def distributed(model, x):
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        step(torch.nn.parallel.DistributedDataParallel(model), x)
    finally:
        dist.destroy_process_group()


USES = {
    "one step": step,
    "an upstream gradient with no strides": lambda model, x: model(x).sum().backward(),
    "a transposed input": lambda model, x: step(model, x.t().contiguous().t()),
    "accumulation": accumulating,
    "a frozen weight": frozen_weight,
    "an input without a gradient": lambda model, x: step(model, x.detach()),
    "a graph that is kept": twice,
    "checkpointing": checkpointed(False),
    "reentrant checkpointing": checkpointed(True),
    "hooks on saved tensors": offloaded,
    "autocast": under_autocast,
    "a second derivative": second_derivative,
    "meta-learning": meta_learning,
    "inference between steps": inference,
    "DDP": distributed,
}


@pytest.mark.parametrize("name", USES)
def test_it_gives_autograds_gradients(norm, name):
    assert_same(norm, USES[name])


def test_the_kernel_is_one_node_of_the_graph(norm):
    x = torch.randn(5, 96, requires_grad=True)
    result = both_models(norm)[1](x)
    assert all(hasattr(node, "variable") for node, _ in result.grad_fn.next_functions)
    with torch.no_grad():
        x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_one_compiled_graph_trains_at_every_size(norm, backend):
    def use(model, x):
        torch._dynamo.reset()
        compiled = torch.compile(model, backend=backend, fullgraph=True)
        step(compiled, x * 1)
        step(compiled, x[:9] * 1)
        with torch.compiler.set_stance("fail_on_recompile"):
            step(compiled, x[:17] * 1)

    assert_same(norm, use)


def test_both_passes_are_timed_through_the_export(norm):
    best = norm.best.json["best"]
    assert best["export_us"] > 0 and best["backward"]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("running"), RUNNING_OP, RUNNING_KERNEL)


def with_shift(use):
    return lambda model, x: use(lambda x: model(x, shift={"by": x.cos()})["y"], x)


def changing_its_input(model, x):
    x = x * 1
    result = model(x, shift={"by": x * 2})["y"]
    x.zero_()
    result.sum().backward()


@pytest.mark.slow
@pytest.mark.parametrize(
    "use",
    [
        with_shift(step),
        with_shift(second_derivative),
        with_shift(checkpointed(True)),
        changing_its_input,
    ],
)
def test_a_kernel_that_repacks_updates_a_buffer_and_keeps_only_its_output(running, use):
    assert_same(running, use)


def test_a_gradient_that_was_not_verified_falls_back(running):
    model, x = both_models(running)[1], torch.randn(24, 96)
    model.total.requires_grad_()
    with pytest.raises(RuntimeError, match=r"not verified to give the gradient of self\.total"):
        model(x, shift={"by": x})


@pytest.mark.slow
def test_gradients_that_differ_from_run_to_run_are_not_deterministic(tmp_path):
    model = both_models(exported(tmp_path, OP, UNSTEADY))[1]
    x = torch.randn(24, 96, requires_grad=True)
    loss = model(x).sin().sum()
    torch.use_deterministic_algorithms(True)
    try:
        first, second = (torch.autograd.grad(loss, model.weight, retain_graph=True) for _ in "12")
        assert torch.equal(first[0], second[0])
        with pytest.raises(RuntimeError, match="differ from run to run"):
            model(x)
        with torch.no_grad():
            copy.deepcopy(model)(x)
    finally:
        torch.use_deterministic_algorithms(False)


def test_the_c_interface_has_both_passes(norm, tmp_path):
    folder, library = norm.folder / "export", tmp_path / "library.so"
    sources = [folder / "kernel.cpp", folder / "c_api.cpp", f"-I{folder}/include"]
    flags = ["-std=c++20", "-shared", "-fPIC", "-Wl,-z,defs", "-fvisibility=hidden"]
    subprocess.run(["c++", *flags, *sources, "-o", library], check=True)
    names = subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True).split()
    ends = {name.removeprefix("op_kernel_") for name in names}
    assert ends >= {"run", "saves", "forward", "backward_workspace", "backward"}


RESIDUALS = """import torch

class Model(torch.nn.Module):
    def forward(self, x, residual, skip, weight):
        return torch.nn.functional.rms_norm(x + residual, (96,), weight) + skip

def get_inputs():
    return [torch.randn(24, 96) for _ in range(3)] + [torch.randn(96)]
"""


@pytest.fixture(scope="module")
def residuals(tmp_path_factory):
    hawkeye = Hawkeye(tmp_path_factory.mktemp("residuals"))
    hawkeye.write("op.py", RESIDUALS)
    terms = ["--arch=cpu", "--backward", "--json", *QUICK]
    best = hawkeye("optimize", "op.py", "--out=run", *terms, expect=0).json["best"]
    hawkeye("export", "run", "--out=export", expect=0)
    return best, load(hawkeye.folder / "export")


@pytest.mark.slow
@pytest.mark.parametrize("learning", [(0, 1, 2, 3), (1,), (2,), (1, 2)])
@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_equal_gradients_are_one_tensor(residuals, learning, backend):
    best, export = residuals
    assert best["equal_gradients"] == [[1, 0], [2, 4]]
    inputs = [x.requires_grad_(i in learning) for i, x in enumerate(export.op.get_inputs())]
    leaves, upstream = [inputs[i] for i in learning], torch.randn(24, 96)
    torch._dynamo.reset()
    model = torch.compile(export.ModelNew(), backend=backend) if backend else export.ModelNew()
    got, want = (torch.autograd.grad(m(*inputs), leaves, upstream) for m in (model, export.Model()))
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)
    assert len({x.data_ptr() for x in (*got, upstream)}) == len(
        {x.data_ptr() for x in (*want, upstream)}
    )
