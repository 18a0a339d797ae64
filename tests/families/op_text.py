"""Op files from a few lines each, and the kernels that hawkeye generates for them."""

import json
import subprocess
import textwrap
from dataclasses import dataclass, field

HEAD = """\
import torch
from torch import nn
from torch.nn import functional as F

bf16, f16, fp8 = torch.bfloat16, torch.float16, torch.float8_e4m3fn


def draw(*shape, dtype=torch.float32, scale=1.0):
    return (torch.randn(shape) * scale).to(dtype)


def rotate_half(x):
    half = x.shape[-1] // 2
    return torch.cat((-x[..., half:], x[..., :half]), dim=-1)

"""


@dataclass
class Op:
    """`inputs` maps forward's arguments to expressions. `launches` is what must be generated."""

    inputs: dict[str, str]
    forward: str
    launches: str | None = None
    constants: str = ""
    ranges: list[str] = field(default_factory=list)

    def body(self):
        return textwrap.dedent(self.forward).strip()

    def text(self):
        body = textwrap.indent(self.body(), " " * 8)
        return (
            f"{HEAD}{self.constants}\n\n"
            f"class Model(nn.Module):\n    def forward(self, {', '.join(self.inputs)}):\n{body}\n\n"
            f"def get_inputs():\n    return [{', '.join(self.inputs.values())}]\n"
        )


def ask_judge(hawkeye, requests, *flags):
    """The answers by id. One process serves all, so PyTorch starts once."""
    judge = hawkeye.start("judge", "--baseline", "none", *flags, stdin=subprocess.PIPE)
    output, errors = judge.communicate("".join(json.dumps(each) + "\n" for each in requests))
    assert judge.returncode == 0, errors
    return {answer["id"]: answer for answer in map(json.loads, output.splitlines()[1:])}


def in_parts(groups, size=4):
    """Tests of a few ops each, so that workers can share a group."""
    return {
        f"{group} {first // size}": {name: ops[name] for name in sorted(ops)[first : first + size]}
        for group, ops in groups.items()
        for first in range(0, len(ops), size)
    }


def range_flags(op):
    return [f"--range={each}" for each in op.ranges]


def generate(hawkeye, ops, arch, *terms):
    """For each op, its `generated`. It needs no such chip."""
    files = {name: str(hawkeye.write(f"{name}.py", op.text())) for name, op in ops.items()}
    requests = [{"id": name, "op": files[name]} for name, op in ops.items() if not op.ranges]
    answers = ask_judge(hawkeye, requests, "--arch", arch, "--compile-only", *terms)
    for name in ops.keys() - answers.keys():
        flags = ["--arch", arch, "--json", *terms, *range_flags(ops[name])]
        answers[name] = hawkeye("inspect", files[name], *flags).json
    errors = {name: answer["error"] for name, answer in answers.items() if "error" in answer}
    assert not errors, errors
    return {name: answer["generated"] for name, answer in answers.items()}


def shortcomings(hawkeye, ops, arch, *terms):
    """By op, what keeps its generated kernel from being right in the expected launches."""
    amiss, sources = {}, {}
    of_graph = [term for term in terms if term != "--emulate"]
    for name, generated in generate(hawkeye, ops, arch, *of_graph).items():
        if generated["obstacle"] or ops[name].launches not in (None, generated["families"]):
            amiss[name] = generated["obstacle"] or f"it launches {generated['families']}"
        else:
            sources[name] = generated["source"]
    requests = [
        {"id": name, "op": f"{name}.py", "source": source}
        for name, source in sources.items()
        if not ops[name].ranges
    ]
    answers = ask_judge(hawkeye, requests, "--arch", arch, "--open-ops=16", *terms)
    verdicts = {name: answer.get("verdict", answer) for name, answer in answers.items()}
    for name in sources.keys() - verdicts.keys():
        kernel = hawkeye.write(name + (".cpp" if arch == "cpu" else ".cu"), sources[name])
        flags = ["--arch", arch, "--baseline", "none", "--json", *range_flags(ops[name])]
        verdicts[name] = hawkeye("eval", f"{name}.py", kernel, *flags, *terms).json
    passed = "emulated" if "--emulate" in terms else "correct"
    failed = {name: each for name, each in verdicts.items() if each.get("status") != passed}
    return amiss | {name: each.get("reason", each) for name, each in failed.items()}
