"""Decides which regions run a kernel of ours, and enters each decision in the ledger."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .ledger import Entry, entries, leave, warn_once
from .regions.op_file import OpFile, module_path
from .runtime.kernel import Kernel
from .runtime.library import file_hash
from .runtime.training import NOT_DETERMINISTIC, Trainer, may_repeat_badly
from .sources import Offer, shipped_offer, try_kernels

# A region is tried if its copies hold this share of all the regions' estimated time.
_LEAST_SHARE = 0.01
_FLOPS_PER_BYTE = {"cpu": 8, "cuda": 250}
_BYTES_PER_LAUNCH = {"cpu": 1e5, "cuda": 1e7}
# What an operator's call and its results' allocation add on the host, where nothing hides them.
_CALL_US = {"cpu": 4, "cuda": 0}
_TRAINING_STEP_US = 250  # The same for both passes, which go through Python.
_BOTH_PASSES = 3  # Their work, over that of the forward pass.


@dataclass(frozen=True)
class Settings:
    max_autotune: bool
    min_gain: float
    replays_graphs: bool


@dataclass
class Choice:
    entry: Entry
    tops: dict[str, int]  # How far each size is verified.
    trainer: Trainer | None = None

    def holds(self, op: OpFile) -> bool:
        return all(op.sizes[name] <= top for name, top in self.tops.items())


_chosen: dict[tuple[Any, ...], Choice] = {}


def _estimate(op: OpFile) -> float:
    work, device = op.work(op.sizes), op.region.device.type
    forward = max(work.bytes, work.flops / _FLOPS_PER_BYTE[device]) + _BYTES_PER_LAUNCH[device]
    return forward * (_BOTH_PASSES if op.backward else 1)


def _key(op: OpFile, settings: Settings) -> tuple[Any, ...]:
    sizes = *op.rounded(op.sizes).values(), *op.limits.values()
    key = op.name, str(op.region.device), *sizes, settings, torch.get_float32_matmul_precision()
    return (*key, torch.are_deterministic_algorithms_enabled()) if op.backward else key


def _worth_trying(ops: list[OpFile], settings: Settings) -> dict[tuple[Any, ...], list[OpFile]]:
    """Equal regions together, the costliest first."""
    alike = defaultdict(list)
    for op in ops:
        alike[_key(op, settings)].append(op)
    costs = {key: _estimate(group[0]) * len(group) for key, group in alike.items()}
    kept = {}
    for key, group in sorted(alike.items(), key=lambda item: -costs[item[0]]):
        if costs[key] >= _LEAST_SHARE * sum(costs.values()):
            kept[key] = group
        else:
            reason = f"it is under {_LEAST_SHARE:.0%} of the regions' work"
            leave(group[0].name, module_path(group[0].region), reason, len(group))
    return kept


def _eagerly(source: str, updated: list[int]) -> Callable[..., None]:
    @functools.cache
    def model() -> Any:
        exec(source, names := dict[str, Any]())
        return names["Model"]()

    def run(inputs: list[torch.Tensor], written: list[torch.Tensor], scalars: object) -> None:
        arguments = list(inputs)
        for place, cache in zip(updated, written, strict=False):
            arguments.insert(place, cache)
        results = model()(*arguments)
        if outputs := written[len(updated) :]:
            torch._foreach_copy_(outputs, results if isinstance(results, tuple) else [results])

    return run


def _with_the_host(op: OpFile, time_us: float, hides_the_host: bool) -> float:
    device = op.region.device.type
    if not op.backward:
        return time_us + _CALL_US[device]
    if device == "cpu":
        return time_us + _TRAINING_STEP_US
    return time_us if hides_the_host else max(time_us, _TRAINING_STEP_US)


def _objection(op: OpFile, offer: Offer, gain: float, settings: Settings) -> str:
    if op.backward and offer.gradients and may_repeat_badly(offer.gradients):
        return NOT_DETERMINISTIC
    if gain <= settings.min_gain:
        return f"its gain over Inductor's code is not above {settings.min_gain:g}"
    return ""


def _decide(
    op: OpFile, key: tuple[Any, ...], offer: Offer, settings: Settings, hides_the_host: bool
) -> Choice:
    entry = Entry(op.name, module_path(op.region), origin=offer.origin, reason=offer.reason)
    entries.append(entry)
    choice = Choice(entry, offer.tops)
    if not offer.library:
        return choice
    entry.time_us = offer.time_us
    entry.gain = offer.baseline_us / _with_the_host(op, offer.time_us, hides_the_host)
    if reason := _objection(op, offer, entry.gain, settings):
        entry.reason = reason
        return choice
    try:
        # Inductor caches code that names the operator, so every process must give it one name. The
        # code of a training step also depends on what this kernel saves.
        named = (*key, file_hash(offer.library)) if op.backward else key
        name = f"hawkeye_{op.name}_{hashlib.sha256(repr(named).encode()).hexdigest()[:6]}"
        fallback = _eagerly(op.text(op.sizes), op.region.updated)
        entry.kernel = Kernel(offer.library, name, len(op.arguments), op.region.updated, fallback)
    except OSError as error:
        entry.reason = f"its kernel does not load: {error}"
    if entry.kernel and op.backward and offer.gradients:
        choice.trainer = entry.kernel.trainer(offer.gradients, len(op.arguments))
    return choice


def choose_kernels(ops: list[OpFile], settings: Settings) -> dict[OpFile, Choice]:
    """For the regions that were worth trying."""
    groups = _worth_trying(ops, settings)
    untried: dict[torch.device, dict[tuple[Any, ...], OpFile]] = defaultdict(dict)
    offers: dict[tuple[Any, ...], Offer] = {}
    for key, (op, *_) in groups.items():
        if key in _chosen and _chosen[key].holds(op):
            continue
        if offer := shipped_offer(op):
            offers[key] = offer
        else:
            untried[op.region.device][key] = op
    for device, here in untried.items():
        found, lacks = try_kernels(list(here.values()), device, settings.max_autotune)
        if lacks:
            warn_once("tools", f"no new kernel can be tried, because {lacks}")
        offers.update(zip(here, found, strict=True))
    # The host runs ahead of a GPU, so long regions give it the time that short ones lack.
    lead = sum(
        len(groups[key]) * (offer.time_us - _TRAINING_STEP_US)
        for key, offer in offers.items()
        if offer.library
    )
    for key, offer in offers.items():
        _chosen[key] = _decide(
            groups[key][0], key, offer, settings, settings.replays_graphs or lead > 0
        )
    for key, group in groups.items():
        _chosen[key].entry.copies += len(group)
    return {op: _chosen[key] for key in groups for op in groups[key]}
