"""Small ops for the graph's tests: a body of forward, which gets the tensors that it names."""

import re
import textwrap

import torch

from oracle.graph.encoding import decode, sizes_of
from oracle.graph.interpreter import evaluate
from oracle.graph.recorder import input_nodes
from oracle.inspection import survey, trace_of
from oracle.precise import run_precisely
from oracle.problem import CPU, Problem
from oracle.request import OpRequest

ARGUMENTS = {
    "x": "torch.randn(B, T, D) * 3",
    "y": "torch.randn(B, T, D)",
    "half": "torch.randn(B, T, D).bfloat16()",
    "unit": "torch.rand(B, T, D)",
    "rows": "torch.randn(T, D)",
    "image": "torch.randn(B, D, T, 5)",
    "w": "torch.randn(N, D)",
    "wt": "torch.randn(D, N)",
    "w8": "torch.randn(16, 16).to(torch.float8_e4m3fn)",
    "rows8": "torch.randn(T, 16).to(torch.float8_e4m3fn)",
    "bias": "torch.randn(N)",
    "gain": "torch.rand(D) + 0.5",
    "shift": "torch.randn(D)",
    "gain16": "torch.randn(D).bfloat16()",
    "labels": "torch.randint(D, (B, T))",
    "ids": "torch.randint(N, (B, T))",
    "keep": "torch.rand(B, T) > 0.4",
    "q": "torch.randn(B, H, T, D)",
    "k": "torch.randn(B, H, T, D)",
    "v": "torch.randn(B, H, T, D)",
    "gk": "torch.randn(B, 2, T, D)",
    "gv": "torch.randn(B, 2, T, D)",
    "long_k": "torch.randn(B, H, T + 7, D)",
    "long_v": "torch.randn(B, H, T + 7, D)",
    "q16": "torch.randn(B, H, T, D).bfloat16()",
    "k16": "torch.randn(B, H, T, D).bfloat16()",
    "v16": "torch.randn(B, H, T, D).bfloat16()",
    "pairs": "torch.randn(H, T, T)",
    "per_head": "torch.randn(H)",
    "alpha": "0.25",
    "window": "4",
    "flag": "True",
}

_FILE = """\
import math
import torch
import torch.nn.functional as F
from torch import nn

B, T, D, N, H = 3, 11, 8, 10, 6
inf = math.inf
sdpa = F.scaled_dot_product_attention
{prelude}

class Model(nn.Module):
    def forward(self, {names}):
        t, s = torch.arange(T)[:, None], torch.arange(T)
{body}

def get_inputs():
    return [{values}]
"""


def write_op(folder, body, prelude=""):
    """The last line of `body` is what forward returns. `t` and `s` count queries and keys."""
    *statements, result = textwrap.dedent(body).strip().splitlines()
    names = [name for name in ARGUMENTS if re.search(rf"(?<![.\w]){name}\b(?!=)", body)]
    file = folder / "op.py"
    file.write_text(
        _FILE.format(
            prelude=prelude,
            names=", ".join(names),
            body=textwrap.indent("\n".join([*statements, f"return {result}"]), " " * 8),
            values=", ".join(ARGUMENTS[name] for name in names),
        )
    )
    return file


def write_module(folder, init, forward, inputs, constants="T = 12"):
    file = folder / "module.py"
    file.write_text(
        f"import torch\nfrom torch import nn\n{constants}\n"
        f"class Model(nn.Module):\n    def __init__(self):\n        super().__init__(); {init}\n"
        f"    def forward(self, x):\n        {forward}\ndef get_inputs():\n    return [{inputs}]\n"
    )
    return file


def problems_of(file, **options):
    request = OpRequest(str(file), **options)
    with torch.no_grad():
        return [survey(request, shape) for shape in request.timed_shapes()]


def trace(file, **options):
    with torch.no_grad():
        return trace_of(problems_of(file, **options))


def graph_of(file, **options):
    traced = trace(file, **options)
    assert traced.graph is not None, traced.untraced
    return traced.graph


def ops_of(graph):
    """Less the inputs, the outputs and what computes nothing."""
    idle = {"size", "input", "scalar", "constant", "output", "reshape", "permute", "expand"}
    return [node["op"] for node in graph if node["op"] not in idle]


def only(graph, op):
    (node,) = [node for node in graph if node["op"] == op]
    return node


@torch.no_grad()
def assert_means_the_op(graph, file, sizes, precision=1e-9, **options):
    problem = Problem(OpRequest(str(file), **options), {n: str(v) for n, v in sizes.items()}, CPU)
    inputs = problem.draw()
    point = sizes_of(graph, [slot.shape for slot in problem.inputs])
    given = {
        node: x.double() if x.dtype in (torch.float32, torch.bfloat16) else x
        for node, x in zip(input_nodes(problem), inputs.tensors, strict=True)
    }
    results = evaluate(decode(graph, point, inputs.scalars()), given, precise=True)
    expected = run_precisely(problem, inputs) or problem.run(inputs)
    for got, wanted in zip(results, expected, strict=True):
        tolerance = precision if wanted.dtype == torch.float64 else 1e-5
        torch.testing.assert_close(
            got.to(wanted.dtype), wanted, rtol=tolerance, atol=tolerance, equal_nan=True
        )
