"""The backend of `torch.compile`: our kernels for the regions where they win, then Inductor."""

import copy
from typing import Any

import torch
from torch._dynamo.exc import RestartAnalysis, SkipFrame
from torch._inductor.compile_fx import compile_fx
from torch._inductor.cpp_builder import get_cpp_compiler
from torch._inductor.exc import InvalidCxxCompiler
from torch.fx import GraphModule, Node

from .alignment import align
from .choosing import Settings, choose_kernels
from .ledger import leave, warn_once
from .regions.op_file import OpFile, module_path
from .regions.sharing import shared_inputs, store_once
from .regions.sizes import SizeNodes, limit
from .regions.splice import splice
from .regions.survey import survey, with_checkpointed


def _candidates(module: GraphModule, given: dict[Node, Any]) -> list[OpFile]:
    ops, declined = survey(module.graph)
    for region, reason in declined:
        leave("unnamed", module_path(region), reason)
    unaligned = [op for op in ops if not all(align(given.get(node)) for node in op.region.inputs)]
    for op in unaligned:
        leave(op.name, module_path(op.region), "a weight is not aligned: give it memory of its own")
    return [op for op in ops if op not in unaligned]


def _rewrite(parts: list[GraphModule], inputs: list[Any], settings: Settings) -> None:
    given = dict(zip(parts[0].graph.find_nodes(op="placeholder"), inputs, strict=True))
    ops = {part: _candidates(part, given) for part in parts}
    choices = choose_kernels([op for part in parts for op in ops[part]], settings)
    for part in parts:
        sizes = SizeNodes(part.graph)
        kernels = {
            op: kernel
            for op in ops[part]
            if (choice := choices.get(op)) and (kernel := choice.trainer or choice.entry.kernel)
        }
        shared = shared_inputs([op.region for op in kernels])
        for op, kernel in reversed(kernels.items()):
            for variable in op.variables.all:
                limit(variable.size, choices[op].tops[variable.name])
            splice(part.graph, sizes, op.region, kernel)
        for node in shared:
            store_once(node)
        part.recompile()


def _inductor(module: GraphModule, inputs: list[Any], options: dict[str, Any]) -> Any:
    if any(isinstance(each, torch.Tensor) and each.is_cpu and each.ndim for each in inputs):
        try:
            get_cpp_compiler()
        except InvalidCxxCompiler:
            warn_once("tools", "only shipped kernels are used, for lack of a C++ compiler.")
            return module.forward
    return compile_fx(module, inputs, config_patches=options)


def compile_graph(
    module: GraphModule,
    example_inputs: list[Any],
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """`mode` and `options` are Inductor's, but for the option `hawkeye.min_gain`."""
    patches = dict(torch._inductor.list_mode_options(mode)) if mode else {}
    patches |= {name.replace("-", "_"): value for name, value in (options or {}).items()}
    settings = Settings(
        bool(patches.get("max_autotune")),
        float(patches.pop("hawkeye.min_gain", 1)),
        bool(patches.get("triton.cudagraphs")),
    )
    originals = {part: copy.deepcopy(part.graph) for part in with_checkpointed(module)}
    try:
        _rewrite(list(originals), example_inputs, settings)
        return _inductor(module, example_inputs, patches)
    except (RestartAnalysis, SkipFrame):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
    for part, original in originals.items():
        part.graph = original
    compiled = _inductor(module, example_inputs, patches)
    # Only now is it known that the fault was not Inductor's own.
    leave("whole graph", "forward", f"it failed with our kernels in it: {cause}")
    warn_once(cause, f"a graph is left to Inductor, after {cause}")
    return compiled
