"""What --emulate says of a kernel, and at which sizes."""

import json
from pathlib import Path

import pytest
from conftest import ROOT, needs_hip, needs_nvcc
from worker_protocol import Refused, Worker

KERNELS = Path(__file__).with_name("kernels")
ROW_OPS = KERNELS / "row_ops.py"
EVERYDAY = ROOT / "benchmarks/everyday"
pytestmark = needs_nvcc


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with Worker(tmp_path_factory.mktemp("worker"), "sm_100") as started:
        yield started


def assert_untimed(verdict):
    assert verdict["status"] == "emulated", verdict["reason"]
    assert (verdict["time_us"], verdict["speedup"], verdict["reward"]) == (None, None, None)
    assert "correct" not in verdict["reason"]


def assert_everyday_code_passes(worker):
    source = (KERNELS / "everyday.inc").read_text()
    verdict = worker.evaluate(ROW_OPS, source, {"profile": True}, emulate=True)
    assert_untimed(verdict)
    assert "6 rows of floats, 1.0\n" in verdict["kernel_output"]
    assert [launch["kernel"] for launch in verdict["launches"]] == ["count", "finish"]
    assert verdict["counters"]["emulated_global_store_bytes.sum"] == 6 * 256 * 4
    assert verdict["counters"]["emulated_cluster_blocks"] == 1
    assert all(function["registers"] > 0 for function in verdict["code"]["functions"])


def test_cuda_as_people_write_it(worker):
    assert_everyday_code_passes(worker)


@pytest.mark.slow
@needs_hip
def test_hip_as_people_write_it(tmp_path):
    with Worker(tmp_path, "gfx950") as worker:
        assert_everyday_code_passes(worker)


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        (0, "emulated", ["on the emulator"]),
        (1, "wrong", []),
        (2, "timeout", ["warp 0: waits on the mbarrier", "lacks 1 of 2", "2 3 4 5 6 7: waits at"]),
        (3, "crash", ["outside global memory", "block (5, 0, 0), warp 7", "kernel.cu:"]),
        (4, "not_run", ["does not model vadd4", "no fault of the kernel"]),
        (5, "crash", ["cudaFuncAttributeMaxDynamicSharedMemorySize"]),
        (6, "crash", ["Segmentation fault"]),
        (7, "crash", ["returned the error 13"]),
    ],
)
def test_a_failure_keeps_its_usual_status_and_says_where(worker, fault, status, words):
    source = f'#define FILE_OF_THE_TEST "{ROW_OPS}"\n' + (KERNELS / "faults.cu").read_text()
    verdict = worker.evaluate(ROW_OPS, source, emulate=True, sets=[f"FAULT={fault}"])
    assert verdict["status"] == status, verdict["reason"]
    assert [each for each in words if each not in verdict["reason"]] == [], verdict["reason"]


def first_inputs(shapes):
    return [shape["inputs"][0]["shape"] for shape in shapes]


def test_a_product_keeps_tiles_a_deep_sum_and_tails(worker):
    op = worker.open(EVERYDAY / "linear_gelu.py", emulate=True)
    assert first_inputs(op["shapes"]) == [[4, 2048, 2048]]
    assert first_inputs(op["emulated_shapes"]) == [[1, 512, 768]]
    assert first_inputs(op["ragged_shapes"]) == [[1, 461, 768], [2, 141, 720]]


def test_set_overrides_the_shrinking(worker):
    op = worker.open(EVERYDAY / "linear_gelu.py", emulate=True, sets=["TOKENS=9,WIDTH=40,OUT=24"])
    assert first_inputs(op["emulated_shapes"]) == [[4, 9, 40]]
    assert op["ragged_shapes"] == []


def test_an_op_that_cannot_shrink_is_refused(worker):
    text = ROW_OPS.read_text().replace("randn(ROWS, WIDTH)", "randn(65536, 65536)")
    with pytest.raises(Refused, match=r"too large to emulate.*--set") as refusal:
        worker.open(worker.hawkeye.write("huge.py", text), emulate=True)
    assert refusal.value.code == 2


@pytest.mark.slow
def test_a_cells_further_ideas_are_emulated_too(hawkeye):
    cell = ROOT / "unit_tests/sm_90/producer_consumer"
    (record,) = hawkeye("validate-cell", cell, "--emulate", "--json", expect=0).json["cells"]
    assert {each["state"] for each in [record, *record["ideas"]]} == {"emulated"}


def test_the_flag_is_suggested_and_needs_a_gpus_architecture(hawkeye):
    op, kernel = ROOT / "examples/gelu_bias.py", ROOT / "examples/gelu_bias.cu"
    assert "--emulate" in hawkeye("eval", op, kernel, "--arch", "sm_100", expect=3).stderr
    assert "--arch" in hawkeye("optimize", op, "--arch", "cpu", "--emulate", expect=2).stderr


def optimized(hawkeye, op, chip):
    flags = ["--arch", chip, "--emulate", "--json", "--out", f"runs/{op.stem}-{chip}"]
    best = hawkeye("optimize", op, *flags, expect=0).json["best"]
    assert_untimed(best)
    return best


@pytest.mark.slow
def test_optimize_ends_emulated_and_pools_nothing(hawkeye):
    best = optimized(hawkeye, EVERYDAY / "linear_gelu.py", "sm_100")
    rows = {row["strategy"]: row for row in best["scorecard"]}
    for strategy in ("mma_unit", "async_pipeline"):
        assert rows[strategy]["state"] == "used"
        assert rows[strategy]["evidence"].startswith("emulated: ")
    assert best["counters"]["emulated_matrix_flops.sum"] == 2 * 512 * 768 * 512
    assert "=461" in best["reason"] and "=141" in best["reason"]
    assert not list((hawkeye.folder / "data").rglob("*.cu"))


@pytest.mark.slow
@needs_hip
@pytest.mark.parametrize("chip", ["sm_80", "sm_90", "sm_100", "gfx950"])
def test_each_family_ends_emulated_on_each_chip(hawkeye, chip):
    norm = ROOT / "reference_kernels/rmsnorm_residual/op.py"
    for op in (EVERYDAY / "linear_gelu.py", EVERYDAY / "grouped_causal.py", norm):
        optimized(hawkeye, op, chip)


@pytest.mark.slow
@needs_hip
def test_three_ops_on_four_chips_go_into_one_package(hawkeye):
    chips = ["sm_80", "sm_90", "sm_100", "gfx950"]
    files = [EVERYDAY / "linear_gelu.py", EVERYDAY / "grouped_causal.py"]
    files.append(ROOT / "reference_kernels/rmsnorm_residual/op.py")
    suite = {"version": 1, "arch": chips, "ops": [{"op": str(file)} for file in files]}
    hawkeye.write("suite.json", json.dumps(suite))
    jobs = hawkeye("suite", "suite.json", "--emulate", "--out=results", "--json", expect=0).json[
        "jobs"
    ]
    assert [job["status"] for job in jobs] == ["emulated"] * 12
    manifest = hawkeye("export", "results", "--out=all_chips", "--json", expect=0).json["manifest"]
    assert sorted(entry["runs_on"] for entry in manifest["kernels"]) == sorted(chips * 3)
    assert not any(entry["verified"] for entry in manifest["kernels"])
