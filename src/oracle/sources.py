"""What an op is made of besides its own file: its files, the code that ran, and its settings."""

import ast
import enum
import inspect
import sys
import tokenize
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch
from torch import nn

from .arguments import is_container, members
from .scope import Scope
from .tensors import dtype_name
from .watch import OWN_FOLDER, STANDARD_LIBRARY, TORCH_FOLDER, library_root

LONGEST_VALUE = 4000
MOST_ATTRIBUTES = 200
_MODULE_INTERNALS = vars(nn.Module()).keys()

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Calls:
    """The Python functions that ran, with their globals."""

    def __init__(self) -> None:
        self._seen: dict[int, CodeType] = {}
        self.globals: dict[CodeType, dict[str, Any]] = {}

    @staticmethod
    def _is_the_ops_own(frame: FrameType | None) -> bool:
        """False inside an import, or inside the implementation of an operator."""
        while frame and frame.f_globals.get("__name__") != f"{__package__}.problem":
            if frame.f_code.co_name in (
                "_find_and_load",
                "__torch_dispatch__",
                "__torch_function__",
            ):
                return False
            frame = frame.f_back
        return True

    def _note(self, frame: FrameType, *_: Any) -> None:
        if id(code := frame.f_code) not in self._seen:
            self._seen[id(code)] = code
            if self._is_the_ops_own(frame):
                self.globals[code] = frame.f_globals

    @contextmanager
    def watching(self) -> Iterator[None]:
        outer = sys.gettrace()
        sys.settrace(self._note)
        try:
            yield
        finally:
            sys.settrace(outer)


def is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return len(value) <= 16 and all(map(is_plain, value))
    return isinstance(value, int | float | str | torch.dtype)


def _spelled(value: Any, depth: int) -> str:
    if isinstance(value, torch.Tensor):
        return f"tensor {dtype_name(value.dtype)}{list(value.shape)}"
    if isinstance(value, type) or inspect.isroutine(value):
        return str(getattr(value, "__qualname__", value))
    inside = members(value)
    if not inside or depth == 0 or isinstance(value, nn.Module):
        is_address = inspect.getattr_static(value, "__repr__") is object.__repr__
        return f"{type(value).__name__}(...)" if is_address else " ".join(repr(value).splitlines())
    items = {key: _spelled(item, depth - 1) for key, item in inside.items()}
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {item}" for key, item in items.items()) + "}"
    if type(value) in (list, tuple):
        text = ", ".join(items.values())
        return f"[{text}]" if type(value) is list else f"({text}{',' * (len(value) == 1)})"
    if not is_container(value) and isinstance(value, tuple):
        return repr(value)
    return f"{type(value).__name__}({', '.join(f'{key}={item}' for key, item in items.items())})"


def readable(value: Any) -> str:
    """On one line, with an object's attributes whatever its own repr shows."""
    return _spelled(value, depth=4)[:LONGEST_VALUE]


def plain_attributes(model: nn.Module) -> dict[str, str]:
    found = {
        ".".join(filter(None, ["self", prefix, name])): readable(value)
        for prefix, module in model.named_modules()
        for name, value in vars(module).items()
        if name not in _MODULE_INTERNALS
        and (is_plain(value) or isinstance(value, enum.Enum) or inspect.isroutine(value))
    }
    return dict(list(found.items())[:MOST_ATTRIBUTES])


def _first_line(node: ast.stmt) -> int:
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])


def _excerpt(file: Path, ran: dict[CodeType, dict[str, Any]], is_library: bool = False) -> str:
    """The functions that ran, in their classes, after the constants that they name."""
    with tokenize.open(file) as stream:
        lines = stream.read().split("\n")

    def has_run(node: ast.stmt) -> bool:
        return any(_first_line(node) <= c.co_firstlineno <= (node.end_lineno or 0) for c in ran)

    def is_decorator(node: ast.stmt) -> bool:
        return isinstance(node, Function) and all(code.co_name != node.name for code in ran)

    def text(node: ast.stmt) -> list[str]:
        body = node.body if isinstance(node, Function) else []
        is_documented = len(body) > 1 and ast.get_docstring(node)  # type: ignore[arg-type]
        omitted = range(body[0].lineno, (body[0].end_lineno or 0) + 1) if is_documented else ()
        numbers = range(_first_line(node), (node.end_lineno or 0) + 1)
        return [lines[number - 1] for number in numbers if number not in omitted]

    def class_text(node: ast.ClassDef) -> list[str]:
        if node.body[0].lineno == node.lineno:
            return text(node)
        kept = lines[_first_line(node) - 1 : _first_line(node.body[0]) - 1]
        is_module = any(getattr(member, "name", "") == "forward" for member in node.body)
        for member in node.body:
            builds = is_module and getattr(member, "name", "") == "__init__"
            if has_run(member) or builds or isinstance(member, ast.Assign):
                kept += text(member)
        return kept

    constants = {
        f"{name} = {known[name]!r}"
        for code, known in ran.items()
        for name in code.co_names
        if not name.startswith("__") and is_plain(known.get(name))
    }
    blocks = [sorted(constants)] + [
        class_text(node) if isinstance(node, ast.ClassDef) else text(node)
        for node in ast.parse("\n".join(lines)).body
        if has_run(node) and not (is_library and is_decorator(node))
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def describe_sources(scopes: list[Scope], calls: Calls) -> list[dict[str, str]]:
    """SourceFile in src/evaluate/op.hpp: the user's files, then the libraries' that ran."""
    watch = scopes[0].watch
    hashes = {file: each for scope in scopes for file, each in scope.watch.hashes.items()}
    ran: defaultdict[Path, dict[CodeType, dict[str, Any]]] = defaultdict(dict)
    for code, known in calls.globals.items():
        if code.co_filename.endswith(".py"):
            ran[(scopes[0].directory / code.co_filename).resolve()][code] = known
    sources = [
        {
            "path": watch.name(file),
            "hash": hashes[file],
            "excerpt": _excerpt(file, ran.pop(real)) if (real := file.resolve()) in ran else "",
        }
        for file in sorted(hashes)
        if file.is_file()
    ]
    ours = [folder.resolve() for folder in (OWN_FOLDER.parent, TORCH_FOLDER)]
    for file, codes in ran.items():
        root = library_root(file)
        is_shown = root and root != STANDARD_LIBRARY and not any(map(file.is_relative_to, ours))
        if root and is_shown and file.is_file() and file != scopes[0].file.resolve():
            excerpt = _excerpt(file, codes, is_library=True)
            sources.append({"path": str(file.relative_to(root)), "hash": "", "excerpt": excerpt})
    return [source for source in sources if source["hash"] or source["excerpt"]]
