"""validate-cell on the host, and on builds for chips that are absent."""

import json
import shutil

import pytest
from conftest import ROOT, needs_nvcc

CELLS = ROOT / "unit_tests"


def copy_cell(hawkeye, name="cpu/vectorized_memory", to=None):
    return shutil.copytree(CELLS / name, hawkeye.folder / (to or name))


def replace_in(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def set_fields(cell, **fields):
    spec = json.loads((cell / "cell.json").read_text()) | fields
    (cell / "cell.json").write_text(json.dumps({k: v for k, v in spec.items() if v is not None}))


def result_of(hawkeye, cell, *flags, expect):
    (result,) = hawkeye("validate-cell", cell, "--json", *flags, expect=expect).json["cells"]
    return result


def test_a_cpu_cell_is_validated_with_its_figures(hawkeye):
    result = result_of(hawkeye, CELLS / "cpu/vectorized_memory", expect=0)
    assert (result["arch"], result["strategy"]) == ("cpu", "vectorized_memory")
    assert result["state"] == "validated"
    assert "instructions and speed decided" in result["reason"]
    assert result["expert"]["time_us"] < result["naive"]["time_us"]
    assert (result["naive"]["scorecard"], result["expert"]["scorecard"]) == ("missing", "used")


def test_an_expert_that_equals_its_naive_kernel_fails(hawkeye):
    cell = copy_cell(hawkeye, to="some folder/mine")
    (cell / "expert.cpp").write_text(
        "// Only a comment differs.\n" + (cell / "naive.cpp").read_text()
    )
    result = result_of(hawkeye, cell, expect=1)
    assert result["state"] == "failed"
    assert "the same as the naive" in result["reason"]


@pytest.mark.slow
def test_an_expert_with_the_instructions_and_no_gain_fails(hawkeye):
    cell = copy_cell(hawkeye)
    replace_in(cell / "expert.cpp", "using namespace", "#include <unistd.h>\nusing namespace")
    replace_in(cell / "expert.cpp", "return HAWKEYE_OK;", "return usleep(30000);")
    assert "not faster" in result_of(hawkeye, cell, expect=1)["reason"]


def test_a_wrong_expert_fails(hawkeye):
    cell = copy_cell(hawkeye)
    replace_in(cell / "expert.cpp", "sums += load", "sums += 1 + load")
    assert "expert kernel's status is wrong" in result_of(hawkeye, cell, expect=1)["reason"]


def test_a_broken_op_fails_with_its_file(hawkeye):
    cell = copy_cell(hawkeye)
    replace_in(cell / "op.py", "class Model", "class Other")
    assert "op.py" in result_of(hawkeye, cell, expect=1)["reason"]


def test_a_cell_takes_the_state_of_its_weakest_format(hawkeye):
    cell = copy_cell(hawkeye)
    shutil.copy(cell / "naive.cpp", copy_cell(hawkeye, to=cell / "narrow") / "expert.cpp")
    assert result_of(hawkeye, cell, "--compile-only", expect=0)["state"] == "compiled"
    set_fields(cell, formats=["narrow"])
    result = result_of(hawkeye, cell, "--compile-only", expect=1)
    assert result["reason"].startswith("narrow: ")
    assert result["formats"][0]["state"] == "failed"


def test_a_further_idea_shares_the_cells_op_and_expert(hawkeye):
    cell = copy_cell(hawkeye)
    (cell / "second").mkdir()
    shutil.copy(cell / "cell.json", cell / "second")
    shutil.copy(cell / "expert.cpp", cell / "second/naive.cpp")
    set_fields(cell, ideas=["second"])
    result = result_of(hawkeye, cell, "--compile-only", expect=1)
    assert result["reason"].startswith("second: ") and "the same as the naive" in result["reason"]
    shutil.copy(cell / "naive.cpp", cell / "second")
    result = result_of(hawkeye, cell, "--compile-only", expect=0)
    assert [(idea["idea"], idea["state"]) for idea in result["ideas"]] == [("second", "compiled")]
    assert result["formats"] == []


COUNTER = {"name": "x.sum", "direction": "up", "threshold": 2, "floor": 1, "ideal": 1}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"version": 2}, "version"),
        ({"version": "1"}, "version"),
        ({"summary": None}, "summary"),
        ({"summary": "long " * 30}, "summary"),
        ({"counter": None}, "counter"),
        ({"counter": COUNTER | {"direction": "sideways"}}, "counter.direction"),
        ({"counter": COUNTER | {"threshold": 1}}, "counter.threshold"),
        ({"counter": COUNTER | {"floor": 0}}, "counter.floor"),
        ({"counter": COUNTER | {"ideal": "high"}}, "counter.ideal"),
        ({"instructions": "HGMMA"}, "instructions"),
        ({"instructions": ["HGMMA("]}, "instructions"),
        ({"instruction": []}, "instruction"),
        ({"stand_in": ["sm_9"]}, "stand_in"),
        ({"formats": ["../mma_unit"]}, "formats"),
        ({"ideas": [""]}, "ideas"),
    ],
)
def test_a_malformed_cell_gets_its_file_and_field_named(hawkeye, fields, named):
    cell = copy_cell(hawkeye, "sm_90/mma_unit")
    set_fields(cell, **fields)
    assert f'cell.json: field "{named}"' in hawkeye("validate-cell", cell, expect=2).stderr


@pytest.mark.parametrize("name", ["op.py", "naive.cu", "expert.cu", "cell.json", "guide.md"])
def test_a_missing_file_is_named(hawkeye, name):
    cell = copy_cell(hawkeye, "sm_90/mma_unit")
    (cell / name).unlink()
    assert f"{name} is missing" in hawkeye("validate-cell", cell, expect=2).stderr


def test_bad_usage_says_what_to_do(hawkeye):
    cell = CELLS / "sm_80/mma_unit"
    assert "--all" in hawkeye("validate-cell", expect=2).stderr
    assert "--all" in hawkeye("validate-cell", cell, "--all", expect=2).stderr
    assert "not a folder" in hawkeye("validate-cell", "absent", expect=2).stderr
    assert "a cell of sm_80" in hawkeye("validate-cell", cell, "--arch", "cpu", expect=2).stderr


def test_a_file_that_is_not_of_records_is_left_alone(hawkeye):
    notes = hawkeye.write("notes.json", '{"mine": 1}')
    hawkeye("validate-cell", CELLS / "cpu/vectorized_memory", "--record", notes, expect=2)
    assert notes.read_text() == '{"mine": 1}'


@needs_nvcc
def test_a_counter_that_the_chip_lacks_fails(hawkeye):
    cell = copy_cell(hawkeye, "sm_80/vectorized_memory")
    set_fields(cell, counter=COUNTER | {"name": "sm__ops_path_tensor_src_fp8.sum"})
    assert "sm_80 has no counter" in result_of(hawkeye, cell, "--compile-only", expect=1)["reason"]


@pytest.mark.parametrize(
    "column",
    [
        # A changed header makes a record stale, which a quick test finds.
        pytest.param("sm_80", marks=[needs_nvcc, pytest.mark.slow]),
        pytest.param("sm_90", marks=[needs_nvcc, pytest.mark.slow]),
        pytest.param("sm_100", marks=needs_nvcc),
        pytest.param("gfx950", marks=pytest.mark.slow),
        "cpu",
    ],
)
def test_every_cell_compiles_and_shows_its_evidence(hawkeye, column):
    done = hawkeye("validate-cell", "--all", "--arch", column, "--compile-only", "--json")
    if done.code == 3 and column == "gfx950":
        pytest.skip(done.json["error"])
    assert done.code == 0, done.stdout + done.stderr
    cells = done.json["cells"]
    assert {cell["strategy"] for cell in cells} == {f.name for f in (CELLS / column).iterdir()}
    assert {cell["state"] for cell in cells} == {"compiled"}
    assert all(cell["speedup"] is None and not cell["device"] for cell in cells)
