"""Prepares the contests of many ops side by side, holds them one by one, and prints each row."""

import argparse
import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection
from pathlib import Path

import torch
from contest import Contest, Outcome
from sustained import device_to_itself, share_the_device_lock

Prepare = Callable[[str, Path], Contest]  # From an op, and its folder.
Cells = Callable[[Outcome], list[str]]

READY, FAILED = "ready", "failed: "


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def least_first(values: Mapping[str, float]) -> str:
    ordered = sorted(values.items(), key=lambda each: each[1])
    return ", ".join(f"{name} {figure(value)}" for name, value in ordered)


def against_peers(outcome: Outcome) -> list[str]:
    return [least_first(outcome.peers), f"{min(outcome.peers.values()) / outcome.ours:.2f}"]


def add_table_flags(parser: argparse.ArgumentParser, jobs: int) -> None:
    parser.add_argument("--jobs", type=int, default=jobs, help="ops that are prepared at once")
    parser.add_argument(
        "--prepare-time",
        type=float,
        default=3600,
        metavar="SECONDS",
        help="after this, ops that are not ready are given up, and the others are timed",
    )
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="DIR",
        help="keep the runs and exports here, and use those that an earlier call left",
    )


def _row(cells: list[str]) -> str:
    return " | ".join(" ".join(cell.replace("|", "/").split()) for cell in cells)


def _contend(op: str, folder: Path, prepare: Prepare, cells: Cells, parent: Connection) -> None:
    os.setsid()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a peer prints stays out of the table.
    os.environ["HAWKEYE_STRICT"] = "1"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        contest = prepare(op, folder)
        print(f"{op} is ready", flush=True)
        parent.send(READY)
        parent.recv()
        with device_to_itself():
            outcome = contest.hold()
        notes = "; ".join(f"{name}: {note}" for name, note in sorted(outcome.notes.items()))
        parent.send(_row([*cells(outcome), notes]))
    except Exception as error:
        traceback.print_exc()
        parent.send(_row([f"{FAILED}{error}"]))


class _Contender:
    """One op's process, with a group of its own for the compilers that it starts."""

    def __init__(self, op: str, folder: Path, prepare: Prepare, cells: Cells) -> None:
        processes = multiprocessing.get_context("spawn")
        self.op = op
        self._pipe, theirs = processes.Pipe()
        self._process = processes.Process(
            target=_contend, args=(op, folder, prepare, cells, theirs)
        )
        self._process.start()
        theirs.close()
        self._ended = False

    def reply(self, seconds: float | None = None) -> str:
        if not self._pipe.poll(seconds):
            return f"{FAILED}not ready within --prepare-time"
        try:
            return str(self._pipe.recv())
        except (EOFError, ConnectionError):
            return f"{FAILED}its process died"

    def timed(self) -> str:
        with contextlib.suppress(BrokenPipeError):
            self._pipe.send(None)
        return self.reply()

    def end(self) -> None:
        if not self._ended:
            assert self._process.pid
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()
        self._ended = True


def _rows(batch: list[_Contender], seconds: float) -> Iterator[tuple[str, str]]:
    """Nothing compiles, starts or ends while an op is timed."""
    deadline = time.monotonic() + seconds
    try:
        ready = []
        for each in batch:
            if (reply := each.reply(max(0, deadline - time.monotonic()))) == READY:
                ready.append(each)
            else:
                each.end()
                yield each.op, reply
        for each in ready:
            yield each.op, each.timed()
            each.end()
    finally:
        for each in batch:
            each.end()


def print_table(
    options: argparse.Namespace, device: str, prepare: Prepare, head: list[str], cells: Cells
) -> int:
    """For `options.ops`. The status is 1 if a row failed."""
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU. Run this on a machine that has one.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    share_the_device_lock()
    print(torch.cuda.get_device_name() if device == "cuda" else "CPU", end="\n\n")
    head = ["Op", *head, "Notes"]
    print(f"| {_row(head)} |", "|---" * len(head) + "|", sep="\n", flush=True)
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(options.keep or scratch).resolve()
        for first in range(0, len(options.ops), options.jobs):
            ops = options.ops[first : first + options.jobs]
            batch = [_Contender(op, root / op.replace(":", "-"), prepare, cells) for op in ops]
            for op, row in _rows(batch, options.prepare_time):
                print(f"| {op} | {row} |", flush=True)
                failed |= row.startswith(FAILED)
    return failed
