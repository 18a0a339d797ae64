"""Generated products, attention and scans, through the verifier on a Hopper GPU."""

import pytest
from hopper_ops import ATTENTION_OPS, PRODUCT_OPS
from op_text import in_parts, shortcomings
from random_ops import random_attention, random_ops, random_product
from scan_ops import SCAN_OPS

pytestmark = pytest.mark.gpu

GROUPS = in_parts(
    {
        "everyday products": PRODUCT_OPS,
        "everyday attention": ATTENTION_OPS,
        "random products": random_ops(random_product, range(12)),
        "random attention": random_ops(random_attention, range(12)),
    }
)

ON_HOPPER = GROUPS | in_parts({"scans": SCAN_OPS})


@pytest.mark.parametrize("group", ON_HOPPER)
def test_they_verify(hawkeye, group):
    assert shortcomings(hawkeye, ON_HOPPER[group], "sm_90") == {}


@pytest.mark.parametrize("group", GROUPS)
def test_amperes_verify_on_hopper(hawkeye, group):
    ops = {name: op for name, op in GROUPS[group].items() if "fp8" not in str(op.inputs)}
    assert shortcomings(hawkeye, ops, "sm_80") == {}
