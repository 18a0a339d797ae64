"""Cutting a graph into op files. Each runs here in its region's place, as a kernel would."""

import copy
import random
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from small_models import Decoder, Patches
from torch import nn

from hawkeye.regions import caches
from hawkeye.regions.sizes import SizeNodes
from hawkeye.regions.splice import splice
from hawkeye.regions.survey import survey


def load(op):
    exec(op.text(op.sizes), names := {})
    return names


class Spliced:
    """A backend, which keeps the op files of each graph."""

    def __init__(self):
        self.graphs = []

    def __call__(self, module, inputs):
        ops, declined = survey(module.graph)
        assert not declined
        module.graph.lint()
        self.graphs.append(ops)
        sizes = SizeNodes(module.graph)
        for op in reversed(ops):
            names = load(op)
            names["Model"]()(*names["get_inputs"]())

            def run(inputs, written, scalars, model=names["Model"], updated=op.region.updated):
                assert all(tensor.is_contiguous() for tensor in inputs + written)
                for place in updated:
                    inputs, written = [*inputs[:place], written[0], *inputs[place:]], written[1:]
                results = model()(*inputs)
                results = results if isinstance(results, tuple) else [results][: len(written)]
                for tensor, result in zip(written, results, strict=True):
                    assert (tensor.shape, tensor.dtype) == (result.shape, result.dtype)
                    tensor.copy_(result)

            splice(module.graph, sizes, op.region, SimpleNamespace(run=run))
        module.graph.lint()
        module.recompile()
        return module.forward

    def kinds(self, graph=0):
        return [op.name.rpartition("_")[0] for op in self.graphs[graph]]


@pytest.fixture
def spliced():
    torch._dynamo.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield Spliced()


def assert_same(function, compiled, *inputs):
    """Also in what the call does to its arguments, and in the results' layout."""
    ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
    torch.testing.assert_close(compiled(*ours), function(*theirs), check_stride=True)
    torch.testing.assert_close(ours, theirs)


LAYER = [
    "norm_three_products",
    "attention",
    "product_add",
    "norm_two_products_silu",
    "product_add",
]


def test_regions_cross_module_borders_and_equal_layers_are_one_op(spliced):
    model = Decoder()
    assert_same(model, torch.compile(model, backend=spliced), torch.randn(2, 9, 64))
    assert spliced.kinds() == LAYER * 2
    names = [op.name for op in spliced.graphs[0]]
    assert names[:5] == names[5:]


def test_dynamic_sizes_become_the_op_files_constants(spliced):
    model = Decoder(layers=1)
    compiled = torch.compile(model, backend=spliced, dynamic=True)
    for shape in [(2, 9), (3, 40), (5, 2)]:
        assert_same(model, compiled, torch.randn(*shape, 64))
    assert [list(op.sizes) for op in spliced.graphs[0]] == [["B", "T"]] * 5
    assert len(spliced.graphs) == 1


def test_a_cache_is_written_before_attention_reads_it(spliced):
    model = Decoder(layers=1)
    cache = torch.randn(1, 2, 1, 2, 12, 16)
    compiled = torch.compile(model, backend=spliced)
    assert_same(model, compiled, torch.randn(1, 1, 64), cache, torch.tensor([7]))
    assert spliced.kinds() == LAYER


def write_at_length(cache, length, y):
    places = torch.arange(1) + length
    length.add_(1)
    cache.index_copy_(0, places, y)


def write_after_a_read(cache, length, y):
    total = cache.sum()
    cache.index_copy_(0, length[None], y)
    return total


def write_after_the_length_grew(cache, length, y):
    length.add_(1)
    cache.index_copy_(0, torch.arange(1) + length, y)


def write_after_clearing(cache, length, y):
    cache[1:].zero_()
    cache.index_copy_(0, torch.arange(1) + length, y)


@pytest.mark.parametrize(
    "write",
    [write_at_length, write_after_a_read, write_after_the_length_grew, write_after_clearing],
)
def test_a_region_takes_a_caches_write_only_if_nothing_comes_between(spliced, monkeypatch, write):
    def step(x, w, cache, length):
        return write(cache, length, F.linear(x, w))

    monkeypatch.setattr(caches, "DEVICES", ("cpu",))
    inputs = torch.randn(1, 8), torch.randn(16, 8), torch.randn(6, 16), torch.tensor(2)
    assert_same(step, torch.compile(step, backend=spliced), *inputs)
    assert len(spliced.graphs[0][0].region.writes) == (write is write_at_length)


def test_autocast_is_part_of_a_region(spliced):
    layer = nn.Linear(16, 16)

    def function(x):
        y = layer(x).relu()
        with torch.autocast("cpu", enabled=False):
            return y, layer(x).tanh()

    with torch.autocast("cpu", torch.bfloat16):
        assert_same(function, torch.compile(function, backend=spliced), torch.randn(4, 16))
    assert ["autocast" in op.model for op in spliced.graphs[0]] == [True, False]


def test_a_patch_embedding_becomes_a_product(spliced):
    model = Patches().bfloat16()
    images = torch.randn(2, 3, 8, 12).bfloat16()
    got = torch.compile(model, backend=spliced)(images)
    torch.testing.assert_close(got, model(images), check_stride=True, atol=0.02, rtol=0.02)
    assert spliced.kinds() == ["product"]


@pytest.mark.parametrize(
    ("visible", "folds"),
    [
        (lambda q, k: k <= q, True),
        (lambda q, k: k + q >= 0, True),
        (lambda q, k: (k <= q) & (k * 0).__eq__(q * 0), True),
        # Causal at the traced length, and not at all lengths.
        (lambda q, k: (k <= q) & (q - k < 100), False),
        (lambda q, k: k <= q + 1, False),
    ],
)
def test_a_mask_is_folded_only_if_it_says_causal_or_nothing(spliced, visible, folds):
    def function(x):
        places = torch.arange(x.shape[2])
        return F.scaled_dot_product_attention(x, x * 2, x + 1, visible(places[:, None], places))

    compiled, short = torch.compile(function, backend=spliced), torch.randn(1, 2, 9, 8)
    torch._dynamo.mark_dynamic(short, 2)
    compiled(short)
    for length in (9, 130):
        assert_same(function, compiled, torch.randn(1, 2, length, 8))
    assert ("mask" not in spliced.graphs[0][0].arguments) == folds


STEPS = [
    "F.linear({a}, w)",
    "{a} @ {b}",
    "F.layer_norm({a}, (8,))",
    "{a}.softmax(-1)",
    "{a} - {a}.mean(-1, keepdim=True)",
    "{a} + {b}",
    "{a} * {b}[0]",
    "{a}.tanh()",
    "{a}.T",
    "{a}.contiguous()",
    "{a}.float()",
    "{a}.flip(0)",
    "torch.cat([{a}[:, 4:], {b}[:, :4]], -1)",
    "{a}.mul_(0.5)",
    "F.relu({a}, inplace=True)",
]


@pytest.mark.parametrize("seed", range(12))
def test_any_program_keeps_its_results_and_its_writes(spliced, seed):
    chance, values, lines = random.Random(seed), ["x", "y"], []
    for place in range(16):
        step = chance.choice(STEPS[:5] if place % 4 == 0 else STEPS)
        lines.append(
            f"v{place} = " + step.format(a=chance.choice(values[-4:]), b=chance.choice(values))
        )
        values.append(f"v{place}")
    lines.append(f"return {', '.join(values[-1:] + chance.sample(values, 3))}")
    exec("def f(x, y, w):\n    " + "\n    ".join(lines), names := {"torch": torch, "F": F})
    assert_same(
        names["f"],
        torch.compile(names["f"], backend=spliced),
        *(torch.randn(8, 8) / 2 for _ in "xyw"),
    )
    assert spliced.graphs[0]


def test_in_training_an_activation_joins_the_product_that_it_feeds():
    def backend(module, inputs):
        found.extend(op.name.rpartition("_")[0] for op in survey(module.graph)[0])
        return module.forward

    torch._dynamo.reset()
    found = []
    torch.compile(Decoder(32), backend=backend, fullgraph=True)(torch.randn(2, 5, 32))
    assert found[:4] == [*LAYER[:3], "norm_three_products_silu"]
