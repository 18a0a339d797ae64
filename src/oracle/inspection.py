"""An op's signature, warnings and memory needs, from a dry run that allocates nothing."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from .errors import BadInput, MachineLacks, OracleError
from .graph.flops import count_flops
from .graph.node import Node
from .graph.scans.tracing import admits_a_rounded_state, rounds_a_wide_state, scan_graph
from .graph.tracing import Trace, trace_op
from .graph.traffic import least_bytes
from .op_file import constants_of
from .problem import CPU, Problem, Slot
from .request import OpRequest, Overrides, format_set
from .sources import describe_sources, readable
from .tensors import dtype_name

META = torch.device("meta")

# The arena, the oracle's inputs and expected outputs, and a baseline's outputs.
COPIES_IN_MEMORY = 2.5


def dry_run(request: OpRequest, overrides: Overrides) -> Problem | None:
    """The op on the meta device; None if it needs real numbers, or is broken."""
    for build_on in (META, CPU):
        try:
            return Problem(request, overrides, META, build_on)
        except OracleError:
            continue
    return None


def survey(request: OpRequest, overrides: Overrides) -> Problem:
    """The cheapest run that gives the signature. A broken op fails here with its real error."""
    return dry_run(request, overrides) or Problem(request, overrides, CPU)


def trace_of(problems: list[Problem]) -> Trace:
    """The graph of an op, from its problems at the timed shapes."""
    request, device = problems[0].request, problems[0].device

    def problem_at(shape: Overrides) -> Problem:
        return dry_run(request, shape) or Problem(request, shape, CPU if device == META else device)

    trace = trace_op(problems, problem_at)
    return replace(trace, with_scan=scan_graph(problems, trace))


def memory_needed(problem: Problem) -> float:
    return COPIES_IN_MEMORY * problem.bytes + max(0, problem.trace.peak_bytes - problem.bytes)


def _shrunk_to_fit(problem: Problem, overrides: Overrides, available: int) -> Overrides | None:
    """Halves sizes in the order of the file, where the batch usually comes first."""
    needed = memory_needed(problem)
    for name, size in constants_of(problem.module).items():
        while type(size) is int and size > 1 and needed > available:
            size = max(1, size >> max(1, int(math.log2(needed / available)) // 2))
            smaller = dry_run(problem.request, overrides | {name: str(size)})
            if smaller is None or memory_needed(smaller) > 0.8 * needed:
                break
            overrides, needed = overrides | {name: str(size)}, memory_needed(smaller)
    return overrides if needed <= available else None


def require_memory(problem: Problem, overrides: Overrides, available: int) -> None:
    if memory_needed(problem) <= available:
        return
    smaller = _shrunk_to_fit(problem, overrides, available)
    advice = (
        f"It fits with --set {format_set(smaller)}"
        if smaller
        else "Shrink it with --set NAME=VALUE"
    )
    raise MachineLacks(
        f"{problem.file} needs about {memory_needed(problem) / 2**30:.1f} GiB of memory to "
        "verify, and the device "
        f"has {available / 2**30:.1f} GiB. {advice}."
    )


def _describe_slots(slots: list[Slot], with_gradients: list[int]) -> list[dict[str, Any]]:
    return [
        {
            "name": slot.name,
            "dtype": dtype_name(slot.dtype),
            "shape": slot.shape,
            "role": slot.role,
            "updated": slot.updated,
            "has_gradient": place in with_gradients,
        }
        for place, slot in enumerate(slots)
    ]


def _flops_by_dtype(problem: Problem, roots: list[Node] | None) -> dict[str, float]:
    """A kernel need not multiply in a wider type than the bulk of its inputs have."""
    flops: dict[str, float] = {}
    bulk = max(problem.inputs, key=lambda slot: slot.bytes, default=None)
    for dtype, count in (count_flops(roots) if roots else problem.trace.needed_flops()).items():
        narrower = (
            bulk is not None
            and bulk.dtype.is_floating_point
            and bulk.dtype.itemsize < dtype.itemsize
        )
        name = dtype_name(bulk.dtype if bulk and narrower else dtype)
        flops[name] = flops.get(name, 0) + count
    return flops


def _signature(problem: Problem, roots: list[Node] | None) -> dict[str, Any]:
    forward, gradients = problem.without_backward(), problem.gradients
    return {
        "set": problem.label,
        "inputs": _describe_slots(forward.inputs, gradients.of_inputs if gradients else []),
        "outputs": _describe_slots(forward.outputs, gradients.of_outputs if gradients else []),
        "scalars": [
            {"name": name, "value": value if math.isfinite(value) else None}
            for name, value in problem.scalars
        ],
        "constructor": {
            name: readable(value) for name, value in problem.constructor_values().items()
        },
        "fixed": problem.fixed,
        "flops": _flops_by_dtype(problem, roots),
        "bytes": least_bytes(roots) if roots else problem.bytes,
    }


def _warnings(problem: Problem, trace: Trace) -> list[str]:
    warnings = []
    if trace.untraced:
        guessed = "the strategies that apply" + (
            "" if all(trace.roots) else ", its FLOPs and bytes"
        )
        lack = "" if trace.with_scan else "no kernel is generated for it, and "
        warnings.append(
            f"The op has no graph, because {trace.untraced}. So {lack}"
            f"these are estimated from its operators and tensors: {guessed}."
        )
    if rounds_a_wide_state(trace.with_scan or []) and not admits_a_rounded_state(problem.request):
        warnings.append(
            "The scan returns its last state in float32, which is judged by float32's limits. "
            "Our kernels round its float32 keys or values to BF16, and may be refused. Round them "
            "in the op, or give BF16's limits: --norm-tolerance 0.0078 --element-tolerance 0.0625."
        )
    modal = (nn.modules.batchnorm._BatchNorm, nn.modules.dropout._DropoutNd)
    names = sorted(
        {type(module).__name__ for module in problem.model.modules() if isinstance(module, modal)}
    )
    if names and not problem.request.train:
        warnings.append(
            f"The model runs in eval mode, which changes {', '.join(names)}: running statistics "
            "are used "
            "and dropout is off. --train gives train mode."
        )
    if problem.trace.random_operators:
        warnings.append(
            f"forward draws random numbers ({problem.trace.random_operators[0]}), which no kernel "
            "can match. Pass them in as an input."
        )
    if updated := [slot.name for slot in problem.inputs if slot.updated]:
        warnings.append(f"The op updates {', '.join(updated[:6])} in place, so a kernel must too.")
    if problem.rebinds_state:
        warnings.append(
            "forward replaces a tensor attribute of the model. A kernel gets its first value, and "
            "the new one is not checked."
        )
    if outside := [k for k, v in vars(problem.module).items() if isinstance(v, torch.Tensor)]:
        warnings.append(
            f"Module-level tensors ({', '.join(outside[:6])}) are not passed to kernels. If "
            "forward uses one, make it a buffer or an input."
        )
    return warnings


def describe(problems: list[Problem], trace: Trace) -> dict[str, Any]:
    """OpInfo in src/evaluate/op.hpp."""
    first = problems[0]
    for other in problems[1:]:
        if (len(other.inputs), len(other.outputs)) != (len(first.inputs), len(first.outputs)):
            raise BadInput(
                f"--set {other.label} changes the number of tensors, so one kernel cannot serve "
                "both shapes. Run them apart."
            )
    return {
        "graph": trace.graph,
        "scan_graph": trace.with_scan,
        "untraced": trace.untraced,
        "shapes": [_signature(*shape) for shape in zip(problems, trace.roots, strict=True)],
        "constants": {name: repr(value) for name, value in constants_of(first.module).items()},
        "operators": first.trace.operators[:10000],
        "sources": describe_sources([problem.scope for problem in problems], first.calls),
        "warnings": _warnings(first, trace),
    }
