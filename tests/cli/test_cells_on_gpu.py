"""The sm_90 and sm_80 columns, and the scorecard, on a Hopper GPU."""

import pytest
from conftest import ROOT

pytestmark = pytest.mark.gpu

CELLS = ROOT / "unit_tests/sm_90"


def validate_column(hawkeye, arch):
    arguments = ["--all", "--arch", arch, "--json", "--record", f"{arch}.json"]
    cells = hawkeye("validate-cell", *arguments, expect=0).json["cells"]
    assert len(cells) == 10
    return cells


def test_hopper_cells_are_validated_and_the_scorecard_tells_their_kernels_apart(hawkeye):
    for cell in validate_column(hawkeye, "sm_90"):
        assert cell["state"] == "validated", cell
        assert (cell["naive"]["scorecard"], cell["expert"]["scorecard"]) == ("missing", "used"), (
            cell
        )


def test_ampere_cells_run_as_stand_ins(hawkeye):
    for cell in validate_column(hawkeye, "sm_80"):
        assert cell["state"] == "stand_in", cell
        assert (cell["naive"]["scorecard"], cell["expert"]["scorecard"]) == ("missing", "used"), (
            cell
        )


def scored(hawkeye, op, kernel):
    verdict = hawkeye("eval", op, kernel, "--baseline", "none", "--json", expect=0).json
    return verdict["read_next"], {row["strategy"]: row["state"] for row in verdict["scorecard"]}


def test_a_plain_tiled_gemm_is_sent_to_the_matrix_unit(hawkeye):
    kernel = ROOT / "tests/kernels/scorecard/tiled_gemm.cu"
    read_next, states = scored(hawkeye, CELLS / "mma_unit/op.py", kernel)
    assert read_next[0] == "mma_unit"
    assert states["mma_unit"] == "missing"


def test_a_scalar_elementwise_kernel_is_sent_to_vectorized_memory(hawkeye):
    cell = CELLS / "vectorized_memory"
    read_next, states = scored(hawkeye, cell / "op.py", cell / "naive.cu")
    assert read_next == ["vectorized_memory"]
    assert states["mma_unit"] == "not_applicable"
