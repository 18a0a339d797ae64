"""Notes the user's files as Python opens them: modules and data alike."""

import functools
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import torch

OWN_FOLDER = Path(__file__).parent
TORCH_FOLDER = Path(torch.__file__).parent
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", "/run/", "/usr/lib", "/usr/share/")
# What these open is a cache or a listing, and differs from run to run.
_TOOLS = ("/torch/_inductor/", "/torch/_dynamo/", "/cpp_extension.py", "/triton/", "/linecache.py",
          "/importlib/metadata/")  # fmt: skip
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


@functools.cache
def _holds_installations(folder: str) -> bool:
    return any(Path(folder).glob("*.dist-info"))


def library_root(file: Path) -> Path | None:
    """The folder in which the library that holds `file` is installed."""
    for folder in file.parents:
        if folder in (OWN_FOLDER.parent, TORCH_FOLDER):
            return folder.parent
        if folder.name in ("site-packages", "dist-packages") or folder == STANDARD_LIBRARY:
            return folder
        if str(folder) in sys.path and _holds_installations(str(folder)):
            return folder
    return None


def is_users(file: Path, op_folder: Path) -> bool:
    root = library_root(file)
    if file.is_relative_to(op_folder):
        return root is None or op_folder.is_relative_to(root)
    return root is None and not str(file).startswith(_SYSTEM_FOLDERS)


def _hash(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


class Watch:
    """The files that one op has read."""

    _active: "Watch | None" = None

    def __init__(self, op_file: Path) -> None:
        self._op_file = op_file
        self._written = {op_file}
        self.hashes: dict[Path, str] = {}
        self.reads = 0
        self.reads_relative_paths = False

    @contextmanager
    def active(self) -> Iterator[None]:
        outer, Watch._active = Watch._active, self
        try:
            yield
        finally:
            Watch._active = outer

    def is_current(self) -> bool:
        return all(file.is_file() and _hash(file) == known for file, known in self.hashes.items())

    def name(self, file: Path) -> str:
        """Its path from the op's folder, which holds in any copy of them both."""
        folder = self._op_file.parent
        if file.is_relative_to(folder):
            return str(file.relative_to(folder))
        return os.path.relpath(file.parent.resolve() / file.name, folder.resolve())

    def _is_for_the_op(self, frame: FrameType | None) -> bool:
        """False for what a library reads for itself, as it is imported or as it compiles."""
        while frame:
            code, file = frame.f_code, Path(frame.f_code.co_filename)
            if file == self._op_file or file in self.hashes:
                return True
            if file.parent == OWN_FOLDER and code.co_filename != __file__:
                return True
            is_import = code.co_name == "<module>" and library_root(file)
            if is_import or any(tool in code.co_filename for tool in _TOOLS):
                return False
            frame = frame.f_back
        return True

    def _note(self, path: str, flags: int, frame: FrameType) -> None:
        file = Path(os.path.abspath(path))
        if not is_users(file, self._op_file.parent):
            return
        if "__pycache__" in file.parts:
            # Python then reads the source. Bytecode would hide it, and can be stale for a second.
            raise PermissionError(path)
        if flags & _WRITING:
            self._written.add(file)
            self.hashes.pop(file, None)
        elif file not in self._written and file.is_file() and self._is_for_the_op(frame):
            self.reads += 1
            self.reads_relative_paths |= not os.path.isabs(path)
            if file not in self.hashes:
                self.hashes[file] = _hash(file)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    watch = Watch._active
    if watch is None or event not in ("open", "os.mkdir", "import"):
        return
    # An import names a file only for a compiled module, which Python does not open itself.
    path = arguments[1] if event == "import" else arguments[0]
    if path is None or isinstance(path, int):
        return
    Watch._active = None
    try:
        watch._note(os.fsdecode(path), arguments[2] if event == "open" else 0, sys._getframe(1))
    finally:
        Watch._active = watch


def _announce_mapped_files() -> None:
    """safetensors opens its files in Rust, and maps them through this."""
    from_file = torch.UntypedStorage.from_file

    def announced(filename: str, *args: Any, **kwargs: Any) -> Any:
        if Watch._active:
            sys.audit("open", filename, "r", os.O_RDONLY)
        return from_file(filename, *args, **kwargs)

    torch.UntypedStorage.from_file = staticmethod(announced)  # type: ignore[method-assign]


sys.addaudithook(_audit)
_announce_mapped_files()
