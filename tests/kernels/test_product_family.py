"""The product family's hooks, layouts and edges: on the emulator, and on a GPU if there is one."""

import ctypes
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from conftest import ROOT, needs_nvcc

sys.path.insert(0, str(ROOT / "tests/emulator"))
from emulator import UNSUPPORTED, Call, Emulator, UnsupportedError, described

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

SOURCE = Path(__file__).with_name("product_family.cu")
BF16, F16, E4M3, F32 = torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float32
OPERANDS = {"Gelu": F16, "DepthFirst": F16, "Scaled": E4M3}
RESULTS = {"Gelu": [F16], "Gated": [BF16, F32, E4M3], "DepthFirst": [F32], "Head": [F32] * 3}


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    depth: int
    batch: int = 1
    shared: str = ""  # The operands that all batches share: "a", "w" or neither.
    like_signs: bool = False


def draw(op, shape, device="cpu"):
    torch.manual_seed(0)
    random = torch.rand if shape.like_signs else torch.randn

    def operand(name, lines, scale, depth_first):
        batch = 1 if name in shape.shared else shape.batch
        values = random(batch, lines, shape.depth, device=device) * scale
        if depth_first:  # Padded to 16 bytes with values that must not be read.
            values = torch.nn.functional.pad(values.mT, (0, -lines % 8), value=torch.nan)
        return values.to(OPERANDS.get(op, BF16)).contiguous()

    whole = (shape.batch, shape.rows, shape.columns)
    w_scale = 1 if op == "Scaled" else shape.depth**-0.5
    return [
        operand("a", shape.rows, 1, op == "DepthFirst"),
        *(operand("w", shape.columns, w_scale, op.endswith("DepthFirst")) for _ in range(2)),
        torch.randn(shape.columns, device=device).to(BF16),
        torch.randn(whole, device=device),
        torch.randn(whole[:2], device=device),
        torch.randint(shape.columns, whole[:2], device=device),
    ]


def expected(op, inputs):
    a, w, w2, bias, residual, scale = (tensor.double() for tensor in inputs[:6])
    batch, rows, columns = residual.shape
    a = a.mT[:, :rows] if op == "DepthFirst" else a
    first, second = (
        a @ (each[..., :columns] if op.endswith("DepthFirst") else each.mT) for each in (w, w2)
    )
    column = torch.arange(columns, device=a.device)
    row = torch.arange(batch * rows, device=a.device).view(batch, rows, 1)
    match op:
        case "Gelu":
            return [torch.nn.functional.gelu(first + bias)]
        case "Gated":
            y = torch.nn.functional.silu(first + bias) * second + residual
            return [y, y * scale[..., None], (column % 8 - row % 5).double()]
        case "DepthFirst":
            return [first + bias[column % 16]]
        case "GatedDepthFirst":
            return [first - 2 * second]
        case "Scaled":
            return [first * scale[..., None] + bias]
        case "Rotary":
            partner = first[..., column ^ 32]
            return [first * bias + torch.where(column & 32 > 0, partner, -partner)]
        case "Head":
            logits = first + bias
            label = logits.gather(-1, inputs[6][..., None])[..., 0]
            return [logits.logsumexp(-1), label, logits.amax(-1)]
    return [first]


def check(run, op, shape, device="cpu"):
    inputs = draw(op, shape, device)
    exact = expected(op, inputs)
    like = [tensor.to(dtype) for tensor, dtype in zip(exact, RESULTS.get(op, [BF16]), strict=True)]
    unit = torch.finfo(F16 if OPERANDS.get(op) == F16 else BF16).eps
    for result, truth in zip(run(inputs, like), exact, strict=True):
        error = result.double() - truth
        assert error.norm() <= unit * truth.norm(), (op, shape)
        row_size = truth.abs().amax(-1, keepdim=True)
        assert (error.abs() <= 4 * unit * (row_size + truth.abs().mean())).all(), (op, shape)


def source_of(op, tuning):
    return f"#define OP {op}\n#define TUNING {{{tuning}}}\n{SOURCE.read_text()}"


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    emulator = Emulator(tmp_path_factory.mktemp("product"))

    def build(op, tuning="", source=None):
        library = emulator.build(source or source_of(op, tuning))
        return lambda inputs, like: emulator.run(library, inputs, like, seed=len(op))

    return build


# The emulated chip holds two clusters of two. With an odd count of deep tiles, the last is split.
@pytest.mark.parametrize(
    ("op", "tuning", "shapes"),
    [
        ("Plain", ".width = 256", [Shape(130, 520, 712), Shape(1, 13, 8)]),
        # Over 32 tiles for each cluster, of which every other has half tiles with no row.
        pytest.param("Plain", ".width = 64", [Shape(320, 8, 8, batch=35)], marks=pytest.mark.slow),
        pytest.param(
            "Gelu",
            ".reread = true",
            [Shape(70, 328, 72, batch=2, shared="w"), Shape(20, 136, 64)],
            marks=pytest.mark.slow,
        ),
        ("Gated", ".width = 160, .cluster = 1", [Shape(150, 200, 40, batch=2, shared="a")]),
        pytest.param(
            "DepthFirst", ".width = 192", [Shape(141, 204, 77, batch=2)], marks=pytest.mark.slow
        ),
        pytest.param(
            "GatedDepthFirst", ".cluster = 4", [Shape(390, 136, 72)], marks=pytest.mark.slow
        ),
        ("Rotary", ".splits = 8", [Shape(3, 192, 520), Shape(40, 64, 136), Shape(260, 320, 8)]),
        pytest.param(
            "Head",
            ".width = 256",
            [Shape(133, 429, 72, batch=2), Shape(3, 5, 8)],
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "Scaled",
            ".width = 192",
            [Shape(20, 392, 1424, like_signs=True)],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_on_the_emulator(emulated, op, tuning, shapes):
    run = emulated(op, tuning)
    for shape in shapes:
        check(run, op, shape)


def test_log_sum_exp_of_masked_logits(emulated):
    run = emulated("Head", ".width = 128")
    inputs = draw("Head", Shape(5, 300, 8))
    for masked in (200, 300):
        inputs[3][:masked] = -torch.inf
        exact = [tensor.float() for tensor in expected("Head", inputs)]
        torch.testing.assert_close(run(inputs, exact), exact, rtol=1e-2, atol=2e-2)


@pytest.mark.slow
def test_a_stride_that_tma_cannot_follow_is_declined(emulated):
    with pytest.raises(UnsupportedError):
        check(emulated("Plain", ".width = 128"), "Plain", Shape(8, 8, 12))


def test_the_released_interface_runs_on_the_family(emulated):
    run = emulated("Released", source=SOURCE.with_name("released_gemm.cu").read_text())
    a, gate, up = (tensor[0] for tensor in draw("Plain", Shape(140, 384, 128))[:3])
    exact = a.double() @ (gate.double() - 2 * up.double()).T
    (result,) = run([a, gate, up], [exact.to(BF16)])
    assert (result.double() - exact).norm() <= torch.finfo(BF16).eps * exact.norm()


def compile_for_hopper(op, tuning, library):
    return build_for_hopper(source_of(op, tuning), library)


def build_for_hopper(text, library):
    nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    source = library.with_suffix(".cu")
    source.write_text(text)
    flags = ["-std=c++20", "-O3", "-gencode=arch=compute_90a,code=sm_90a", "-Xptxas=-v"]
    flags += ["--expt-relaxed-constexpr", "-shared", "-Xcompiler=-fPIC", f"-I{ROOT / 'include'}"]
    done = subprocess.run([nvcc, *flags, source, "-o", library], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@needs_nvcc
@pytest.mark.parametrize("op", ["Gated", pytest.param("Scaled", marks=pytest.mark.slow)])
def test_hooks_cost_no_spills_and_no_serialized_wgmma(tmp_path, op):
    report = compile_for_hopper(op, "", tmp_path / "op.so")
    assert "serialized" not in report
    assert report.count("spill stores") == report.count(" 0 bytes spill stores") > 0


def on_gpu(library, device="cuda"):
    kernel = ctypes.CDLL(str(library))
    kernel.hawkeye_workspace.restype = ctypes.c_size_t

    def run(inputs, like):
        outputs = [
            torch.full_like(tensor, torch.nan, dtype=F32).to(tensor.dtype) for tensor in like
        ]
        call = Call(described(inputs), len(inputs), len(inputs), described(outputs), len(outputs))
        size = kernel.hawkeye_workspace(ctypes.byref(call))
        workspace = torch.full((size,), 255, dtype=torch.uint8, device=device)
        call.workspace = workspace.data_ptr()
        status = kernel.hawkeye_run(ctypes.byref(call))
        torch.get_device_module(device).synchronize()
        if status == UNSUPPORTED:
            raise UnsupportedError
        assert status == 0
        return outputs

    return run


# One ragged tile; batches; tiles that are all split; a full round, then split tiles; FP8 segments.
GPU_SHAPES = [
    Shape(77, 200, 80),
    Shape(300, 392, 144, batch=37),
    Shape(513, 776, 784, batch=3, shared="w"),
    Shape(1, 128, 4352),
    Shape(2100, 2176, 1280),
    Shape(4096, 4096, 4096),
    Shape(2100, 2176, 10240),
    Shape(2100, 2176, 4608, like_signs=True),
]
GPU_OPS = [
    ("Plain", ""),
    ("Plain", ".width = 256, .cluster = 4"),
    ("Gelu", ".width = 96, .cluster = 1, .reread = true"),
    ("Gated", ".width = 160"),
    ("DepthFirst", ""),
    ("GatedDepthFirst", ""),
    ("Scaled", ""),
    ("Scaled", ".width = 192"),
    ("Head", ""),
]


@pytest.mark.gpu
@pytest.mark.parametrize(("op", "tuning"), GPU_OPS)
def test_on_a_gpu(tmp_path, op, tuning):
    compile_for_hopper(op, tuning, tmp_path / "op.so")
    run = on_gpu(tmp_path / "op.so")
    # Gated loads a residual, whose rows must be aligned.
    for shape in GPU_SHAPES + ([] if op == "Gated" else [Shape(333, 50257, 256)]):
        check(run, op, shape, "cuda")
