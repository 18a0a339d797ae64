"""The kernels for chips that CI cannot run, on the emulator, against their op.py."""

import functools
import runpy

import pytest
import torch
from conftest import ROOT
from emulator import Emulator, KernelError, UnsupportedError, architecture_of, planted, slow_unless

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

# Ragged on every axis, with more steps than stages and more tiles than the emulated chip holds.
SCAN_SHAPES = [{"B": 1, "T": 330, "H": 1, "D": 128}, {"B": 2, "T": 50, "H": 2, "D": 64}]
REFERENCES = {
    "linear_attention/sm_80.cu": SCAN_SHAPES,
    "rebased_attention/sm_80.cu": SCAN_SHAPES,
    "deltanet/sm_80.cu": SCAN_SHAPES,
    "linear_attention/sm_90.cu": SCAN_SHAPES,
    "rebased_attention/sm_90.cu": SCAN_SHAPES,
    "deltanet/sm_90.cu": SCAN_SHAPES,
    "attention_causal/sm_90.cu": [{"B": 1, "T": 270, "H": 2, "D": 64}],
    "forgetting_attention/sm_90.cu": [{"B": 1, "T": 400, "H": 2, "D": 64}],
    "gemm_bf16/sm_100.cu": [{"M": 600, "N": 320, "K": 200}, {"M": 1, "N": 64, "K": 520}],
    "gemm_fp8/sm_100.cu": [{"M": 600, "N": 320, "K": 400}],
    "gemm_mxfp4/sm_100.cu": [{"M": 600, "N": 384, "K": 640}],
    "gemm_nvfp4/sm_100.cu": [{"M": 600, "N": 320, "K": 384}, {"M": 3, "N": 128, "K": 128}],
    "linear_attention/sm_100.cu": [
        {"B": 2, "T": 450, "H": 2, "D": 128},
        {"B": 1, "T": 257, "H": 3, "D": 64},
    ],
    "gemm_bf16/gfx950.hip": [{"M": 270, "N": 264, "K": 192}, {"M": 1, "N": 8, "K": 64}],
    "gemm_fp8/gfx950.hip": [{"M": 270, "N": 136, "K": 384}],
    "gemm_mxfp4/gfx950.hip": [{"M": 270, "N": 200, "K": 384}, {"M": 70, "N": 264, "K": 128}],
    "gemm_nvfp4/gfx950.hip": [{"M": 70, "N": 136, "K": 128}],
    "linear_attention/gfx950.hip": [
        {"B": 2, "T": 270, "H": 2, "D": 128},
        {"B": 1, "T": 65, "H": 3, "D": 64},
    ],
    "rmsnorm_residual/gfx950.hip": [{"ROWS": 3, "WIDTH": w} for w in (8, 4104, 16384)],
    "softmax_bf16/gfx950.hip": [{"ROWS": 2, "WIDTH": w} for w in (8, 4104, 50000, 262144)],
}
# Another of these runs the same main loop.
ALIKE = {
    "rebased_attention/sm_80.cu",
    "deltanet/sm_80.cu",
    "gemm_fp8/sm_100.cu",
    "gemm_nvfp4/sm_100.cu",
    "gemm_fp8/gfx950.hip",
    "gemm_nvfp4/gfx950.hip",
    "gemm_mxfp4/gfx950.hip",
    "rmsnorm_residual/gfx950.hip",
}

CELL_SIZES = {
    "sm_100/quantized_precision": {"M": 256, "N": 256, "K": 1280},
    "sm_100/shared_memory_layout": {"ROWS": 70},
    "sm_100/multi_unit_coordination": {"M": 256, "N": 512, "K": 448},
    "sm_100/persistent_scheduling": {"M": 512, "N": 512, "K": 128},
    "sm_100": {"M": 256, "N": 256, "K": 448, "ROWS": 8},
    "gfx950/quantized_precision": {"M": 128, "N": 256, "K": 512},
    "gfx950/multi_unit_coordination": {"M": 640, "N": 256, "K": 64},
    "gfx950/persistent_scheduling": {"M": 640, "N": 256, "K": 64},
    "gfx950": {"M": 256, "N": 256, "K": 320, "ROWS": 8},
}


def cell_kernels():
    for column in ("sm_100", "gfx950"):
        for path in sorted((ROOT / "unit_tests" / column).rglob("*")):
            if path.stem in ("naive", "expert"):
                marks = [pytest.mark.slow] if path.stem == "naive" or column == "gfx950" else []
                yield pytest.param(str(path.relative_to(ROOT / "unit_tests")), marks=marks)


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    return Emulator(tmp_path_factory.mktemp("emulator"))


def draw(op_file, sizes):
    """Inputs, and the op's outputs for them with BF16 inputs widened to FP64."""
    op = runpy.run_path(str(op_file))
    op["get_inputs"].__globals__.update(sizes)
    torch.manual_seed(0)
    inputs = op["get_inputs"]()
    forward = op["Model"]()

    def outputs(tensors):
        result = forward(*tensors)
        return list(result) if isinstance(result, tuple) else [result]

    exact = outputs([t.double() if t.dtype == torch.bfloat16 else t for t in inputs])
    return inputs, outputs(inputs), exact


def is_right(emulator, library, case, seed):
    inputs, like, exact = case
    for result, expected in zip(emulator.run(library, inputs, like, seed), exact, strict=True):
        size = expected.double().abs()
        tolerance = 2e-2 if result.dtype == torch.bfloat16 else 1e-5
        if not ((result.double() - expected).abs() <= tolerance * (size + size.mean())).all():
            return False
    return True


def check(emulator, kernel, shapes):
    library = emulator.build_shipped(kernel)
    for sizes in shapes:
        case = draw(kernel.parent / "op.py", sizes)
        for seed in (0, 1):
            assert is_right(emulator, library, case, seed), f"{sizes}, seed {seed}"
    return library, case


@pytest.mark.parametrize("name", slow_unless(REFERENCES, REFERENCES.keys() - ALIKE))
def test_reference_kernel_computes_its_op_and_declines_others(emulator, name):
    library, (inputs, like, _) = check(
        emulator, ROOT / "reference_kernels" / name, REFERENCES[name]
    )
    run = functools.partial(emulator.run, library, seed=0)
    for other_inputs, other_outputs in [
        ([], like),
        (inputs, []),
        ([inputs[0].float(), *inputs[1:]], like),
        ([*inputs[:-1], inputs[-1].flatten().repeat(2)], like),
        (inputs, [tensor.float() for tensor in like]),
    ]:
        with pytest.raises(UnsupportedError):
            run(other_inputs, other_outputs)


def test_scan_with_few_heads_carries_its_state_into_later_segments(emulator):
    kernel = ROOT / "reference_kernels/rebased_attention/sm_90.cu"
    inputs, like, exact = draw(kernel.parent / "op.py", {"B": 1, "T": 1100, "H": 1, "D": 64})
    (result,) = emulator.run(emulator.build_shipped(kernel), inputs, like, seed=0)
    # One block would leave the emulated chip idle, so time is cut into segments of 512 steps.
    result, expected = result[:, 512:].double(), exact[0][:, 512:]
    assert ((result - expected).abs() <= 2e-2 * (expected.abs() + expected.abs().mean())).all()


@pytest.mark.parametrize("name", list(cell_kernels()))
def test_cell_kernel_computes_its_op(emulator, name):
    sizes = next(sizes for prefix, sizes in CELL_SIZES.items() if name.startswith(prefix))
    check(emulator, ROOT / "unit_tests" / name, [sizes])


MISTAKES = [
    ("gemm_bf16/sm_100.cu", "empty[at.stage].wait(at.phase ^ 1);", ""),
    ("gemm_bf16/sm_100.cu", "tma_store_wait_read<1>()", "tma_store_wait_read<2>()"),
    ("gemm_mxfp4/sm_100.cu", "k % 2 * 2", "0"),
    ("gemm_nvfp4/sm_100.cu", "second ? i : kPanels - 1 - i", "i"),
    ("linear_attention/sm_80.cu", "cp_async_wait<0>();", "cp_async_wait<1>();"),
    ("deltanet/sm_90.cu", "wgmma_wait<1>();", "wgmma_wait<2>();"),
    ("linear_attention/sm_100.cu", "wait_for_tmem(shared.masked, chunk);", ""),
    ("linear_attention/gfx950.hip", "(kStages - 2) * kCopies", "(kStages - 2) * kCopies + 1"),
    (
        "gemm_fp8/gfx950.hip",
        "if (is_upper_wave()) tile.w_rows.copy<64>(stage.w, 64 * wave_index()",
        "if (!is_upper_wave()) tile.w_rows.copy<64>(stage.w, 64 * (wave_index() - 4)",
    ),
]


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        pytest.param(*each, marks=[] if i % 3 == 1 else pytest.mark.slow)
        for i, each in enumerate(MISTAKES)
    ],
)
def test_emulator_catches_a_planted_mistake(emulator, name, right, wrong):
    kernel = ROOT / "reference_kernels" / name
    library = emulator.build(planted(kernel.read_text(), right, wrong), architecture_of(kernel))
    case = draw(kernel.parent / "op.py", REFERENCES[name][0])
    try:
        passed = all(is_right(emulator, library, case, seed) for seed in range(4))
    except KernelError:
        passed = False
    assert not passed
