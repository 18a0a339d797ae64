"""Times the reference kernels beside their peers, and prints the table of docs/kernels.md.

The peers are eager, torch.compile in its default and max-autotune modes, and each file in the op's
peers/ folder. Those of the linear-attention ops need the `fla-core` package. Modes that cannot be
the fastest peer are left out, unless --all-peers is given.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("HAWKEYE_BINARY", str(ROOT / "build/hawkeye"))
OPS = ROOT / "reference_kernels"
# Compiled, these take minutes to build and are several times slower than FLA.
SERVED_BY_FLA = {"deltanet", "forgetting_attention", "linear_attention", "rebased_attention"}
# One is a single cuDNN call, and the other takes twice as long as _scaled_mm.
NOT_WORTH_AUTOTUNING = {"attention_causal", "gemm_fp8"}


def compile_flags(name: str) -> list[str]:
    if name in SERVED_BY_FLA:
        return ["--baseline", "eager"]
    return [] if name in NOT_WORTH_AUTOTUNING else ["--max-autotune"]


def measure(name: str, options: argparse.Namespace, passed_on: list[str]) -> dict[str, Any]:
    """The verdict on what `hawkeye optimize` finds with no model and an empty pool."""
    with tempfile.TemporaryDirectory() as folder:
        command = [BINARY, "optimize", str(OPS / name / "op.py"), "--out", f"{folder}/run"]
        command += ["--json", "--tune-time", str(options.tune_time), *passed_on]
        command += ["--max-autotune"] if options.all_peers else compile_flags(name)
        for peer in sorted((OPS / name).glob("peers/*.py")):
            command += ["--against", str(peer)]
        alone = {"XDG_DATA_HOME": folder, "XDG_CONFIG_HOME": folder, "HAWKEYE_MODEL": ""}
        done = subprocess.run(command, env=os.environ | alone, capture_output=True, text=True)
    verdict: dict[str, Any] = json.loads(done.stdout or "{}").get("best") or {
        "failure": done.stderr[-1500:]
    }
    print(row(name, verdict), file=sys.stderr, flush=True)
    if options.out:
        (options.out / f"{name}.json").write_text(json.dumps(verdict | {"log": done.stderr}))
    return verdict


def row(name: str, verdict: dict[str, Any]) -> str:
    if "failure" in verdict:
        return f"| {name} | failed: {' '.join(verdict['failure'].split())} |"
    peers = sorted(verdict["baseline_us"].items(), key=lambda peer: peer[1])
    interval = verdict["speedup_interval"]
    cells = [
        name,
        f"{verdict['time_us']:,.0f}",
        ", ".join(f"{peer} {time:,.0f}" for peer, time in peers),
        f"{verdict['speedup']:.2f} ({interval['low']:.2f} to {interval['high']:.2f})",
        f"{max(output['norm_error'] for output in verdict['accuracy']):.2%}",
        f"{verdict['roofline']['share']:.0%} of {verdict['roofline']['bound']}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> int:
    names = sorted(op.parent.name for op in OPS.glob("*/op.py"))
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to hawkeye.")
    parser.add_argument("--ops", nargs="+", choices=names, default=names, metavar="OP")
    parser.add_argument("--jobs", type=int, default=1, help="ops in flight; they time in turn")
    parser.add_argument("--tune-time", type=float, default=0, help="default: the shipped knobs")
    parser.add_argument("--all-peers", action="store_true", help="every torch.compile mode")
    parser.add_argument("--out", type=Path, help="an existing folder for each op's verdict")
    options, passed_on = parser.parse_known_args()

    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = list(pool.map(lambda name: measure(name, options, passed_on), options.ops))
    print(", ".join({verdict["device"] for verdict in verdicts if "device" in verdict}), end="\n\n")
    print("| Op | Ours, us | Peers, us | Ratio to the fastest (95%) | Error | Share of the floor |")
    print("|---|---|---|---|---|---|")
    print(*map(row, options.ops, verdicts), sep="\n")
    return any("failure" in verdict for verdict in verdicts)


if __name__ == "__main__":
    sys.exit(main())
