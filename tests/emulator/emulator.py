"""Runs a GPU kernel on the host, against a model of its instructions.

The kernel and the device headers are compiled as they are, with each `asm` statement turned into
a call that interprets its text. That tests index arithmetic, descriptors and barrier protocols
against our reading of the ISA documents. It says nothing of fences, speed or the real chip.
"""

import ctypes
import mmap
import os
import re
import subprocess
from pathlib import Path

import torch

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
UNSUPPORTED = -1
DTYPES = {
    torch.float32: 0,
    torch.float16: 2,
    torch.bfloat16: 3,
    torch.float8_e4m3fn: 4,
    torch.uint8: 9,
    torch.int32: 11,
    torch.int64: 12,
    torch.bool: 13,
}
STRING = r'"(?:[^"\\]|\\.)*"'


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int),
        ("ndim", ctypes.c_int32),
        ("shape", ctypes.c_int64 * 8),
    )


class Call(ctypes.Structure):
    _fields_ = (
        ("inputs", ctypes.POINTER(Tensor)),
        ("n_in", ctypes.c_int32),
        ("n_arguments", ctypes.c_int32),
        ("outputs", ctypes.POINTER(Tensor)),
        ("n_out", ctypes.c_int32),
        ("scalars", ctypes.c_void_p),
        ("n_scalars", ctypes.c_int32),
        ("workspace", ctypes.c_void_p),
        ("prepared", ctypes.c_void_p),
        ("stream", ctypes.c_void_p),
    )


class KernelError(Exception):
    """The kernel hung, crashed, or broke a rule of the instruction set."""


class UnsupportedError(Exception):
    """The kernel declined the call."""


def asm_sections(source: str, start: int) -> tuple[list[str], int]:
    """The parts of the `asm` whose parenthesis opens at `start`, and where it ends."""
    sections, depth, first = [], 0, start + 1
    for token in re.compile(STRING + r"|[():]").finditer(source, start):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0 or (depth == 1 and token[0] == ":"):
            sections.append(source[first : token.start()].strip())
            first = token.end()
        if depth == 0:
            break
    return sections, first


def for_host(source: str) -> str:
    """Rewrites what a preprocessed kernel says that only a GPU compiler understands."""
    for match in reversed(list(re.finditer(r"\basm\s*(volatile\s*)?\(", source))):
        (text, *lists), end = asm_sections(source, match.end() - 1)
        operands = ", ".join(
            re.sub(STRING + r"\s*\(", f"emulator::{kind}(", part)
            for kind, part in zip(("output", "input"), lists, strict=False)
            if part
        )
        call = "(void)0" if text == '""' else f"emulator::execute({text}, {{{operands}}})"
        source = source[: match.start()] + call + source[end:]
    return re.sub(
        r"extern static\s+unsigned char (\w+)\[\];",
        r"auto* \1 = emulator::dynamic_shared();",
        source,
    )


def guarded(size: int) -> torch.Tensor:
    """Poisoned bytes that a child process shares, aligned to 64, just before a page that faults."""
    padded = -(-max(size, 1) // 64) * 64
    usable = -(-padded // mmap.PAGESIZE) * mmap.PAGESIZE
    whole = torch.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), dtype=torch.uint8)
    whole.fill_(0xFF)
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(whole.data_ptr() + usable), mmap.PAGESIZE, 0)
    return whole[usable - padded :][:size]


def guarded_like(tensor: torch.Tensor) -> torch.Tensor:
    return guarded(tensor.nbytes).view(tensor.dtype).view(tensor.shape)


def described(tensors: list[torch.Tensor]) -> ctypes.Array[Tensor]:
    return (Tensor * len(tensors))(
        *(Tensor(t.data_ptr(), DTYPES[t.dtype], t.ndim, tuple(t.shape)) for t in tensors)
    )


class Emulator:
    def __init__(self, compiler: str, folder: Path) -> None:
        self.command = [compiler, "-std=c++20", "-fPIC", "-fno-strict-aliasing"]
        self.command += ["-U_FORTIFY_SOURCE", f"-I{HERE / 'include'}", f"-I{ROOT / 'include'}"]
        self.folder = folder
        self.model = folder / "model.so"
        self.built = 0
        # One translation unit parses the standard headers once. Each file has its own kAdded.
        model = "".join(
            f'#define kAdded kAdded_{path.stem}\n#include "{path}"\n#undef kAdded\n'
            for path in sorted(HERE.glob("model/*.cpp"))
        )
        self.compile(model, "-DEMULATOR_MODEL", "-O2", "-shared", "-o", str(self.model))

    def compile(self, source: str, *flags: str) -> str:
        command = [*self.command, *flags, "-x", "c++", "-"]
        result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def preprocess(self, kernel: Path) -> str:
        as_nvcc = ["-D__CUDACC__", "-include", "cuda_runtime.h"]
        vendor = ["-D__HIP__"] if kernel.suffix == ".hip" else as_nvcc
        return self.compile(kernel.read_text(), "-E", "-P", *vendor)

    def build(self, preprocessed: str) -> Path:
        self.built += 1
        library = self.folder / f"kernel{self.built}.so"
        self.compile(for_host(preprocessed), "-w", "-shared", "-o", str(library), str(self.model))
        return library

    def run(
        self, library: Path, inputs: list[torch.Tensor], like: list[torch.Tensor], seed: int
    ) -> list[torch.Tensor]:
        """Returns outputs of the types and shapes in `like`."""
        copies = [guarded_like(tensor).copy_(tensor) for tensor in inputs]
        outputs = [guarded_like(tensor) for tensor in like]
        call = Call(described(copies), len(copies), len(copies), described(outputs), len(outputs))
        kernel = ctypes.CDLL(str(library))
        if hasattr(kernel, "hawkeye_workspace"):
            workspace = guarded(kernel.hawkeye_workspace(ctypes.byref(call)))
            call.workspace = workspace.data_ptr()
        log = self.folder / "stderr"
        if (child := os.fork()) == 0:
            os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
            kernel.emulator_seed(seed)
            os._exit(kernel.hawkeye_run(ctypes.byref(call)) % 256)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == UNSUPPORTED % 256:
            raise UnsupportedError
        if status != 0:
            raise KernelError(f"status {status}: {log.read_text()}")
        return outputs
