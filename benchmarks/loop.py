"""Measures the loop with a scripted model on loopback. docs/agent.md has the figures.

latency: from a reply that writes and evaluates a small kernel to the next request, by stage.
endurance: the driver's own time and memory over 1,000 turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from affine import attempt, events  # noqa: E402
from model_server import ModelServer, call  # noqa: E402

BINARY = os.environ.get("HAWKEYE_BINARY", str(ROOT / "build/hawkeye"))


def fresh_kernel(arch: str) -> str:
    """The example kernel, made unique so that no compile is cached."""
    source = (ROOT / "examples/gelu_bias").with_suffix(".cpp" if arch == "cpu" else ".cu")
    return f"// {uuid.uuid4()}\n{source.read_text()}"


def run_script(
    options: argparse.Namespace, reply: Callable[[int], Any], turns: int
) -> tuple[list[float], list[float], list[dict[str, Any]]]:
    """Each turn's seconds from reply to request, the driver's MB after it, and the candidates."""
    gaps: list[float] = []
    megabytes: list[float] = []
    replied = 0.0

    def step(request: Any) -> Any:
        nonlocal replied
        if request.number > 0:
            gaps.append(request.arrived - replied)
            status = Path(f"/proc/{driver.pid}/status").read_text()
            megabytes.append(int(status.split("VmHWM:")[1].split()[0]) / 1000)
        answer = reply(request.number) if request.number < turns else call("finish")
        replied = time.monotonic()
        return answer

    with tempfile.TemporaryDirectory() as folder, ModelServer(step, keep=False) as server:
        run = Path(folder, "run")
        command = [BINARY, "optimize", str(ROOT / "examples/gelu_bias.py"), *server.flags()]
        command += ["--arch", options.arch, "--baseline", options.baseline, "--out", str(run)]
        command += ["--no-library", "--tune-time", "0", "--turns", str(turns + 1), "--json"]
        environment = os.environ | {"XDG_DATA_HOME": folder}
        driver = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)
        output = driver.communicate()[0]
        if driver.returncode != 0:
            sys.exit(f"hawkeye failed: {json.loads(output)}")
        return gaps, megabytes, events(run, "candidate")


def latency(options: argparse.Namespace) -> None:
    turns = options.turns or 5
    gaps, _, candidates = run_script(options, lambda _: attempt(fresh_kernel(options.arch)), turns)
    verdicts = [candidate["verdict"] for candidate in candidates]
    if any(verdict["status"] != "correct" for verdict in verdicts):
        sys.exit("a candidate was not correct, so its turn proves nothing")
    rows = {
        stage: [verdict["stage_seconds"].get(stage, 0) for verdict in verdicts]
        for stage in verdicts[-1]["stage_seconds"]
    }
    counters = len(verdicts[-1]["counters"])
    print(f"{verdicts[-1]['device']}, baseline {options.baseline}, {counters} counters")
    print(f"{'seconds':20} median  each turn")
    for name, seconds in (rows | {"reply to request": gaps}).items():
        print(f"{name:20} {statistics.median(seconds):6.2f} ", *(f"{s:.2f}" for s in seconds))


def endurance(options: argparse.Namespace) -> None:
    turns = options.turns or 1000
    source = fresh_kernel(options.arch)
    cycle = [
        lambda turn: attempt(f"// {turn}\n{source}"),
        lambda turn: call("read_cell", strategy="vectorized_memory"),
        lambda turn: call("edit_kernel", old="float gelu(", new=f"float /* {turn} */ gelu("),
        lambda turn: call("read_kernel", name="best"),
    ]
    if options.arch != "cpu":
        sys.exit("endurance measures the driver, so run it with --arch cpu")
    gaps, megabytes, candidates = run_script(options, lambda n: cycle[n % 4](n), turns)
    for candidate in candidates:
        gaps[candidate["turn"] - 1] -= candidate["evaluation_seconds"]
    print(f"{len(candidates)} evaluations, whose time is left out")
    print("turns       median ms  mean ms  peak MB")
    tenth = max(turns // 10, 1)
    for first in range(0, turns, tenth):
        part = [1000 * gap for gap in gaps[first : first + tenth]]
        last = first + len(part)
        figures = statistics.median(part), statistics.mean(part), megabytes[last - 1]
        print(f"{first + 1:4}-{last:<4}", *(f"{figure:9.1f}" for figure in figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["latency", "endurance"], nargs="?", default="latency")
    parser.add_argument("--arch", default="cpu")
    parser.add_argument("--baseline", default="eager")
    parser.add_argument("--turns", type=int)
    options = parser.parse_args()
    (latency if options.measure == "latency" else endurance)(options)


if __name__ == "__main__":
    main()
