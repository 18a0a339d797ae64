"""Hopper's main loops for few rows and few queries, and joined products, on the emulator."""

import re
from dataclasses import replace

import pytest
import test_attention_family as attention
import test_generated_kernels as generated_kernels
import torch
from attention_cases import CASES, Shape, error
from decoding_ops import DECODING_OPS
from op_text import generate
from test_emulated_kernels import emulator as emulator

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

QUICK = ("one_step_into_caches", "paged_cache")
# One query; a few, in two tiles of rows; and more keys than a warp asks the mask for at once.
SHAPES = [Shape(2, 8, 2, 1, 301), Shape(2, 7, 1, 4, 150), Shape(1, 2, 1, 2, 2100)]


def with_splits(source, splits):
    """The emulated chip is too small to want any."""
    source, count = re.subn(
        r"(k(Product|Attention)Tuning\{[^}]*)", rf"\1, .splits = {splits}", source
    )
    assert count == 1
    return source


@pytest.mark.parametrize("names", [QUICK, pytest.param(DECODING_OPS, marks=pytest.mark.slow)])
def test_generated_kernels_compute_their_ops(emulator, hawkeye, names):
    for name, kernel in generate(hawkeye, {n: DECODING_OPS[n] for n in names}, "sm_90").items():
        assert kernel["families"] == DECODING_OPS[name].launches, name
        for splits in (4,) if names is QUICK else (1, 2, 8):
            source = with_splits(kernel["source"], splits)
            generated_kernels.check(emulator, hawkeye.folder / f"{name}.py", source)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_hooks_hold_for_few_queries(emulator, name):
    torch.manual_seed(0)
    splits = f".splits = {len(name) % 4 + 1}"
    case = replace(CASES[name], tuning=", ".join(filter(None, [CASES[name].tuning, splits])))
    library = emulator.build(case.source())
    for seed, shape in enumerate(SHAPES):
        attention.check(emulator, library, case, case.draw(shape), seed)


def test_no_key_past_a_length_is_read(emulator):
    torch.manual_seed(0)
    only_few = "static constexpr int64_t kMostQueries = 1;"
    case = replace(CASES["lengths"], hooks=CASES["lengths"].hooks + only_few, tuning=".splits = 3")
    q, kv, _ = case.draw(Shape(3, 4, 1, 1, 120))
    lengths = torch.tensor([0, 1, 101])
    expected = case.expected(q, kv, lengths)
    kv[torch.arange(120) >= lengths[:, None]] = torch.nan
    library = emulator.build(case.source())
    (result,) = emulator.run(library, [q, kv, lengths], [expected.bfloat16().contiguous()], seed=0)
    assert error(result, expected) <= 2e-2
    assert not result[0].any()
