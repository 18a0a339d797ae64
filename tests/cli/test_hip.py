"""What can be tested of the hip target without an AMD GPU."""

import subprocess

import pytest
from conftest import ROCM, ROOT, needs_hip

OP = ROOT / "reference_kernels/gemm_bf16/op.py"

# Built against the real header, so it checks the offsets at which hawkeye reads the properties.
RUNTIME = """
#include <hip/hip_runtime_api.h>
#include <cstring>
hipError_t hipGetDeviceCount(int* count) { return *count = 1, hipSuccess; }
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int) {
  static_assert(sizeof(*properties) == 1472);
  *properties = {};
  std::strcpy(properties->name, "AMD Instinct MI355X");
  std::strcpy(properties->gcnArchName, "gfx950:sramecc+:xnack-");
  std::memcpy(properties->uuid.bytes, "0123456789abcdef", 16);
  properties->totalGlobalMem = size_t{288} << 30;
  properties->sharedMemPerBlock = 163840;
  properties->multiProcessorCount = 256;
  properties->l2CacheSize = 4 << 20;
  return hipSuccess;
}
"""


def compile_only(hawkeye, kernel, op=OP, **options):
    return hawkeye("eval", op, kernel, "--arch", "gfx950", "--compile-only", "--json", **options)


@needs_hip
@pytest.mark.parametrize(
    ("op", "instruction"),
    [
        ("gemm_mxfp4", "v_mfma_scale_f32_16x16x128_f8f6f4"),
        ("linear_attention", "ds_read_b64_tr_b16"),
        ("softmax_bf16", "global_load_dwordx4"),
    ],
)
def test_the_largest_ports_build_without_spills_and_are_not_called_correct(
    hawkeye, op, instruction
):
    folder = ROOT / "reference_kernels" / op
    verdict = compile_only(hawkeye, folder / "gfx950.hip", folder / "op.py").json
    assert verdict["status"] == "not_run", verdict["reason"]
    assert verdict["code"]["instructions"][instruction] > 0
    assert len(verdict["code"]["functions"]) == 2
    for function in verdict["code"]["functions"]:
        assert 0 < function["registers"] <= 256
        assert function["spill_bytes"] == function["stack_bytes"] == 0


@pytest.mark.slow
@needs_hip
def test_the_scorecard_reads_amd_machine_code(hawkeye):
    cell = ROOT / "unit_tests/gfx950/mma_unit"
    for kernel, state in [("naive.hip", "missing"), ("expert.hip", "used")]:
        rows = compile_only(hawkeye, cell / kernel, cell / "op.py").json["scorecard"]
        states = {row["strategy"]: row["state"] for row in rows}
        assert (states["mma_unit"], states["async_pipeline"]) == (state, "used")


@needs_hip
def test_a_compile_error_names_its_line(hawkeye):
    kernel = hawkeye.write("k.hip", "#include <hawkeye/kernel.h>\nint broken = missing;\n")
    verdict = compile_only(hawkeye, kernel, expect=1).json
    assert verdict["status"] == "compile_error"
    assert ":2:" in verdict["reason"] and "missing" in verdict["reason"]


@pytest.mark.parametrize("variable", ["ROCM_PATH", pytest.param("HIP_CLANG_PATH", marks=needs_hip)])
def test_a_wrong_toolchain_path_is_named(hawkeye, variable):
    kernel = OP.with_name("gfx950.hip")
    result = compile_only(hawkeye, kernel, env={variable: str(hawkeye.folder)}, expect=3)
    assert variable in result.stdout + result.stderr


@needs_hip
def test_devices_come_from_the_runtime(hawkeye):
    source = hawkeye.write("rocm/lib/runtime.cpp", RUNTIME)
    flags = ["-shared", "-fPIC", "-D__HIP_PLATFORM_AMD__", f"-I{ROCM}/include"]
    subprocess.run(["c++", *flags, source, "-o", source.with_name("libamdhip64.so")], check=True)
    environment = {"ROCM_PATH": str(source.parents[1])}
    result = hawkeye("eval", OP, OP.with_name("sm_100.cu"), "--arch", "sm_100", env=environment)
    assert result.code == 3
    assert "AMD Instinct MI355X, gfx950." in result.stderr
