"""Makes a module of whatever OP.py:NAME names, in the oracle and in exports alike.

Exports carry this file, so it imports nothing else of the oracle's.
"""

import copy
import importlib.machinery
import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import nn


def import_package(folders: list[Path]) -> str:
    """Imports the first of these nested folders, wherever it is. Returns the last one's name."""
    root, name = folders[0], folders[0].name.replace(".", "_")
    while name in sys.modules and str(root) not in getattr(sys.modules[name], "__path__", []):
        name += "_"
    if name not in sys.modules:
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        if (root / "__init__.py").is_file():
            spec = importlib.util.spec_from_file_location(name, root / "__init__.py") or spec
        spec.submodule_search_locations = [str(root)]
        sys.modules[name] = importlib.util.module_from_spec(spec)
        if spec.loader:
            spec.loader.exec_module(sys.modules[name])
    return ".".join([name, *(folder.name for folder in folders[1:])])


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # PyTorch's built-in functions have none.
        return inspect.signature(lambda *args, **kwargs: None)


def as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    signature = signature_of(function)
    receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    vars(method)["__signature__"] = signature.replace(
        parameters=[receiver, *signature.parameters.values()]
    )
    return method


def builder(target: Any, kind: str) -> Callable[..., Any]:
    """What builds the module from get_init_inputs. A function and an instance ignore those."""
    if kind == "instance":
        return lambda *args, **kwargs: copy.deepcopy(target)
    if kind != "function":
        return target  # type: ignore[no-any-return]

    class Function(nn.Module):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__()

        forward = as_method(target)

    return Function


def constructor_of(build: Callable[..., Any]) -> Callable[..., Any]:
    """A method with the parameters of `build`."""
    return build.__init__ if isinstance(build, type) else as_method(build)  # type: ignore[misc]
