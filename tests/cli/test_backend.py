"""torch.compile(backend="hawkeye"), with the real binary and the real Inductor."""

import copy
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from backend_use import ALWAYS, assert_close, compiled, placed, restart, rows, two_gates
from backend_use import fresh_process as fresh_process
from conftest import ROOT
from small_models import CachedAttention, Decoder, Gate
from torch._inductor.utils import run_and_get_code

from hawkeye import choosing, sources, stats
from hawkeye.alignment import align
from hawkeye.regions import caches


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


def test_equal_layers_share_a_verified_kernel_which_the_cache_keeps(arch, capfd):
    model = two_gates(arch)
    fast = compiled(model)
    for count in (20, 3, 64):
        assert_close(fast(x := rows(count, arch)), model(x))
    (region,) = stats()
    assert region["kernel"].startswith("generated") and region["gain"] > 0
    assert (region["where"], region["copies"]) == ("0.gate", 2)
    assert (region["used"], region["calls"], region["fallbacks"]) == (True, 6, 0)

    # No copy of a weight is kept.
    model[1].up.weight.data.mul_(-2)
    assert_close(fast(x), model(x))

    restart()
    capfd.readouterr()
    assert_close(compiled(model, {"hawkeye.min_gain": 1e6})(x := rows(20, arch)), model(x))
    (again,) = stats()
    assert again["time_us"] == region["time_us"] and "verifying" not in capfd.readouterr().err
    assert not again["used"] and "gain over Inductor's code" in again["reason"]


@torch._inductor.config.patch({"cpp.cxx": ("absent",)})
def test_a_missing_compiler_gives_one_warning(monkeypatch, tmp_path):
    monkeypatch.setenv("HAWKEYE_CXX", str(tmp_path / "absent"))
    model = torch.nn.Linear(8, 24)
    fast = compiled(model, dynamic=False)
    with pytest.warns(UserWarning, match="no new kernel can be tried") as warned:
        for count in (4, 5):
            assert_close(fast(x := torch.randn(count, 8)), model(x))
    assert sum("hawkeye" in str(each.message) for each in warned) == 1
    assert [r["used"] for r in stats()] == [False, False] and "absent" in stats()[0]["reason"]


def test_a_kernel_that_does_not_load_is_counted(monkeypatch, tmp_path):
    (damaged := tmp_path / "kernel.so").write_text("not a library")
    offer = sources.Offer(damaged, "generated", time_us=1, baseline_us=100)
    monkeypatch.setattr(choosing, "try_kernels", lambda *_: ([offer], ""))
    model, x = torch.nn.Linear(8, 24), torch.randn(4, 8)
    assert_close(compiled(model)(x), model(x))
    assert "does not load" in stats()[0]["reason"]


def test_a_mapped_weight_is_aligned_unless_something_else_may_write_to_it(tmp_path):
    (file := tmp_path / "weights").write_bytes(torch.arange(65.0).numpy().tobytes())

    def mapped(shared):
        storage = torch.UntypedStorage.from_file(str(file), shared, 260)[4:]
        return torch.nn.Parameter(torch.empty(0).set_(storage))

    assert align(weight := mapped(shared=False)) and weight.data_ptr() % 64 == 0
    assert torch.equal(weight, torch.arange(1.0, 65))
    assert not align(mapped(shared=True))
    assert not align(torch.nn.Parameter(torch.from_numpy(torch.ones(65).numpy()[1:])))
    view = (weight := mapped(shared=False)).data[8:]
    assert not align(weight) and view.data_ptr() == weight.data_ptr() + 32


@pytest.mark.slow
def test_a_length_past_the_verified_range_is_verified_first():
    model = Gate(64)
    fast = compiled(model, dynamic=True)
    for count in (20, 1024, 1025):
        assert_close(fast(x := torch.randn(count, 64)), model(x))
    assert [region["calls"] for region in stats()] == [2, 1]


@pytest.mark.slow
def test_decoding_with_a_cache(arch):
    model = Decoder(256).to(**placed(arch))
    ours = torch.randn(2, 2, 3, 2, 40, 64, **placed(arch))
    theirs, fast = ours.clone(), compiled(model)
    for place in (17, 18):
        x, position = (
            torch.randn(3, 1, 256, **placed(arch)),
            torch.tensor([place], device=ours.device),
        )
        assert_close(fast(x, ours, position), model(x, theirs, position))
    assert_close(ours, theirs)
    assert sum(region["calls"] for region in stats()) == (16 if arch == "cpu" else 20)


def test_kernels_write_to_the_caches_themselves(arch, monkeypatch):
    monkeypatch.setattr(caches, "DEVICES", ("cpu", "cuda"))
    model = CachedAttention(256, 3, 40).to(**placed(arch))
    twin, fast = copy.deepcopy(model), compiled(model)
    inputs = torch.randn(3, 3, 2, 256, **placed(arch))
    first, (code,) = run_and_get_code(fast, inputs[0])
    for result, x in zip([first, *map(fast, inputs[1:])], inputs, strict=True):
        assert_close(result, twin(x))
    assert_close(model.keys, twin.keys)
    assert_close(model.values, twin.values)
    assert model.length == 11
    assert "index_copy" not in code
    assert not re.search(r"empty_strided_\w+\(\(3, 2, 40, 64\)", code)


@pytest.mark.slow
def test_inference_mode_and_threads_with_different_lengths(arch):
    model = two_gates(arch)
    fast = compiled(model)

    @torch.inference_mode()
    def call(count):
        assert_close(fast(x := rows(count, arch)), model(x))

    with ThreadPoolExecutor(2) as threads:
        threads.submit(call, 20).result()
        list(threads.map(call, [4, 60] * 20))
    assert stats()[0]["calls"] > 40


@pytest.mark.slow
def test_autocast(arch):
    model, x = Gate(64).to(device := placed(arch)["device"]), torch.randn(32, 64, device=device)
    with torch.autocast(device, torch.bfloat16):
        assert_close(compiled(model)(x), model(x))
    assert [region["calls"] for region in stats()] == [1]


@pytest.mark.gpu
def test_cuda_graphs_and_the_kernels_names():
    model = two_gates("sm_90")
    fast = compiled(model, ALWAYS | {"triton.cudagraphs": True})
    for _ in range(5):
        assert_close(fast(x := rows(20, "sm_90")), model(x))
    assert stats()[0]["calls"] == 4  # A warm-up and a recording. The others are replays.
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        fast(x)
        torch.cuda.synchronize()
    assert sum(event.count for event in profile.key_averages() if "hawkeye" in event.key) >= 2


def test_importing_the_package_does_not_import_pytorch():
    code = "import hawkeye, sys; print(hawkeye.stats(), 'torch' in sys.modules)"
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "python") == b"[] False\n"
    )
