"""Times generated kernels through their exports, under sustained load, beside PyTorch.

Each op of benchmarks/everyday/ goes through `hawkeye optimize` with no model, and `hawkeye export`.
The export and its peers are then replayed from CUDA graphs, in turn, with the card at its power
limit. It prints the table of docs/families.md. An op is NAME, or NAME:TOKENS=1024,... for other
sizes.
"""

import argparse
import functools
import sys
from pathlib import Path
from typing import Any

import torch
from contest import ROOT, Contest, Function, Outcome
from table import add_table_flags, against_peers, figure, print_table
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

OPS = ROOT / "benchmarks/everyday"


def flex_peer(model: torch.nn.Module, queries: torch.Tensor) -> Function:
    length = queries.shape[2]
    window = getattr(model, "window", length)

    def visible(_batch: Any, _head: Any, query: Any, key: Any) -> Any:
        return query >= key if window == length else (query >= key) & (query - key < window)

    mask = create_block_mask(visible, None, None, length, length, device="cuda")
    compiled = torch.compile(flex_attention, dynamic=False)
    return lambda q, k, v: compiled(q, k, v, block_mask=mask, enable_gqa=True)


def prepare(flags: list[str], op: str, folder: Path) -> Contest:
    name, _, sizes = op.partition(":")
    contest = Contest(OPS / f"{name}.py", sizes)
    contest.search(folder, flags)
    contest.add_export(folder)
    contest.add_compiled("compile")
    if "attention" in contest.best["provenance"]:
        flex = flex_peer(contest.models[0], contest.inputs[0][0])
        contest.add("FlexAttention", [flex] * len(contest.inputs))
    return contest


def cells(outcome: Outcome) -> list[str]:
    return [outcome.best["provenance"], figure(outcome.ours), *against_peers(outcome)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to hawkeye.")
    names = sorted(op.stem for op in OPS.glob("*.py"))
    parser.add_argument("--ops", nargs="+", default=names)
    add_table_flags(parser, jobs=len(names))
    parser.add_argument("--tune-time", default="0", help="default: the knobs as generated")
    options, passed_on = parser.parse_known_args()
    flags = ["--tune-time", options.tune_time, *passed_on]
    head = ["Kernel", "Ours, us", "Peers, us", "Ratio to the fastest"]
    return print_table(options, "cuda", functools.partial(prepare, flags), head, cells)


if __name__ == "__main__":
    sys.exit(main())
