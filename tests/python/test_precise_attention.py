"""The float64 reference takes attention one head of keys at a time."""

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention as attend

from oracle.precise import _AttentionByHeads


@pytest.mark.parametrize("key_heads", [1, 2, 6])
@pytest.mark.parametrize("mask_shape", [None, (5, 7), (6, 5, 7), (2, 1, 5, 7), (2, 6, 1, 7)])
def test_it_equals_attention_over_all_heads(key_heads, mask_shape):
    torch.manual_seed(0)
    q = torch.randn(2, 6, 5, 8, dtype=torch.float64)
    k, v = torch.randn(2, 2, key_heads, 7, 8, dtype=torch.float64)
    options = {"attn_mask": mask_shape and torch.randn(mask_shape).double(), "enable_gqa": True}
    with torch.profiler.profile() as profile, _AttentionByHeads():
        got = attend(q, k, v, **options)
    torch.testing.assert_close(got, attend(q, k, v, **options))
    calls = [e for e in profile.events() if e.name == "aten::scaled_dot_product_attention"]
    assert len(calls) == key_heads
