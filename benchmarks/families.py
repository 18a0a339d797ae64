"""Times generated kernels through their exports, under sustained load, beside PyTorch.

Each op of benchmarks/everyday/ goes through `hawkeye optimize` with no model, and `hawkeye export`.
The export and its peers are then replayed from CUDA graphs, in turn, with the card at its power
limit. It prints the table of docs/families.md. An op is NAME, or NAME:TOKENS=1024,... for other
sizes.
"""

import argparse
import fcntl
import json
import multiprocessing
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("HAWKEYE_BINARY", str(ROOT / "build/hawkeye"))
OPS = ROOT / "benchmarks/everyday"
ROUNDS = 3
SECONDS_A_TURN = 0.25
INPUT_SETS = 4  # Used in turn, so that a call does not find its inputs in L2.

Function = Callable[..., Any]


def hawkeye(folder: str, *arguments: str) -> Any:
    alone = {"XDG_DATA_HOME": folder, "XDG_CONFIG_HOME": folder, "HAWKEYE_MODEL": ""}
    command = [BINARY, *arguments, "--json"]
    done = subprocess.run(command, env=os.environ | alone, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr[-1500:])
    return json.loads(done.stdout)


def flex_peer(model: torch.nn.Module, queries: torch.Tensor) -> Function:
    length = queries.shape[2]
    window = getattr(model, "window", length)

    def visible(_batch: Any, _head: Any, query: Any, key: Any) -> Any:
        return query >= key if window == length else (query >= key) & (query - key < window)

    mask = create_block_mask(visible, None, None, length, length, device="cuda")
    compiled = torch.compile(flex_attention, dynamic=False)
    return lambda q, k, v: compiled(q, k, v, block_mask=mask, enable_gqa=True)


def captured(function: Function, inputs: list[list[torch.Tensor]]) -> torch.cuda.CUDAGraph:
    for arguments in inputs[:2]:
        function(*arguments)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for arguments in inputs:
            function(*arguments)
    return graph


def sustained_us(graph: torch.cuda.CUDAGraph) -> float:
    """The second half of a turn, by which the clock has settled under this load."""
    began = time.perf_counter()
    graph.replay()
    torch.cuda.synchronize()
    replays = max(1, round(SECONDS_A_TURN / 2 / (time.perf_counter() - began)))
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for event in (start, stop):
        for _ in range(replays):
            graph.replay()
        event.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) * 1e3 / (replays * INPUT_SETS)


def timed_in_turn(functions: dict[str, Function], inputs: Any) -> dict[str, float]:
    graphs = {name: captured(function, inputs) for name, function in functions.items()}
    rounds = [{name: sustained_us(graphs[name]) for name in graphs} for _ in range(ROUNDS + 1)]
    return {name: statistics.median(each[name] for each in rounds[1:]) for name in graphs}


def contenders(op: str, folder: str, flags: list[str]) -> tuple[Any, dict[str, Function], Any]:
    """The verdict, what is to be timed, and its inputs."""
    name, _, sizes = op.partition(":")
    options = ["--out", f"{folder}/run", *(["--set", sizes] if sizes else []), *flags]
    best = hawkeye(folder, "optimize", str(OPS / f"{name}.py"), *options)["best"]
    hawkeye(folder, "export", f"{folder}/run", "--out", f"{folder}/export")
    export = runpy.run_path(f"{folder}/export/model_new.py")
    module = export["op"]
    for setting in filter(None, sizes.split(",")):
        setattr(module, setting.split("=")[0], int(setting.split("=")[1]))
    with torch.device("cuda"):
        arguments: list[Any] = getattr(module, "get_init_inputs", list)()
        original, ours = (kind(*arguments).eval() for kind in (module.Model, export["ModelNew"]))
        inputs = [module.get_inputs() for _ in range(INPUT_SETS)]
    original, ours = original.to(inputs[0][0].dtype), ours.to(inputs[0][0].dtype)
    ours.load_state_dict(original.state_dict())
    compiled = torch.compile(original, dynamic=False)
    functions: dict[str, Function] = {"ours": ours, "eager": original, "compile": compiled}
    if "attention" in best["provenance"]:
        functions["FlexAttention"] = flex_peer(original, inputs[0][0])
    return best, functions, inputs


@torch.no_grad()
def measure(op: str, flags: list[str], all_ready: Any) -> str:
    os.environ["HAWKEYE_STRICT"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        try:
            best, functions, inputs = contenders(op, folder, flags)
            for name in functions.keys() - {"eager"}:
                functions[name](*inputs[0])
            torch.cuda.empty_cache()
        except Exception as error:
            traceback.print_exc()
            return f"| {op} | failed: {' '.join(str(error).split())} |"
        finally:
            all_ready.wait()
    with open(os.environ["HAWKEYE_DEVICE_LOCK"], "a") as card:
        fcntl.flock(card, fcntl.LOCK_EX)
        times = timed_in_turn(functions, inputs)
        torch.cuda.empty_cache()
    ours = times.pop("ours")
    peers = sorted(times.items(), key=lambda peer: peer[1])
    cells = [op, best["provenance"], f"{ours:,.0f}"]
    cells += [", ".join(f"{name} {us:,.0f}" for name, us in peers), f"{peers[0][1] / ours:.2f}"]
    row = f"| {' | '.join(cells)} |"
    print(row, file=sys.stderr, flush=True)
    return row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to hawkeye.")
    parser.add_argument("--ops", nargs="+", default=sorted(op.stem for op in OPS.glob("*.py")))
    parser.add_argument("--tune-time", default="0", help="default: the knobs as generated")
    options, passed_on = parser.parse_known_args()
    flags = ["--tune-time", options.tune_time, "--baseline", "none", *passed_on]

    # The ops are prepared side by side, and then timed one after the other.
    os.environ.setdefault("HAWKEYE_DEVICE_LOCK", f"{tempfile.gettempdir()}/hawkeye-families.lock")
    processes = multiprocessing.get_context("spawn")
    with processes.Manager() as manager, processes.Pool(len(options.ops)) as pool:
        all_ready = manager.Barrier(len(options.ops))
        rows = pool.starmap(measure, [(op, flags, all_ready) for op in options.ops], chunksize=1)
    print(torch.cuda.get_device_name(), end="\n\n")
    print("| Op | Kernel | Ours, us | Peers, us | Ratio to the fastest |")
    print("|---|---|---|---|---|", *rows, sep="\n")
    return any("failed" in row for row in rows)


if __name__ == "__main__":
    sys.exit(main())
