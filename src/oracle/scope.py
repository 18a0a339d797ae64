"""What an op may change in the process, kept apart from the other ops that share the oracle."""

import itertools
import os
import sys
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import TypeVar

import torch

from .errors import BadInput
from .watch import Watch, is_users, library_root

# A project of more modules takes seconds to import, so it is not imported again for each shape.
LARGE_PROJECT_MODULES = 50

Loaded = TypeVar("Loaded")

_numbers = itertools.count()
_latest_by_op: dict[Path, "Scope"] = {}


class Scope:
    """One load of an op: its own modules, `sys.path`, working directory and PyTorch modes."""

    _active: "Scope | None" = None
    _shared_path: list[str] = []  # noqa: RUF012
    _sorted_modules: set[str] = set()  # noqa: RUF012

    def __init__(self, file: Path, directory: Path) -> None:
        self.file = file
        self.directory = directory
        self.dtype = torch.float32
        self.grad_enabled = False
        self.watch = Watch(file)
        self.modules: dict[str, ModuleType] = {}
        self.path: list[str] | None = None

    def continued(self, file: Path) -> "Scope":
        """A scope that starts with this one's modules."""
        scope = Scope(file, self.directory)
        scope.dtype, scope.modules = self.dtype, dict(self.modules)
        scope.grad_enabled = self.grad_enabled
        scope.watch.hashes = dict(self.watch.hashes)
        scope.watch.reads_relative_paths = self.watch.reads_relative_paths
        scope.path = [str(file.parent), *(self.path or [])[1:]]
        return scope

    def _owns(self, module: object) -> bool:
        if not isinstance(module, ModuleType):
            return False
        file, folders = vars(module).get("__file__"), vars(module).get("__path__") or []
        # A compiled module cannot be loaded twice.
        places = [str(file)] if str(file).endswith(".py") else [] if file else list(folders)
        return any(is_users(Path(os.path.abspath(each)), self.file.parent) for each in places)

    def _claim_new_modules(self) -> None:
        for name in sys.modules.keys() - Scope._sorted_modules:
            if not name.startswith("hawkeye_op_") and self._owns(sys.modules[name]):
                self.modules[name] = sys.modules[name]
            else:
                Scope._sorted_modules.add(name)
        self.path = list(sys.path)

    def activate(self) -> None:
        """Gives `import` this op's modules. They stay until another scope is activated."""
        if (previous := Scope._active) is self:
            return
        if previous is None:
            Scope._shared_path, Scope._sorted_modules = list(sys.path), set(sys.modules)
        else:
            previous._claim_new_modules()
            for name in previous.modules:
                sys.modules.pop(name, None)
            # A library may have extended the path as it was imported, which happens only once.
            Scope._shared_path += [
                entry
                for entry in sys.path
                if entry not in Scope._shared_path
                and library_root(Path(entry, "_"))
                and Path(entry) != previous.file.parent
            ]
        for entry in list(sys.path_importer_cache):
            if entry not in Scope._shared_path:
                del sys.path_importer_cache[entry]
        sys.path[:] = self.path or [str(self.file.parent), *Scope._shared_path]
        sys.modules.update(self.modules)
        Scope._active = self

    @contextmanager
    def entered(self) -> Iterator[None]:
        self.activate()
        directory, dtype = os.getcwd(), torch.get_default_dtype()
        os.chdir(self.directory)
        torch.set_default_dtype(self.dtype)
        try:
            with torch.set_grad_enabled(self.grad_enabled):
                yield
                self.grad_enabled = torch.is_grad_enabled()
        finally:
            self.dtype = torch.get_default_dtype()
            torch.set_default_dtype(dtype)
            os.chdir(directory)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Entered, with a note of each file that is read."""
        with self.entered():
            try:
                with self.watch.active():
                    yield
            finally:
                self._claim_new_modules()

    def _give_modules_unique_names(self) -> None:
        """torch.compile finds a function's globals by its module's name, and remembers them."""
        for module in self.modules.values():
            if not module.__name__.startswith("hawkeye_op_"):
                module.__name__ = f"hawkeye_op_{module.__name__.replace('.', '_')}_{next(_numbers)}"
                sys.modules[module.__name__] = module
                weakref.finalize(self, sys.modules.pop, module.__name__, None)


def _directories(file: Path) -> list[Path]:
    """Where an op's relative paths may start: its folder, ours, or its project's root."""
    folders = dict.fromkeys([file.parent, Path.cwd(), *file.parents])
    return [folder for folder in folders if folder.is_dir()]


def _lacks_a_file(error: BadInput) -> bool:
    return isinstance(error.__cause__, FileNotFoundError | ModuleNotFoundError)


def _fallbacks(file: Path, error: BadInput) -> list[Scope]:
    if _lacks_a_file(error):
        return [Scope(file, directory) for directory in _directories(file)[1:]]
    # A module that registers an operator, say, fails when it is imported a second time.
    frames = traceback.extract_tb(error.__cause__.__traceback__) if error.__cause__ else []
    importing = {Path(frame.filename) for frame in frames if frame.name == "<module>"}
    return [
        earlier.continued(file)
        for earlier in _latest_by_op.values()
        if importing & earlier.watch.hashes.keys() and earlier.watch.is_current()
    ][-1:]


def load_in_scope(file: Path, load: Callable[[Scope], Loaded]) -> Loaded:
    """Calls `load` with a new scope, and with others if it fails for a cause that they mend."""

    def attempt(scope: Scope) -> Loaded:
        try:
            return load(scope)
        finally:
            if scope.modules:
                scope._give_modules_unique_names()
                _latest_by_op[file] = scope

    earlier = _latest_by_op.get(file)
    if earlier and len(earlier.modules) > LARGE_PROJECT_MODULES and earlier.watch.is_current():
        with suppress(BadInput):
            return attempt(earlier.continued(file))
    known = dict(_latest_by_op)
    try:
        return attempt(Scope(file, _directories(file)[0]))
    except BadInput as error:
        _latest_by_op.update(known)
        for scope in _fallbacks(file, error):
            try:
                return attempt(scope)
            except BadInput as other:
                if _lacks_a_file(error) and not _lacks_a_file(other):
                    raise
        raise
