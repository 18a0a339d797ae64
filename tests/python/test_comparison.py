"""Seeded properties of the comparison, on tensors of many shapes, types and scales."""

import math
import random

import pytest
import torch

from oracle.case import floor_for
from oracle.compare import Errors, Yardstick
from oracle.request import OpRequest

DTYPES = (torch.float32, torch.float16, torch.bfloat16)


class Sample:
    """A true result in float64, the same as a kernel would round it, and the least tolerance."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        torch.manual_seed(seed)
        dtype = self.random.choice(DTYPES)
        shape = [self.random.choice([1, 3, 17, 64, 300]) for _ in range(self.random.randint(0, 2))]
        shape.append(self.random.choice([2, 31, 32, 500]))
        decades = 1 if dtype == torch.float16 else 20
        scale = 10 ** self.random.uniform(-decades, decades)
        self.truth = torch.randn(shape[-2:] if math.prod(shape) > 1e6 else shape).double() * scale
        self.rounded = self.truth.to(dtype)
        self.limit = floor_for(dtype, OpRequest("op.py"))
        self.spot = self.random.randrange(self.truth.numel())

    def passes(self, got):
        return Yardstick(self.truth).measure(got).within(self.limit)


@pytest.fixture(params=range(30))
def sample(request):
    return Sample(request.param)


def test_a_rounded_result_passes_and_zeros_fail(sample):
    assert Yardstick(sample.truth).measure(sample.truth) == Errors(0.0, 0.0)
    assert sample.passes(sample.rounded)
    assert not sample.passes(torch.zeros_like(sample.rounded))


def test_one_element_off_by_the_typical_size_fails(sample):
    sample.rounded.view(-1)[sample.spot] += sample.truth.abs().mean()
    assert not sample.passes(sample.rounded)


def test_non_finite_values_must_match_in_place_and_sign(sample):
    values = [math.nan, math.inf, -math.inf, float(sample.truth.view(-1)[sample.spot])]
    for wanted in values:
        for given in values:
            sample.truth.view(-1)[sample.spot] = wanted
            sample.rounded.view(-1)[sample.spot] = given
            assert sample.passes(sample.rounded) == (wanted is given)


def test_errors_do_not_depend_on_the_scale(sample):
    factor = 2.0 ** sample.random.randint(-20, 20)
    plain = Yardstick(sample.truth).measure(sample.rounded)
    scaled = Yardstick(sample.truth * factor).measure(sample.rounded.double() * factor)
    assert (scaled.norm, scaled.element) == pytest.approx((plain.norm, plain.element), rel=1e-2)


def test_the_norm_is_the_plain_relative_norm_however_it_is_chunked(sample):
    expected = (sample.rounded.double() - sample.truth).norm() / sample.truth.norm()
    assert Yardstick(sample.truth).measure(sample.rounded).norm == pytest.approx(
        float(expected), rel=1e-3
    )


def test_memory_layout_does_not_matter(sample):
    strided = torch.stack([sample.rounded] * 2, dim=-1)[..., 0]
    yardstick = Yardstick(sample.truth)
    assert yardstick.measure(strided) == yardstick.measure(sample.rounded)


def test_only_zeros_match_zeros():
    yardstick = Yardstick(torch.zeros(100))
    assert yardstick.measure(torch.zeros(100)) == Errors(0.0, 0.0)
    assert yardstick.measure(torch.full((100,), 1e-20)).norm > 1


def test_a_large_column_has_large_rounding_errors_but_hides_none_elsewhere():
    torch.manual_seed(0)
    weight = torch.randn(256).index_fill(0, torch.tensor([7]), 12)
    upstream, x = torch.randn(512, 2048).bfloat16(), torch.randn(512, 256)
    once, twice = (x * weight).bfloat16(), x.bfloat16() * weight.bfloat16()
    got, want = ((upstream.T.float() @ each.float()).bfloat16() for each in (once, twice))
    limit = Errors(2**-7, 2**-4)
    assert not Yardstick(want).measure(got).within(limit)
    assert Yardstick(want, by_columns=True).measure(got).within(limit)
    got[5, 8] += want[:, 7].abs().mean() / 16
    assert not Yardstick(want, by_columns=True).measure(got).within(limit)
