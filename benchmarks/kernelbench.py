"""Counts the KernelBench ops that get a generated kernel, and times a sample of them.

    python benchmarks/kernelbench.py KernelBench/level1 KernelBench/level2 [--time]

Counting needs no GPU. The sample is every STEP-th op that gets a kernel, in the folders' own order.
An op whose tensors pass 1 GiB has its batch halved until they do not.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("HAWKEYE_BINARY", str(ROOT / "build/hawkeye"))
STEP = 4
MOST_BYTES = 1 << 30


def hawkeye(*arguments: str) -> Any:
    command = [BINARY, *arguments, "--arch", "sm_90", "--json"]
    return json.loads(subprocess.run(command, capture_output=True, text=True).stdout)


def describe(ops: list[str]) -> dict[str, Any]:
    """One `hawkeye judge` serves all, so PyTorch starts once."""
    lines = "".join(json.dumps({"id": op, "op": op}) + "\n" for op in ops)
    command = [BINARY, "judge", "--arch", "sm_90", "--compile-only"]
    output = subprocess.run(command, input=lines, capture_output=True, text=True, check=True).stdout
    return {answer["id"]: answer for answer in map(json.loads, output.splitlines()[1:])}


def cause(answer: dict[str, Any]) -> str:
    if "error" in answer:
        return "it does not load"
    reason, _, node = answer["generated"]["obstacle"].partition(", at %")
    operator = re.search(r"aten\.(conv|\w*pool|\w+)", node)
    return f"{reason}: {re.sub(r'.*pool', 'pool', operator[1])}" if operator else reason[:100]


def timed(op: str, description: dict[str, Any]) -> str:
    flags = []
    if (size := description["shapes"][0]["bytes"]) > MOST_BYTES:
        name = next(name for name in ("batch_size", "M") if name in description["constants"])
        batch = int(description["constants"][name])
        while size > MOST_BYTES and batch > 1:
            size, batch = size / 2, batch // 2
        flags = [f"--set={name}={batch}"]
    with tempfile.NamedTemporaryFile("w", suffix=".cu") as kernel:
        print(hawkeye("inspect", op, *flags)["generated"]["source"], file=kernel, flush=True)
        verdict = hawkeye("eval", op, kernel.name, *flags)
    cells = [f"{Path(op).parent.name}/{Path(op).stem}", "".join(flags).removeprefix("--set=")]
    if verdict.get("status") != "correct":
        return f"| {' | '.join(cells)} | failed: {verdict.get('reason', verdict)} |"
    times = verdict["baseline_us"]
    cells += [f"{times[peer] / verdict['time_us']:.2f}" for peer in ("eager", "compile")]
    return f"| {' | '.join(cells)} | {verdict['device']} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--time", action="store_true", help="needs a Hopper GPU")
    options = parser.parse_args()
    served: dict[str, Any] = {}
    for folder in options.folders:
        files = sorted(folder.resolve().glob("*.py"), key=lambda file: int(file.name.split("_")[0]))
        answers = describe([str(file) for file in files])
        own = [op for op in map(str, files) if answers[op].get("generated", {}).get("source")]
        served |= {op: answers[op]["op"] for op in own}
        print(f"{folder.name}: {len(own)} of {len(files)} get a kernel")
        causes = Counter(cause(answer) for op, answer in answers.items() if op not in own)
        print(*(f"  {count:3} {why}" for why, count in causes.most_common()), sep="\n")
    sample = list(served)[::STEP]
    print("sample:", *(Path(op).stem for op in sample), flush=True)
    if options.time:
        print("| Op | Set | Over eager | Over compile | Card |\n|---|---|---|---|---|")
        with ThreadPoolExecutor(len(sample)) as pool:
            for row in pool.map(lambda op: timed(op, served[op]), sample):
                print(row, flush=True)


if __name__ == "__main__":
    main()
