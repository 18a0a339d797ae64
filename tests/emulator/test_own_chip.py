"""A chip that a user adds with --taxonomy, from its first copy to a package."""

import json
import re
import shutil

import pytest
from affine import OP, kernel
from conftest import ROOT, needs_nvcc


@pytest.mark.parametrize("like", ["sm_90", "sm_100", "sm_120", "gfx950"])
def test_a_copied_column_names_none_of_the_old_chips_counters(hawkeye, like):
    hawkeye("taxonomy", "new-arch", "next", "--like", like, "--taxonomy", "mine", expect=0)
    old = json.loads((ROOT / f"taxonomy/{like}.json").read_text())
    copied = "".join(file.read_text() for file in hawkeye.folder.glob("mine/**/*.json"))
    assert [name for name in [*old["counters"], "counter_chip"] if name in copied] == []
    assert not re.search(r"\w__\w|SQ_|TC[CP]_", copied)
    shown = hawkeye("taxonomy", "--taxonomy", "mine", "--arch", "next", "--cell", "mma_unit")
    assert "Instructions: " in shown.stdout and "\nCounter: " not in shown.stdout


@pytest.mark.slow
@needs_nvcc
def test_a_users_chip_brings_a_header_and_a_strategy(hawkeye):
    hawkeye("taxonomy", "new-arch", "sm_87", "--taxonomy", "mine", expect=0)
    column = hawkeye.folder / "mine/unit_tests/sm_87"
    cell = (column / "warp_reduction").rename(column / "butterflies")
    hawkeye.write("mine/include/hawkeye/sm87/own.h", "constexpr int kOwn = 1;\n")
    expert = cell / "expert.cu"
    expert.write_text(f"#include <hawkeye/sm87/own.h>\n{expert.read_text()}static_assert(kOwn);\n")
    flags = ["--taxonomy", "mine", "--emulate", "--record", "mine/taxonomy/records/sm_87.json"]
    hawkeye("validate-cell", cell, *flags, expect=0)

    def state():
        listed = hawkeye("taxonomy", "--taxonomy", "mine", "--arch", "sm_87", "--json").json
        return {each["strategy"]: each["state"] for each in listed["cells"]}["butterflies"]

    assert state() == "emulated"
    hawkeye.write("mine/include/hawkeye/sm87/own.h", "constexpr int kOwn = 2;\n")
    assert state() == "stale"


def write_kernel_with_own_headers(hawkeye, name):
    hawkeye.write("affine.py", OP)
    hawkeye.write("mine/include/hawkeye/own/scale.h", '#include "shift.h"\n#define SCALE 3\n')
    hawkeye.write("mine/include/hawkeye/own/shift.h", "#include <vendor/one.h>\n")
    hawkeye.write("mine/include/vendor/one.h", "constexpr int kShift = 1;\n")
    source = kernel("y[i] = x[i] * SCALE + kShift", gpu=name.endswith(".cu"))
    hawkeye.write(name, f"#include <hawkeye/own/scale.h>\n{source}")


@needs_nvcc
@pytest.mark.slow
def test_exports_carry_the_chip_and_its_headers(hawkeye):
    hawkeye("taxonomy", "new-arch", "sm_87", "--taxonomy", "mine", expect=0)
    write_kernel_with_own_headers(hawkeye, "k.cu")
    flags = ["--arch=sm_87", "--taxonomy=mine", "--emulate", "--from=k.cu", "--no-library"]
    best = hawkeye("optimize", "affine.py", *flags, "--out=run", "--json", expect=0).json["best"]
    assert best["counters"]["emulated_blocks.sum"] > 0
    shutil.rmtree(hawkeye.folder / "mine")

    hawkeye("export", "run", "--out=single", expect=0)
    assert (hawkeye.folder / "single/kernel.so").exists()
    assert (hawkeye.folder / "single/include/vendor/one.h").exists()
    hawkeye("export", "run", "run", "--out=first", expect=0)
    again = hawkeye("export", "first", "--verify", "--out=second", "--json", expect=0)
    (entry,) = again.json["manifest"]["kernels"]
    verdict = hawkeye("eval", f"second/{entry['folder']}", "--emulate", "--json", expect=0).json
    assert (verdict["status"], verdict["arch"]) == ("emulated", "sm_87")


@pytest.mark.slow
def test_a_committed_kernel_is_exported_with_its_taxonomy(hawkeye):
    write_kernel_with_own_headers(hawkeye, "k.cpp")
    ops = [{"op": "affine.py", "arch": "cpu", "from": "k.cpp"}]
    hawkeye.write("suite.json", json.dumps({"version": 1, "baseline": "none", "ops": ops}))
    hawkeye("suite", "suite.json", "--taxonomy=mine", "--no-library", "--tune-time=0", expect=0)
    assert "--taxonomy" in hawkeye("export", "kernels", "--out=bundle", expect=2).stderr
    hawkeye("export", "kernels", "--taxonomy=mine", "--out=bundle", expect=0)
    hawkeye("eval", "bundle/exports/affine/cpu", "--quick", "--no-counters", expect=0)
