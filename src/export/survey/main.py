"""Reads request.json in a folder, and writes reply.json there."""

import ast
import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

import torch

from oracle.arguments import dotted
from oracle.errors import OracleError
from oracle.inspection import dry_run, survey
from oracle.op_file import _apply
from oracle.problem import Problem
from oracle.request import OpRequest
from oracle.tensors import KERNEL_DTYPES

from .layout import Layout
from .settings import built_in_settings, mode_changes_graph
from .variants import (
    Inexpressible,
    fixed_variant,
    leaf_name,
    leaf_spec,
    ranged_variant,
    require_one_graph,
)


def _mode_matters(problem: Problem, sources: str) -> bool:
    request = problem.request
    if problem.target.kind == "function":
        return False
    if (differs := mode_changes_graph(problem)) is not None:
        return differs
    other = dry_run(
        dataclasses.replace(request, train=not request.train), request.timed_shapes()[0]
    )
    if other and other.trace.operators != problem.trace.operators:
        return True
    modal = (torch.nn.modules.batchnorm._NormBase, torch.nn.modules.dropout._DropoutNd)
    return ".training" in sources or any(isinstance(m, modal) for m in problem.model.modules())


def _source_with_first_set(request: OpRequest) -> str:
    """forward may read a constant that --set changed, and the fallback must compute the same."""
    tree = ast.parse(request.file.read_bytes())
    _apply(request.timed_shapes()[0], tree, request.file)
    return f"# op.py with --set {request.sets[0]}\n{ast.unparse(tree)}\n"


def describe(request: OpRequest, sources: list[dict[str, str]]) -> dict[str, Any]:
    classes: dict[str, str] = {}
    problems = [survey(request, shape) for shape in request.timed_shapes()]
    first = problems[0]
    layout = Layout(problems, sources)
    warnings = layout.warnings()
    variants = [fixed_variant(problem, classes) for problem in problems]
    ends = [survey(request, shape) for shape in request.range_shapes()[:2]]
    if request.ranges:
        try:
            require_one_graph(problems)
            variants.append(ranged_variant(request, classes))
        except Inexpressible as why:
            warnings.append(f"The export serves only the two ends of --range, because {why}.")
            variants += [fixed_variant(problem, classes) for problem in ends]
    settings = built_in_settings(problems + ends)
    return {
        "interface": layout.interface()
        | {
            "target": first.target.name,
            "kind": first.target.kind,
            "objects": [dotted(steps) for steps in first.effects.objects],
            "dtypes": KERNEL_DTYPES,
            "inputs": [leaf_name(slot) for slot in first.inputs],
            "arguments": first.argument_count,
            "updated": [i for i, slot in enumerate(first.inputs) if slot.updated],
            "scalars": [name for name, _ in first.scalars],
            "training": request.train if _mode_matters(first, layout.python_text()) else None,
            "settings": {name: leaf_spec(value) for name, value in settings.items()},
            "classes": sorted(classes.items()),
            "variants": variants,
        },
        "source_with_set": _source_with_first_set(request) if request.sets else "",
        "op": layout.op,
        "files": layout.files(),
        "sources": [{"path": path, "hash": known} for path, known in layout.sources.items()],
        "torch": torch.__version__,
        "warnings": warnings,
    }


def main() -> None:
    folder = Path(sys.argv.pop())
    asked = json.loads((folder / "request.json").read_text(encoding="utf-8"))
    torch.set_grad_enabled(False)
    try:
        reply = describe(OpRequest.from_json(asked["op"]), asked["sources"])
    except OracleError as error:
        reply = {"error": str(error), "exit_code": error.exit_code}
    (folder / "reply.json").write_text(json.dumps(reply))
