"""Measures the loop with a scripted model on loopback. docs/agent.md has the figures.

latency: from a reply that writes and evaluates a small kernel to the next request, by stage.
endurance: the driver's own time and memory over 1,000 turns.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from affine import attempt, events  # noqa: E402
from model_server import ModelServer, call  # noqa: E402

BINARY = os.environ.get("HAWKEYE_BINARY", str(ROOT / "build/hawkeye"))


@dataclass
class Turn:
    seconds: float  # From the reply to the next request.
    cpu_seconds: float  # The driver's, since it started.
    peak_megabytes: float


def measure_turn(driver: int, seconds: float) -> Turn:
    ticks = Path(f"/proc/{driver}/stat").read_text().rpartition(")")[2].split()[11:13]
    kilobytes = Path(f"/proc/{driver}/status").read_text().split("VmHWM:")[1].split()[0]
    return Turn(seconds, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(kilobytes) / 1000)


def fresh_kernel(arch: str) -> str:
    """The example kernel, made unique so that no compile is cached."""
    source = (ROOT / "examples/gelu_bias").with_suffix(".cpp" if arch == "cpu" else ".cu")
    return f"// {uuid.uuid4()}\n{source.read_text()}"


def run_script(
    flags: list[str], reply: Callable[[int], Any], count: int
) -> tuple[list[Turn], list[dict[str, Any]]]:
    """Returns each turn's figures, and the run's candidates."""
    turns: list[Turn] = []
    replied = 0.0

    def step(request: Any) -> Any:
        nonlocal replied
        if request.number > 0:
            turns.append(measure_turn(driver.pid, request.arrived - replied))
        answer = reply(request.number) if request.number < count else call("finish")
        replied = time.monotonic()
        return answer

    with tempfile.TemporaryDirectory() as folder, ModelServer(step, keep=False) as server:
        run = Path(folder, "run")
        command = [BINARY, "optimize", str(ROOT / "examples/gelu_bias.py"), *server.flags(), *flags]
        command += [
            "--no-library",
            "--tune-time",
            "0",
            "--turns",
            str(count + 1),
            "--out",
            str(run),
        ]
        environment = os.environ | {"XDG_DATA_HOME": folder}
        driver = subprocess.Popen(command, env=environment, stdout=sys.stderr)
        if driver.wait() != 0:
            sys.exit("hawkeye failed")
        candidates = events(run, "candidate")
    if any(candidate["verdict"]["status"] != "correct" for candidate in candidates):
        sys.exit("a candidate was not correct, so its turn proves nothing")
    return turns, candidates


def latency(arch: str, flags: list[str], count: int) -> None:
    turns, candidates = run_script(flags, lambda _: attempt(fresh_kernel(arch)), count)
    verdicts = [candidate["verdict"] for candidate in candidates]
    stages = {stage for verdict in verdicts for stage in verdict["stage_seconds"]}
    rows = {name: [v["stage_seconds"].get(name, 0) for v in verdicts] for name in sorted(stages)}
    rows["reply to request"] = [turn.seconds for turn in turns]
    print(f"{verdicts[-1]['device']}, {len(verdicts[-1]['counters'])} counters, {' '.join(flags)}")
    print(f"{'seconds':20} median  each turn")
    for name, seconds in rows.items():
        print(f"{name:20} {statistics.median(seconds):6.2f} ", *(f"{s:.2f}" for s in seconds))


def endurance(arch: str, flags: list[str], count: int) -> None:
    def reply(turn: int) -> Any:
        if turn % 10 == 0:
            return attempt(fresh_kernel(arch))
        return [
            call("read_cell", strategy="vectorized_memory"),
            call("edit_kernel", old="int hawkeye_run(", new=f"// {turn}\nint hawkeye_run("),
            call("read_kernel", name="best"),
        ][turn % 3]

    turns, candidates = run_script([*flags, "--set", "ROWS=8"], reply, count)
    candidates = candidates[: (count + 9) // 10]  # One more is evaluated after the last turn.
    for candidate in candidates:
        turns[candidate["turn"] - 1].seconds -= candidate["evaluation_seconds"]
    print(f"{len(candidates)} evaluations, whose time in the worker is left out")
    print("turns     median ms   mean ms    CPU ms   peak MB")
    size = max(count // 5, 2)
    for first in range(0, count - 1, size):
        part = turns[first : first + size]
        wall = [1000 * turn.seconds for turn in part]
        cpu = 1000 * (part[-1].cpu_seconds - part[0].cpu_seconds) / (len(part) - 1)
        figures = statistics.median(wall), statistics.mean(wall), cpu, part[-1].peak_megabytes
        print(f"{first + 1:4}-{first + len(part):<4}", *(f"{figure:9.1f}" for figure in figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["latency", "endurance"], nargs="?", default="latency")
    parser.add_argument("--arch", default="cpu")
    parser.add_argument("--baseline", default="eager")
    parser.add_argument("--turns", type=int)
    options = parser.parse_args()
    flags = ["--arch", options.arch, "--baseline", options.baseline]
    if options.measure == "latency":
        latency(options.arch, flags, options.turns or 5)
    else:
        endurance(options.arch, flags, options.turns or 1000)


if __name__ == "__main__":
    main()
