"""Training through torch.compile(backend="hawkeye"), beside eager PyTorch."""

import copy
import json
import sys

import pytest
import torch
import torch._inductor.config
import torch.nn.functional as F
from backend_use import assert_close, compiled, placed, rows, two_gates
from backend_use import fresh_process as fresh_process
from conftest import ROOT
from small_models import Decoder, Gate, Norm
from torch import nn
from torch.utils.checkpoint import checkpoint

from hawkeye import stats


def assert_same_gradients(model, batches, run=lambda model, x: model(x), fast=None):
    """Accumulated over the batches."""
    twin = copy.deepcopy(model)
    fast = compiled(lambda x: run(model, x)) if fast is None else fast
    for x in batches:
        weights = torch.randn_like(result := run(twin, x))
        (result * weights).sum().backward()
        (fast(x) * weights).sum().backward()
    for ours, theirs in zip(model.parameters(), twin.parameters(), strict=True):
        assert (ours.grad is None) == (theirs.grad is None)
        if theirs.grad is not None:
            assert_close(ours.grad, theirs.grad)


def calls():
    return sorted(region["calls"] for region in stats())


# PyTorch 2.11 takes forever over an operator that it first meets deep in a model.
@torch._inductor.config.patch(implicit_fallbacks=False)
def test_gradients_accumulate_through_a_generated_kernel(arch):
    model = Norm(64).to(**placed(arch))
    assert_same_gradients(model, [rows(count, arch) for count in (20, 3, 64)])
    (region,) = stats()
    assert (region["kernel"], region["calls"]) == ("generated: rows; backward: rows", 3)


@pytest.mark.slow
def test_frozen_layers_and_frozen_weights(arch):
    model = two_gates(arch)
    model[0].requires_grad_(False)
    model[1].gate.requires_grad_(False)
    assert_same_gradients(model, [rows(20, arch)])
    assert calls() == [1, 1]
    assert ["backward" in region["kernel"] for region in stats()] == [True, False]


@pytest.mark.slow
def test_checkpointed_layers_run_their_kernels_again(arch):
    def run(model, x):
        return checkpoint(
            model[1], checkpoint(model[0], x, use_reentrant=False), use_reentrant=False
        )

    assert_same_gradients(two_gates(arch), [rows(20, arch).requires_grad_()], run)
    assert calls() == [4]


@pytest.mark.slow
def test_autocast(arch):
    device = placed(arch)["device"]

    def run(model, x):
        with torch.autocast(device, torch.bfloat16):
            return model(x)

    model, x = Gate(64).to(device), torch.randn(32, 64, device=device)
    ours, theirs = (
        torch.autograd.grad(step(model, x).square().sum(), [*model.parameters()])
        for step in (compiled(run), run)
    )
    for got, want in zip(ours, theirs, strict=True):
        assert got.dtype == torch.float32
        assert_close(got.bfloat16(), want.bfloat16())
    assert calls() == [1]


@pytest.mark.slow
def test_distributed_data_parallel(tmp_path):
    torch.distributed.init_process_group(
        "gloo", init_method=f"file://{tmp_path}/store", rank=0, world_size=1
    )
    try:
        model = two_gates("cpu")
        fast = compiled(nn.parallel.DistributedDataParallel(model))
        batches = [rows(count, "cpu").requires_grad_() for count in (20, 9)]
        assert_same_gradients(model, batches, fast=fast)
    finally:
        torch.distributed.destroy_process_group()
    assert calls() == [4]


@pytest.mark.slow
def test_capture_writes_ops_that_the_suite_gives_gradients(hawkeye):
    script = """
import torch
from small_models import Norm
model = Norm(256)
for _ in range(3):
    model(torch.randn(32, 256)).sum().backward()
"""
    hawkeye.write("script.py", script)
    command = ["capture", "--backward", "--out", "hot", "--", sys.executable, "script.py"]
    hawkeye(*command, env={"PYTHONPATH": str(ROOT / "tests")}, expect=0)
    (entry,) = json.loads((hawkeye.folder / "hot/suite.json").read_text())["ops"]
    assert entry["backward"] is True
    hawkeye("suite", "hot/suite.json", "--baseline", "eager", expect=0)
    (kernel,) = hawkeye.folder.glob("hot/kernels/*/cpu.cpp")
    assert "hawkeye_backward" in kernel.read_text()


STEPS, WINDOW, WORDS = 200, 20, 48


def losses(arch, seed, wrap=lambda model: model):
    """Of a language model whose next word is one of two that the last allows. Means of windows."""
    torch.manual_seed(seed)
    device, width = placed(arch)["device"], 64 if arch == "cpu" else 256
    model = nn.Sequential(
        nn.Embedding(WORDS, width), Decoder(width), Norm(width), nn.Linear(width, WORDS)
    ).to(device)
    step, optimizer = wrap(model), torch.optim.AdamW(model.parameters(), 1e-3)
    texts = torch.randint(WORDS, (STEPS, 4, 1)) + torch.randint(1, 3, (STEPS, 4, 33)).cumsum(-1)
    found = []
    for text in texts.to(device) % WORDS:
        with torch.autocast(device, torch.bfloat16, enabled=arch != "cpu"):
            loss = F.cross_entropy(step(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        found.append(loss.item())
    return torch.tensor(found).view(-1, WINDOW).mean(-1)


@pytest.mark.slow
def test_a_small_model_follows_eagers_loss_within_the_spread_of_its_seeds(arch):
    eager = torch.stack([losses(arch, seed) for seed in range(4)])
    ours = losses(arch, 0, compiled)
    print(f"distance {(ours - eager[0]).abs()}, spread {eager.std(0)}, losses {ours}")
    assert ours[-1] < 1  # Guessing gives 3.87, and no model gets under 0.69.
    assert ((ours - eager[0]).abs() < eager.std(0)).all()
    trained = [each for each in stats() if each["used"] and "backward" in each["kernel"]]
    assert len(trained) >= 4 and all(each["calls"] >= STEPS for each in trained), stats()
