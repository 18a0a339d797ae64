"""eval, inspect and doctor as a user meets them."""

import fcntl
import re
import shutil
import time

import pytest
from conftest import ROOT, needs_nvcc

OP, KERNEL, CUDA_KERNEL = (ROOT / f"examples/gelu_bias.{end}" for end in ("py", "cpp", "cu"))
QUICK = ("--arch", "cpu", "--quick", "--set", "ROWS=16")


def test_a_verdict_has_every_baseline_and_its_figures_agree(hawkeye):
    peer = hawkeye.write("peer.py", OP.read_text().replace("class Model(", "class ModelNew("))
    other = hawkeye.write("other.py", peer.read_text().replace("x + self", "x - self"))
    against = ("--against", peer, "--against", other, "--against", KERNEL)
    verdict = hawkeye("eval", OP, KERNEL, *QUICK, *against, "--json", expect=0).json

    assert verdict["status"] == "correct"
    assert set(verdict["baseline_us"]) == {"eager", "compile", "peer", "other", "gelu_bias"}
    assert verdict["speedup"] == pytest.approx(
        min(verdict["baseline_us"].values()) / verdict["time_us"]
    )
    assert (
        verdict["time_interval_us"]["low"]
        <= verdict["time_us"]
        <= verdict["time_interval_us"]["high"]
    )
    assert verdict["reward"] in (1, 2, 3)
    assert verdict["counters"] or verdict["counters_note"]
    assert len(verdict["scorecard"]) == 10
    unfair = [warning for warning in verdict["warnings"] if "does not pass" in warning]
    assert len(unfair) == 1
    assert "other" in unfair[0]


def test_a_wrong_kernel_is_exit_1_with_its_fault(hawkeye):
    kernel = hawkeye.write("k.cpp", "\ufeff" + KERNEL.read_text().replace("0.044715", "0.04"))
    result = hawkeye("eval", OP, kernel, *QUICK, expect=1)
    assert result.stdout.startswith("wrong: On fresh inputs")


def test_tensors_can_be_copied_where_they_cannot_be_shared(hawkeye, arch):
    kernel = KERNEL if arch == "cpu" else CUDA_KERNEL
    hawkeye(
        "eval",
        OP,
        kernel,
        "--arch",
        arch,
        "--quick",
        "--baseline",
        "eager",
        env={"HAWKEYE_IPC": "off"},
        expect=0,
    )


@needs_nvcc
def test_nvcc_may_be_a_script_that_starts_a_toolkit_elsewhere(hawkeye):
    nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    script = hawkeye.write("own/bin/nvcc", f'#!/bin/sh\nexec {nvcc} "$@"\n')
    script.chmod(0o755)
    hawkeye.env.pop("CUDA_HOME", None)
    files = (ROOT / "examples" / name for name in ("gelu_bias.py", "gelu_bias.cu"))
    path = {"PATH": f"{script.parent}:{hawkeye.env['PATH']}"}
    result = hawkeye("eval", *files, "--arch", "sm_80", "--compile-only", "--json", env=path)
    assert result.json["status"] == "not_run", result.stdout


@pytest.mark.slow
@needs_nvcc
def test_a_cuda_kernel_may_use_all_of_the_standard_library(hawkeye):
    source = """#include <hawkeye/call.h>
#include <cmath>
#include <functional>
int hawkeye_run(const hawkeye_call* call) {
  return std::function<int()>([&] { return std::beta(call->n_in, 2.0) > 1; })();
}"""
    flags = ["--arch", "sm_90", "--compile-only"]
    hawkeye("eval", OP, hawkeye.write("kernel.cu", source), *flags, expect=0)


@needs_nvcc
def test_compile_only_gives_machine_code_and_no_speed(hawkeye):
    verdict = hawkeye(
        "eval", OP, CUDA_KERNEL, "--arch", "H100", "--compile-only", "--listing", "--json", expect=0
    ).json
    listing = verdict["code"]["listing"]
    targets = re.findall(r"BRA (0x\w+)", listing)
    assert targets and all(f"\n{target}: " in listing for target in targets)
    assert (verdict["status"], verdict["arch"]) == ("not_run", "sm_90")
    assert (verdict["time_us"], verdict["speedup"], verdict["reward"]) == (None, None, None)
    assert verdict["code"]["functions"][0]["name"] == "gelu_bias"
    assert verdict["code"]["functions"][0]["registers"] > 0
    assert verdict["code"]["instructions"]


@pytest.mark.parametrize(
    ("arguments", "env", "code", "message"),
    [
        ((OP, KERNEL, "--arch", "sm_42"), {}, 2, "sm_90 (Hopper)"),
        ((OP, "absent.cpp"), {}, 2, "cannot read absent.cpp"),
        ((KERNEL, OP), {}, 2, "The op comes first"),
        ((OP, KERNEL, "--timeout", "-1"), {}, 2, "--timeout"),
        ((OP, CUDA_KERNEL, "--arch", "sm_103"), {}, 3, "--compile-only"),
        ((OP, CUDA_KERNEL, "--arch", "cpu"), {}, 3, "is a GPU kernel"),
        ((OP, KERNEL, "--arch", "cpu"), {"HAWKEYE_CXX": "absent++"}, 3, "apt install g++"),
        ((OP, KERNEL, "--arch", "cpu", "--python", "/bin/false"), {}, 3, "cannot load PyTorch"),
    ],
)
def test_bad_input_and_a_lacking_machine_name_the_cause(hawkeye, arguments, env, code, message):
    result = hawkeye("eval", *arguments, "--json", env=env, expect=code)
    assert message in result.stderr
    assert message in result.json["error"]


def test_a_second_hawkeye_waits_for_the_device(hawkeye):
    lock = hawkeye.write("device.lock", "")
    with lock.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        process = hawkeye.start(
            "eval", OP, KERNEL, *QUICK, "--baseline", "none", env={"HAWKEYE_DEVICE_LOCK": str(lock)}
        )
        with open("/proc/locks") as locks:
            while not any("->" in line and f":{lock.stat().st_ino} " in line for line in locks):
                assert process.poll() is None
                time.sleep(0.1)
                locks.seek(0)
    assert process.communicate()[0].startswith("correct")


def test_inspect_gives_the_kernels_arguments(hawkeye):
    info = hawkeye(
        "inspect",
        ROOT / "reference_kernels/swiglu_bf16/op.py",
        "--set",
        "WIDTH=64",
        "--json",
        expect=0,
    ).json
    assert [(each["name"], each["dtype"], each["shape"]) for each in info["inputs"]] == [
        ("x", "bfloat16", [4096, 64]),
        ("gate.weight", "bfloat16", [8192, 64]),
        ("up.weight", "bfloat16", [8192, 64]),
    ]
    assert info["outputs"][0]["shape"] == [4096, 8192]
    assert (info["scalars"], info["warnings"]) == ([], [])
    assert info["constructor"] == {"width": "64", "hidden": "8192"}


def test_doctor_says_what_is_missing_and_how_to_get_it(hawkeye):
    assert hawkeye("doctor", "--arch", "cpu", "--json", expect=0).json["ready"]
    lacking = hawkeye("doctor", "--arch", "cpu", "--python", "absent", expect=3).stdout
    assert "MISSING  PyTorch" in lacking
    assert "pip install torch" in lacking
