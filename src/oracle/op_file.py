"""Runs a user's Python file as a module, with --set applied and on the device that we choose."""

import ast
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .errors import BadInput, users_code
from .named import import_package
from .request import Overrides
from .scope import Scope, load_in_scope
from .sources import is_plain

_module_numbers = itertools.count()


class _Redirect(TorchFunctionMode):
    """Sends `.cuda()`, `.to("cuda")` and `device="cuda"` to our device."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func is torch.Tensor.cuda:
            return args[0].to(self.device)
        if func is torch.Tensor.to and len(args) > 1 and isinstance(args[1], str | torch.device):
            args = (args[0], self.device, *args[2:])
        if kwargs.get("device") is not None:
            kwargs["device"] = self.device
        return func(*args, **kwargs)


@contextmanager
def placed_on(device: torch.device) -> Iterator[None]:
    """New tensors are made on `device`, wherever the user's code asks for them."""
    with device, _Redirect(device):
        try:
            yield
        finally:
            torch.set_default_device(None)  # The op's own choice must not outlast it.


def _bound_names(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return set()
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, ast.Store)}


def _apply(overrides: Overrides, tree: ast.Module, file: Path) -> None:
    """Follows each statement that binds an overridden name with our own assignment to it."""
    known = set().union(*(_bound_names(statement) for statement in tree.body))
    assignments = {}
    for name, value in overrides.items():
        if name not in known:
            raise BadInput(
                f"{file} has no module-level constant {name} to override. "
                f"It has: {', '.join(sorted(known)) or 'none'}."
            )
        try:
            expression = ast.parse(value, mode="eval").body
        except SyntaxError:
            raise BadInput(f"--set {name}={value}: the value is not a Python expression.") from None
        assignments[name] = f"{name} = {ast.unparse(expression)}"

    body: list[ast.stmt] = []
    for statement in tree.body:
        body.append(statement)
        for name in sorted(_bound_names(statement) & assignments.keys()):
            body.append(
                ast.increment_lineno(ast.parse(assignments[name]).body[0], statement.lineno - 1)
            )
    tree.body = body


def package_of(file: Path, tree: ast.Module) -> list[Path]:
    """The folders of the package that an op with relative imports is in, outermost first."""
    levels = [node.level for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    folders = list(file.parents)[: max(levels, default=0)]
    while folders and (folders[-1].parent / "__init__.py").is_file() and folders[-1].name:
        folders.append(folders[-1].parent)
    return folders[::-1]


def run_file(scope: Scope, overrides: Overrides) -> ModuleType:
    file = scope.file
    try:
        source = file.read_bytes()
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}. Check the path.") from None
    module = ModuleType(f"hawkeye_op_{next(_module_numbers)}")
    module.__file__ = str(file)
    # Dataclasses and torch.compile look a class's module up by name.
    sys.modules[module.__name__] = module
    with users_code(file, "importing it"), scope.watched():
        tree = ast.parse(source, str(file))
        _apply(overrides, tree, file)
        if folders := package_of(file, tree):
            module.__package__ = import_package(folders)
        exec(compile(tree, str(file), "exec", dont_inherit=True), vars(module))
    return module


def load_module(file: Path, overrides: Overrides) -> ModuleType:
    """Runs a file in a scope of its own, which it keeps as `__scope__`."""

    def load(scope: Scope) -> ModuleType:
        module = run_file(scope, overrides)
        torch.set_default_device(None)
        vars(module)["__scope__"] = scope
        return module

    return load_in_scope(Path(os.path.abspath(file)), load)


def require(module: ModuleType, name: str, what: str) -> Any:
    if not callable(getattr(module, name, None)):
        raise BadInput(f"{module.__file__} does not define {name}: it needs {what}.")
    return getattr(module, name)


def constants_of(module: ModuleType) -> dict[str, Any]:
    """The module-level values that --set can usefully override."""
    return {k: v for k, v in vars(module).items() if not k.startswith("_") and is_plain(v)}
