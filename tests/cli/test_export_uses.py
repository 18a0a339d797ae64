"""Whatever is done to a module from a suite's package, it gives PyTorch's result."""

import copy
import importlib
import io
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from conftest import ROOT, Hawkeye
from test_export import QUICK, strict  # noqa: F401
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils import parametrizations, prune

from hawkeye.runtime import shipped
from hawkeye.runtime.kernel import Kernel

LINEAR = ROOT / "tests/data/linear"

pytestmark = pytest.mark.filterwarnings("ignore:.*(exported kernel is not used|is deprecated)")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    hawkeye = Hawkeye(tmp_path_factory.mktemp("linear"))
    entry = {"op": LINEAR / "linear.py", "from": LINEAR / "linear.cpp", "range": "ROWS=1..300"}
    hawkeye.write("suite.json", json.dumps({"version": 1, "ops": [entry]}, default=str))
    hawkeye("suite", "suite.json", "--arch=cpu", "--no-library", "--out=out", *QUICK, expect=0)
    hawkeye("export", "out", "--out", "used_kernels", expect=0)
    return hawkeye


@pytest.fixture
def pair(project, monkeypatch):
    """The original and the export, which has served a call and so remembers it."""
    monkeypatch.syspath_prepend(project.folder)
    export = importlib.import_module("used_kernels").linear
    original, new = export.Model(), export.ModelNew()
    new.load_state_dict(original.state_dict())
    assert_agree(original, new)
    return original, new


def assert_agree(original, new, rows=4):
    for _ in range(2):
        x = torch.randn(rows, 64)
        torch.testing.assert_close(new(x), original(x))


def change_both(pair, change):
    for model in pair:
        torch.manual_seed(0)
        change(model)


class Lora(nn.Module):
    """Like PEFT's, it shows the weights of the layer inside."""

    def __init__(self, base):
        super().__init__()
        self.base, self.update = base, nn.Sequential(nn.Linear(64, 2), nn.Linear(2, 64))

    weight = property(lambda self: self.base.weight)
    bias = property(lambda self: self.base.bias)

    def forward(self, x):
        return self.base(x) + self.update(x)


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def norm_weight(apply, gain):
    def change(model):
        apply(model.fc)
        model.fc.get_parameter(gain).mul_(3)

    return change


def subclass(model):
    class Shifted(type(model)):
        def forward(self, x):
            return super().forward(x) + 1

    model.__class__ = Shifted


def step(optimizer):
    def change(model):
        for parameter in model.parameters():
            parameter.grad = torch.randn_like(parameter)
        optimizer(model.parameters(), lr=0.1, fused=True).step()

    return change


ANOTHER_OP = {
    "replaced child": lambda m: setattr(m, "act", nn.Tanh()),
    "subclassed child": lambda m: setattr(m, "fc", Doubled(64, 64)),
    "LoRA": lambda m: setattr(m, "fc", Lora(m.fc)),
    "patched forward": lambda m: setattr(m.act, "forward", torch.tanh),
    "no bias": lambda m: setattr(m.fc, "bias", None),
    "hook": lambda m: m.fc.register_forward_hook(lambda _, x, y: y + 1),
    "pre-hook": lambda m: m.act.register_forward_pre_hook(lambda _, x: -x[0]),
    "weight_norm": norm_weight(parametrizations.weight_norm, "parametrizations.weight.original0"),
    "older weight_norm": norm_weight(nn.utils.weight_norm, "weight_g"),
    "pruning": lambda m: prune.random_unstructured(m.fc, "weight", 0.5),
}

THE_SAME_OP = {
    "new attribute": lambda m: setattr(m, "label", "first"),
    "unused child": lambda m: setattr(m, "head", nn.Linear(2, 2)),
    "unread attribute": lambda m: setattr(m.fc, "in_features", 1),
    "mode": lambda m: m.eval(),
    "equal child": lambda m: setattr(m, "fc", nn.Linear(64, 64)),
    "new weight": lambda m: setattr(m.fc, "weight", nn.Parameter(torch.randn(64, 64).T / 8)),
    "new data": lambda m: setattr(m.fc.weight, "data", torch.randn(64, 64) / 8),
    "own hook": lambda m: m.register_forward_hook(lambda _, x, y: y + 1),
    "own pre-hook": lambda m: m.register_forward_pre_hook(lambda _, x: -x[0]),
    "wrapped forward": lambda m: setattr(m, "forward", lambda x, inner=m.forward: inner(x) + 1),
    "own subclass": subclass,
    "fused AdamW": step(torch.optim.AdamW),
    "fused SGD": step(torch.optim.SGD),
}


@pytest.mark.parametrize("change", ANOTHER_OP)
def test_a_model_that_computes_something_else_falls_back(pair, change, monkeypatch):
    change_both(pair, ANOTHER_OP[change])
    with pytest.raises(RuntimeError, match=r"not verified for .*self\.(fc|act)"):
        assert_agree(*pair)
    monkeypatch.delenv("HAWKEYE_STRICT")
    assert_agree(*pair)


@pytest.mark.parametrize("change", THE_SAME_OP)
def test_any_other_change_keeps_the_kernel(pair, change):
    change_both(pair, THE_SAME_OP[change])
    assert_agree(*pair)


@pytest.mark.parametrize("change", ["replaced child", "hook"])
def test_a_compiled_export_notices_a_change(pair, change, monkeypatch):
    torch.compiler.reset()
    compiled = torch.compile(pair[1], fullgraph=True, backend="eager")
    assert_agree(pair[0], compiled)
    monkeypatch.delenv("HAWKEYE_STRICT")
    change_both(pair, ANOTHER_OP[change])
    assert_agree(pair[0], compiled)


def test_a_hook_on_every_module_runs_while_it_is_there(pair, monkeypatch):
    with nn.modules.module.register_module_forward_hook(lambda _, x, y: y + 1):
        monkeypatch.delenv("HAWKEYE_STRICT")
        assert_agree(*pair)
    monkeypatch.setenv("HAWKEYE_STRICT", "1")
    assert_agree(*pair)


def dual_tangent(model, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, x + 1))).tangent


def under_autocast(model, x):
    with torch.autocast("cpu"):
        return model(x)


TRANSFORMS = {
    "jit.trace": lambda model, x: torch.jit.trace(model, -x)(x),
    "forward-mode": dual_tangent,
    "jvp": lambda model, x: torch.func.jvp(model, (x,), (x + 1,)),
    "vmap": lambda model, x: torch.vmap(model)(torch.stack([x, -x])),
    "autocast": under_autocast,
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_falls_back(pair, name, monkeypatch):
    x = torch.randn(4, 64)
    with pytest.raises(RuntimeError, match="exported kernel is not used"):
        TRANSFORMS[name](pair[1], x)
    monkeypatch.delenv("HAWKEYE_STRICT")
    torch.testing.assert_close(*(TRANSFORMS[name](model, x) for model in pair))


def test_threads_call_it_with_different_shapes(pair):
    @torch.no_grad()
    def call(rows):
        for _ in range(50):
            assert_agree(*pair, rows)

    with ThreadPoolExecutor() as threads:
        list(threads.map(call, [4, 300, 4, 100]))


def test_a_copy_has_its_own_weights(pair):
    saved = io.BytesIO()
    torch.save(pair[1], saved)
    saved.seek(0)
    for twin in (copy.deepcopy(pair[1]), torch.load(saved, weights_only=False)):
        assert_agree(pair[0], twin)
        twin.fc.weight.neg_()
        assert_agree(lambda x, twin=twin: twin.fc(x).relu(), twin)
        assert_agree(*pair)


def test_a_known_call_runs_hardly_any_python(pair):
    x, called = torch.randn(4, 64), []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    try:
        pair[1](x)
    finally:
        sys.setprofile(None)
    assert called == ["call", "is_dynamo_compiling"]


def test_the_backend_finds_its_kernel_by_the_class(project, pair, monkeypatch):
    def find(text, rows=4, dtype=torch.float32):
        types = [(dtype, [rows, 64]), (dtype, [64, 64]), (dtype, [64])]
        return shipped.find(text, torch.device("cpu"), {"ROWS": rows}, types)

    text = (LINEAR / "linear.py").read_text()
    assert find(text) is None
    monkeypatch.setenv("HAWKEYE_PACKAGES", str(project.folder / "used_kernels"))
    found = find(text.replace("ROWS = 32", "ROWS = 4").replace("ReLU()", "ReLU( )  # Formatted."))
    assert (found.origin, found.tops) == ("used_kernels/linear/cpu", {"ROWS": 300})
    x, y, fc = torch.randn(4, 64), torch.empty(4, 64), pair[0].fc
    Kernel(found.library, "hawkeye_found", 1).run([x, fc.weight, fc.bias], [y], [])
    torch.testing.assert_close(y, pair[0](x))
    assert find(text.replace("ReLU", "Tanh")) is None
    assert find(text, rows=301) is None
    assert find(text, dtype=torch.bfloat16) is None

    monkeypatch.setenv("HAWKEYE_PACKAGES", str(project.folder / "damaged"))
    project.write("damaged/manifest.json", "{")
    with pytest.warns(UserWarning, match="damaged is not used"):
        assert find(text) is None


@pytest.mark.slow
def test_a_name_that_is_taken_is_refused(project):
    refusal = project("export", "out", "--out", "torch", expect=2).stderr
    assert "hide the Python module torch" in refusal
    assert not (project.folder / "torch").exists()
