"""Finds what OP.py:NAME names, and builds its module."""

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch import nn

from .arguments import Arguments, accepts, as_arguments, by_name
from .errors import BadInput, summarize
from .named import builder, signature_of

DEFAULT_NAME = "Model"
MOST_LISTED = 40


def _is_module_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, nn.Module) and value is not nn.Module


def _offered(module: ModuleType) -> str:
    public = {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("_") and name not in ("get_inputs", "get_init_inputs")
    }
    groups = {
        "module classes": [n for n, v in public.items() if _is_module_class(v)],
        "modules": [n for n, v in public.items() if isinstance(v, nn.Module)],
        "functions": [n for n, v in public.items() if inspect.isroutine(v)],
    }
    listed = [f"the {k} {', '.join(names[:MOST_LISTED])}" for k, names in groups.items() if names]
    if not listed:
        return "It has no module class or function; add one."
    return f"It has {'; '.join(listed)}. Name one as {module.__file__}:NAME."


class Target:
    """A module class, a function that builds a module, a module, or a function of tensors."""

    def __init__(self, module: ModuleType, name: str) -> None:
        self.name = name or DEFAULT_NAME
        if self.name not in vars(module):
            raise BadInput(f"{module.__file__} does not define {self.name}. {_offered(module)}")
        self._value = value = vars(module)[self.name]
        if not callable(value) or (isinstance(value, type) and not _is_module_class(value)):
            raise BadInput(
                f"{module.__file__}: {self.name} is neither a torch.nn.Module nor a function. "
                f"{_offered(module)}"
            )
        self.kind = (
            "class"
            if isinstance(value, type)
            else "instance"
            if isinstance(value, nn.Module)
            else "factory"  # Until calling it shows otherwise.
        )
        self.arguments: Arguments = (), {}
        self.doubt = ""  # Why a function was not taken to build the module.

    @property
    def builder(self) -> Callable[..., Any]:
        return builder(self._value, self.kind)

    def read_arguments(self, init_inputs: Any) -> Arguments:
        return ((), {}) if self.kind == "instance" else as_arguments(init_inputs, self._constructor)

    def build(self, arguments: Arguments) -> nn.Module:
        self.arguments = arguments
        if self.kind == "factory":
            if (model := self._try_as_factory()) is not None:
                return model
            self.kind, self.arguments = "function", ((), {})
        built: nn.Module = self.builder(*self.arguments[0], **self.arguments[1])
        return built

    def _try_as_factory(self) -> nn.Module | None:
        if not accepts(self._value, self.arguments):
            return None
        try:
            result = self._value(*self.arguments[0], **self.arguments[1])
        except Exception as error:
            is_given_arguments = self.name == DEFAULT_NAME and any(self.arguments)
            if is_given_arguments or not signature_of(self._value).parameters:
                raise
            self.doubt = f" Given get_init_inputs, {self.name} raised {summarize(error)}."
            return None
        return result if isinstance(result, nn.Module) else None

    @property
    def _constructor(self) -> Callable[..., Any]:
        value: Callable[..., Any] = self._value
        # A class's own signature is its metaclass's, if that has one.
        return value.__init__.__get__(value) if self.kind == "class" else value

    def constructor_values(self) -> dict[str, Any]:
        if self.kind in ("function", "instance"):
            return {}
        parameters = signature_of(self._constructor).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        return defaults | by_name(self._constructor, *self.arguments)
