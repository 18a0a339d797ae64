"""Times the workloads beside their peers, from cold and under sustained load.

The peers are eager, torch.compile in its default and max-autotune modes, and each file in the op's
peers/ folder. Those need the `fla-core`, `fa3-fwd` and `liger-kernel` packages, and the notes name
any that was not timed. Ours is the export of what `hawkeye optimize` finds with no model.
An op is NAME, or NAME:M=16,... for other sizes.

With --backward a step is both passes, through the export under autograd, and only under sustained
load. Its peak memory is what it allocates, gradients included and inputs not.
"""

import argparse
import functools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from contest import ROOT, Contest, Outcome, load
from table import add_table_flags, against_peers, figure, least_first, print_table

OPS = ROOT / "reference_kernels"
NARROW = [
    "deltanet:B=1,T=16384,H=4",
    *(f"gemm_bf16:M={rows}" for rows in (1, 16, 128, 256, 384, 512, 1024)),
    *(f"gemm_fp8:M={rows}" for rows in (1, 64, 256, 512, 1024)),
    "gemm_nvfp4:M=16,N=8192,K=8192",
    "rmsnorm_residual:ROWS=32",
    "swiglu_bf16:TOKENS=128",
]
TRAINED = [
    "attention_causal",
    "deltanet",
    "linear_attention",
    "linear_cross_entropy",
    "rmsnorm_residual",
    "swiglu_bf16",
]
# A graph replays each contender, which is all that the modes with graphs of their own would add.
MODES = {"compile": None, "compile_max_autotune": "max-autotune-no-cudagraphs"}


def add_peer(contest: Contest, peer: str, files: dict[str, Path]) -> None:
    if peer in MODES:
        contest.add_compiled(peer, MODES[peer])
    elif peer in files:
        contest.add_file(peer, files[peer])


def prepare(options: argparse.Namespace, op: str, folder: Path) -> Contest:
    name, _, sizes = op.partition(":")
    contest = Contest(OPS / name / "op.py", sizes, options.device, options.backward)
    files = {}
    for file in sorted((OPS / name).glob("peers/*.py")):
        with contest.trying(file.stem):
            load(file)
            files[file.stem] = file
    compiles = options.no_compile is None or (
        options.no_compile and {name, op}.isdisjoint(options.no_compile)
    )
    for mode in [] if compiles else MODES:
        contest.drop(mode, "--no-compile")
    # The peers compile here, since a search would keep the device from all others meanwhile.
    with ThreadPoolExecutor() as beside:
        search = beside.submit(contest.search, folder, options.flags)
        for peer in [*(MODES if compiles else []), *files]:
            add_peer(contest, peer, files)
        search.result()
    contest.add_export(folder)
    return contest


def worst_error(outcome: Outcome) -> str:
    return f"{max(output['norm_error'] for output in outcome.best['accuracy']):.2%}"


FORWARD_HEAD = ["Kernel", "Cold, us", "Peers", "Ratio", "Sustained, us", "Peers", "Ratio", "Error"]


def forward_cells(outcome: Outcome) -> list[str]:
    peers = dict(outcome.cold)
    ours = peers.pop("ours")
    cold = [figure(ours), least_first(peers), f"{min(peers.values()) / ours:.2f}"]
    sustained = [figure(outcome.ours), *against_peers(outcome)]
    return [outcome.best["provenance"], *cold, *sustained, worst_error(outcome)]


BACKWARD_HEAD = ["Kernel", "Both passes, us", "Peers", "Ratio", "Peak, MB", "Peers", "Error"]


def backward_cells(outcome: Outcome) -> list[str]:
    megabytes = {name: size / 1e6 for name, size in outcome.peak_bytes.items()}
    memory = [figure(megabytes.pop("ours")), least_first(megabytes)]
    ours = [outcome.best["provenance"], figure(outcome.ours)]
    return [*ours, *against_peers(outcome), *memory, worst_error(outcome)]


def main() -> int:
    names = sorted(op.parent.name for op in OPS.glob("*/op.py"))
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other flags go to hawkeye.", allow_abbrev=False
    )
    parser.add_argument("--ops", nargs="+", metavar="OP")
    parser.add_argument("--backward", action="store_true", help="time a step of training")
    parser.add_argument("--arch", help="cpu times on the CPU, which needs small sizes")
    parser.add_argument("--tune-time", default="0", help="default: the shipped knobs")
    parser.add_argument(
        "--no-compile",
        nargs="*",
        metavar="OP",
        help="leave out torch.compile, for these ops or for all: on a scan it takes many minutes",
    )
    add_table_flags(parser, jobs=max(1, len(os.sched_getaffinity(0)) // 2))
    options, passed_on = parser.parse_known_args()
    options.ops = options.ops or (TRAINED if options.backward else [*names, *NARROW])
    for op in [*options.ops, *(options.no_compile or [])]:
        if op.partition(":")[0] not in names:
            parser.error(f"{op} is not a workload. Choose from {', '.join(names)}.")
    options.device = "cpu" if options.arch == "cpu" else "cuda"
    arch = ["--arch", options.arch] if options.arch else []
    options.flags = ["--tune-time", options.tune_time, *arch, *passed_on]
    table = (BACKWARD_HEAD, backward_cells) if options.backward else (FORWARD_HEAD, forward_cells)
    return print_table(options, options.device, functools.partial(prepare, options), *table)


if __name__ == "__main__":
    sys.exit(main())
