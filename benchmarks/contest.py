"""An op's exported kernel and its peers, on the same inputs."""

import contextlib
import functools
import importlib.util
import json
import math
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from sustained import (
    Run,
    Times,
    captured,
    cold_seconds,
    peak_bytes,
    seconds_in_turns,
    waits_for_the_gpu,
)
from torch.utils._pytree import tree_leaves

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("HAWKEYE_BINARY", str(ROOT / "build/hawkeye"))
FEWEST_COPIES, MOST_COPIES = 4, 32
# In norm, from eager's results. No rounding goes so far, so that contender computes something else.
FARTHEST = 0.05
# A peer this far behind the fastest from cold is not timed again.
HOPELESS = 2

Function = Callable[..., Any]
Measured = TypeVar("Measured")


def hawkeye(folder: Path, *arguments: object) -> Any:
    alone = {"XDG_DATA_HOME": str(folder), "XDG_CONFIG_HOME": str(folder), "HAWKEYE_MODEL": ""}
    command = [BINARY, *map(str, arguments), "--json"]
    done = subprocess.run(command, env=os.environ | alone, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr[-1500:])
    return json.loads(done.stdout)


def search(file: Path, sizes: str, folder: Path, flags: list[str]) -> Any:
    """The best verdict. Leaves an export in the folder, unless one from that request is there."""
    request = [str(file), *(["--set", sizes] if sizes else []), "--baseline", "none", *flags]
    record = folder / "search.json"
    if not record.exists() or json.loads(record.read_text())["request"] != request:
        record.unlink(missing_ok=True)
        for stale in ("run", "export", "hawkeye"):
            shutil.rmtree(folder / stale, ignore_errors=True)
        run = hawkeye(folder, "optimize", *request, "--no-export-time", "--out", folder / "run")
        hawkeye(folder, "export", folder / "run", "--out", folder / "export")
        record.write_text(json.dumps({"request": request, "best": run["best"]}))
    return json.loads(record.read_text())["best"]


def load(file: Path) -> Any:
    spec = importlib.util.spec_from_file_location(f"benchmarked_{file.stem}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def distance(results: list[torch.Tensor], expected: list[torch.Tensor]) -> float:
    pairs = zip(results, expected, strict=True)
    each = [(got.float() - want.float()).norm() / want.float().norm() for got, want in pairs]
    return torch.stack(each).max().item()


@dataclass
class Outcome:
    best: Any  # The kernel's verdict.
    ours: float  # In microseconds.
    peers: Times
    cold: Times  # Of "ours" too. Only without a backward pass.
    peak_bytes: dict[str, int]  # Of "ours" too. Only with a backward pass.
    notes: dict[str, str]  # On each contender that is absent, or was not replayed from a graph.


class Contest:
    """What `hawkeye optimize` finds with no model and an empty pool, exported, and its peers.

    Each has several copies of the weights and inputs, and uses them in turn, so none stays in L2.
    """

    def __init__(self, file: Path, sizes: str, device: str = "cuda", backward: bool = False):
        self._file, self._sizes, self._device, self._backward = file, sizes, device, backward
        self._op = load(file)
        for setting in filter(None, sizes.split(",")):
            setattr(self._op, setting.split("=")[0], int(setting.split("=")[1]))
        if device == "cuda":
            torch.cuda.set_stream(torch.cuda.Stream())
        self.inputs = [self._draw()]
        self.models = [self._build(self._op.Model)]
        for _ in range(self._copies() - 1):
            self.inputs.append(self._draw())
            self.models.append(self._build(self._op.Model))
        self.best: Any = None
        self.notes: dict[str, str] = {}
        self._functions: dict[str, Sequence[Function]] = {"eager": self.models}
        self._upstream: dict[int, list[torch.Tensor]] = {}

    def _copies(self) -> int:
        if self._device == "cpu":
            return FEWEST_COPIES
        size = sum(each.nbytes for each in [*self.inputs[0], *self.models[0].parameters()])
        wanted = math.ceil(4 * torch.cuda.get_device_properties().L2_cache_size / size)
        return int(min(max(wanted, FEWEST_COPIES), MOST_COPIES))

    def _draw(self) -> Any:
        with torch.device(self._device):
            inputs = self._op.get_inputs()
        return [x.requires_grad_(self._backward and x.is_floating_point()) for x in inputs]

    def _build(self, kind: Any) -> Any:
        with torch.device(self._device):
            model = kind(*getattr(self._op, "get_init_inputs", list)()).eval()
        return model.to(self.inputs[0][0].dtype) if list(model.parameters()) else model

    def _twins(self, kind: Any) -> list[Any]:
        twins = [self._build(kind) for _ in self.models]
        for twin, model in zip(twins, self.models, strict=True):
            twin.load_state_dict(model.state_dict())
        return twins

    def _step(self, function: Any, copy: int) -> list[torch.Tensor]:
        """The outputs, and then any gradients. A loss gets an upstream of 1, as in training."""
        with torch.set_grad_enabled(self._backward):
            outputs: list[torch.Tensor] = tree_leaves(function(*self.inputs[copy]))
        if not self._backward:
            return outputs
        if copy not in self._upstream:
            self._upstream[copy] = [
                y.new_empty(y.shape).normal_() if y.ndim else y.new_ones(()) for y in outputs
            ]
        leaves = [x for x in [*self.inputs[copy], *function.parameters()] if x.requires_grad]
        gradients = torch.autograd.grad(outputs, leaves, self._upstream[copy])
        return [*(y.detach() for y in outputs), *gradients]

    def _all_steps(self, functions: Sequence[Function]) -> None:
        for copy, function in enumerate(functions):
            self._step(function, copy)

    def search(self, folder: Path, flags: list[str]) -> None:
        both = ["--backward"] if self._backward else []
        self.best = search(self._file, self._sizes, folder, [*flags, *both])

    def add_export(self, folder: Path) -> None:
        self.add_file("ours", folder / "export/model_new.py")

    @contextlib.contextmanager
    def trying(self, name: str) -> Iterator[None]:
        """A peer that fails is dropped, with a note."""
        try:
            yield
        except Exception as error:
            if name == "ours":
                raise
            self.drop(name, f"{type(error).__name__}: {error}".splitlines()[0][:160])
        if self._device == "cuda":
            torch.cuda.empty_cache()

    def drop(self, name: str, reason: str) -> None:
        self._functions.pop(name, None)
        self.notes[name] = f"not timed ({reason})"

    def add(self, name: str, functions: Sequence[Function]) -> None:
        """One for each copy. Whatever they compile is compiled now."""
        with self.trying(name):
            self._all_steps(functions)
            self._functions[name] = functions

    def add_file(self, name: str, file: Path) -> None:
        with self.trying(name):
            self.add(name, self._twins(load(file).ModelNew))

    def add_compiled(self, name: str, mode: str | None = None) -> None:
        self.add(name, [torch.compile(model, dynamic=False, mode=mode) for model in self.models])

    def _each(self, measure: Callable[[str, Sequence[Function]], Measured]) -> dict[str, Measured]:
        found = {}
        for name, functions in list(self._functions.items()):
            with self.trying(name):
                found[name] = measure(name, functions)
        return found

    def _drop_the_wrong(self) -> None:
        """No verdict has seen these results: neither the peers', nor ours through autograd."""
        expected = self._step(self.models[0], 0)

        def check(_name: str, functions: Sequence[Function]) -> None:
            if not (error := distance(self._step(functions[0], 0), expected)) <= FARTHEST:
                raise ValueError(f"it differs from eager by {error:.0%}")

        self._each(check)

    def _peak_bytes(self, _name: str, functions: Sequence[Function]) -> int:
        return peak_bytes(functools.partial(self._step, functions[0], 0), self._device)

    def _replay(self, name: str, functions: Sequence[Function]) -> Run:
        run = functools.partial(self._all_steps, functions)
        run()
        if self._device == "cpu":
            return run
        if waits_for_the_gpu(run):
            self.notes[name] = "called from Python, since it waits for the GPU"
            return run
        return captured(run)

    def _time_from_cold(self) -> Times:
        runs = self._each(lambda name, functions: self._replay(name, functions[:1]))
        times = {name: 1e6 * each for name, each in cold_seconds(runs, self._device).items()}
        fastest = min(time for name, time in times.items() if name != "ours")
        for name, time in times.items():
            if name != "ours" and time > HOPELESS * fastest:
                self._functions.pop(name)
        return times

    def hold(self) -> Outcome:
        """With the device to itself."""
        self._drop_the_wrong()
        peaks = self._each(self._peak_bytes) if self._backward else {}
        cold = {} if self._backward else self._time_from_cold()
        seconds = seconds_in_turns(self._each(self._replay), self._device)
        times = {name: 1e6 * each / len(self.inputs) for name, each in seconds.items()}
        return Outcome(self.best, times.pop("ours"), times, cold, peaks, self.notes)
