"""`ModelNew`: the op's `Model`, whose forward runs a kernel on the calls that were verified."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from .custom_op import announce_fallback
from .interface import Parameters
from .library import read_manifest
from .loading import Op
from .named import constructor_of
from .native import native
from .served import Served


def _serve_nothing(*_: Any) -> tuple[Any] | None:
    return None


def _with_kernels(base: Any, name: str, op: Op, kernels: list[Served], home: str) -> Any:
    parameters = [Parameters(base.forward, kernel.objects) for kernel in kernels]
    is_compiling = torch.compiler.is_dynamo_compiling
    tables = tuple(kernel.plans.table for kernel in kernels)
    functions = native()
    serve = functions.serve if functions else _serve_nothing
    serve_unhooked = functions.serve_unhooked if functions else _serve_nothing

    def original(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        if op.interface["forwards_inside"]:
            with op.surroundings():
                return super(ModelNew, model).forward(*args, **kwargs)
        return super(ModelNew, model).forward(*args, **kwargs)

    class ModelNew(base):  # type: ignore[misc]
        __qualname__, __module__ = "ModelNew", home

        @functools.wraps(base.__init__)  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self._constructed_with = op.constructor_leaves(args, kwargs)

        @functools.wraps(base.forward)
        def forward(self, *args: Any, **kwargs: Any) -> Any:
            if not is_compiling() and (served := serve(tables, self, args, kwargs)):
                return served[0]
            reasons = []
            for kernel, named in zip(kernels, parameters, strict=True):
                result, reason = kernel.attempt(self, original, named, args, kwargs)
                if not reason:
                    return result
                if reason not in reasons:
                    reasons.append(reason)
            announce_fallback(name, "; and ".join(reasons))
            return original(self, *args, **kwargs)

    forward = ModelNew.forward

    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        """nn.Module's own takes a sixth of a known call's time to find that there is no hook."""
        if (
            not is_compiling()
            and type(self).forward is forward
            and (served := serve_unhooked(tables, self, args, kwargs))
        ):
            return served[0]
        return super(ModelNew, self).__call__(*args, **kwargs)

    if base.__call__ is torch.nn.Module.__call__:
        ModelNew.__call__ = call
    return ModelNew


def _built_inside(op: Op, home: str) -> Any:
    """What builds the model, run with the op's default dtype and beside its files."""
    if not isinstance(op.build, type):
        return op.surroundings()(op.build)
    constructor = op.surroundings()(constructor_of(op.build))
    return type(op.build)("Model", (op.build,), {"__init__": constructor, "__module__": home})


def load(
    folders: Sequence[Path], home: str, op_name: str, runs_unverified: bool = False
) -> dict[str, Any]:
    """The names of the module `home`, for exports of one op. The first has the op that is used."""
    manifests = [read_manifest(folder) for folder in folders]
    op = Op(folders[0], manifests[0]["interface"], op_name)
    kernels = [Served(*each, op, runs_unverified) for each in zip(folders, manifests, strict=True)]
    model = _built_inside(op, home) if op.interface["constructs_inside"] else op.build

    @functools.cache
    def with_kernels(base: Any) -> Any:
        return _with_kernels(base, manifests[0]["name"], op, kernels, home)

    def build_with_kernels(*args: Any, **kwargs: Any) -> Any:
        """For an op whose class is known only once it is built."""
        built = model(*args, **kwargs)
        built.__class__ = with_kernels(built.__class__)
        built._constructed_with = op.constructor_leaves(args, kwargs)
        return built

    def refresh() -> None:
        """Forgets repacked weights. Needed only after a change through `.data`, which is unseen."""
        for kernel in kernels:
            if kernel.operator.launcher:
                kernel.operator.launcher.refresh()

    is_class = op.interface["kind"] in ("class", "function")
    return {
        "Model": model,
        "ModelNew": with_kernels(model) if is_class else build_with_kernels,
        "op": op.module,
        "refresh": refresh,
        "run": kernels[0].operator.run,
    }
