"""The grid, its records, and a user's own architectures."""

import json
import shutil

import pytest
from conftest import ROOT, needs_nvcc

CELL = "unit_tests/cpu/vectorized_memory"


def grid(hawkeye, *flags):
    cells = hawkeye("taxonomy", "--json", *flags, expect=0).json["cells"]
    return {(cell["arch"], cell["strategy"]): cell for cell in cells}


def test_the_grid_has_forty_gpu_cells_and_none_is_failed_or_stale(hawkeye):
    cells = grid(hawkeye)
    assert sum(arch != "cpu" for arch, _ in cells) == 40
    assert not [key for key, cell in cells.items() if cell["state"] in ("failed", "unchecked")]
    stale = [key for key, cell in cells.items() if cell["state"] == "stale"]
    assert not stale, "renew these with `validate-cell --record taxonomy/records/ARCH.json`"
    header = hawkeye("taxonomy", expect=0).stdout.splitlines()[0]
    assert header.split() == ["sm_80", "sm_90", "sm_100", "gfx950", "cpu"]


def test_a_cell_is_shown_with_its_state_guide_and_kernels(hawkeye):
    text = hawkeye("taxonomy", "--arch", "H100", "--cell", "mma_unit", expect=0).stdout
    assert grid(hawkeye)["sm_90", "mma_unit"]["state"] in text.splitlines()[0]
    for name in ["guide.md", "naive.cu", "expert.cu"]:
        assert (ROOT / "unit_tests/sm_90/mma_unit" / name).read_text().strip() in text
    assert "struct WgmmaTile" in text
    assert "mma_unit" in hawkeye("taxonomy", "--arch", "sm_90", "--cell", "mma", expect=2).stderr


def test_a_relative_borrows_only_the_cells_that_fit_it(hawkeye):
    borrowed = grid(hawkeye, "--arch", "sm_86")
    assert ("sm_80", "mma_unit") in borrowed
    assert ("sm_80", "persistent_scheduling") not in borrowed


@pytest.mark.parametrize("changed", ["op.py", "naive.cpp", "expert.cpp", "cell.json"])
def test_a_record_goes_stale_when_a_source_changes(hawkeye, changed):
    cell = shutil.copytree(ROOT / CELL, hawkeye.folder / "mine" / CELL)

    def touch(name):
        (cell / name).write_text((cell / name).read_text() + "\n")

    def shown():
        return grid(hawkeye, "--taxonomy", "mine")["cpu", "vectorized_memory"]

    touch("op.py")
    records = "mine/taxonomy/records/cpu.json"
    hawkeye("validate-cell", cell, "--compile-only", "--record", records, expect=0)
    touch("guide.md")
    assert shown()["state"] == "compiled"
    touch(changed)
    assert (shown()["state"], shown()["speedup"]) == ("stale", None)


def test_a_compiled_cell_is_labelled_so_for_the_model(hawkeye):
    cell = shutil.copytree(ROOT / CELL, hawkeye.folder / "mine" / CELL)
    (cell / "op.py").write_text((cell / "op.py").read_text() + "\n")
    records = "mine/taxonomy/records/cpu.json"
    hawkeye("validate-cell", cell, "--compile-only", "--record", records, expect=0)
    flags = ["--taxonomy", "mine", "--arch", "cpu", "--cell", "vectorized_memory"]
    assert "[compiled only: never run]" in hawkeye("taxonomy", *flags, expect=0).stdout


@needs_nvcc
def test_a_new_chip_needs_only_data(hawkeye):
    hawkeye("taxonomy", "new-arch", "sm_87", "--taxonomy", "mine", expect=0)
    column = grid(hawkeye, "--taxonomy", "mine", "--arch", "sm_87")
    assert [cell["state"] for cell in column.values()] == ["unchecked"] * 10
    assert "compute_87" in (hawkeye.folder / "mine/taxonomy/sm_87.json").read_text()
    cell, records = "mine/unit_tests/sm_87/vectorized_memory", "mine/taxonomy/records/sm_87.json"
    flags = ["--taxonomy", "mine", "--compile-only", "--record", records]
    hawkeye("validate-cell", cell, *flags, expect=0)
    assert grid(hawkeye, "--taxonomy", "mine")["sm_87", "vectorized_memory"]["state"] == "compiled"


@pytest.mark.parametrize("name", ["sm_90", "Hopper", "../up", "strategies", "mine"])
def test_new_arch_refuses_a_name_that_is_unfit_or_taken(hawkeye, name):
    kept = hawkeye.write("unit_tests/mine/notes.txt", "kept")
    hawkeye("taxonomy", "new-arch", name, expect=2)
    assert [file for file in hawkeye.folder.rglob("*") if file.is_file()] == [kept]


def score_with(hawkeye, scorecard, expect):
    document = json.loads((ROOT / "taxonomy/cpu.json").read_text()) | {"scorecard": scorecard}
    hawkeye.write("mine/taxonomy/cpu.json", json.dumps(document))
    files = [ROOT / CELL / "op.py", ROOT / CELL / "naive.cpp"]
    flags = ["--arch", "cpu", "--taxonomy", "mine", "--baseline", "none", "--json"]
    return hawkeye("eval", *files, *flags, expect=expect).json


def test_the_scorecard_follows_a_users_rules(hawkeye):
    rule = {"when": "twice > 0", "state": "missing", "say": "{twice} bytes"}
    scorecard = {
        "extends": "cpu",
        "signals": {"twice": "2 * output_bytes"},
        "strategies": {"async_pipeline": [rule]},
    }
    verdict = score_with(hawkeye, scorecard, expect=0)
    row = {"strategy": "async_pipeline", "state": "missing", "evidence": "2.1M bytes"}
    assert row in verdict["scorecard"]
    assert verdict["read_next"][0] == "vectorized_memory"


@pytest.mark.parametrize(
    ("scorecard", "named"),
    [
        ({"extends": "absent"}, "scorecard.extends"),
        ({"signals": {"loop": "loop + 1"}}, "scorecard.signals.loop"),
        ({"strategies": {"magic": []}}, "scorecard.strategies.magic"),
        (
            {"bottlenecks": [{"when": "1 +", "say": "x", "read": []}]},
            "scorecard.bottlenecks[0].when",
        ),
    ],
)
def test_a_faulty_rule_is_named_before_any_work(hawkeye, scorecard, named):
    assert f'cpu.json: field "{named}"' in score_with(hawkeye, scorecard, expect=2)["error"]
