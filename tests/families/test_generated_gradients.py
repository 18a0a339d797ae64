"""Generated kernels with a backward pass, through the verifier."""

from dataclasses import replace

import pytest
from conftest import needs_nvcc
from hopper_ops import ATTENTION_OPS, PRODUCT_OPS, values, weight
from op_text import Op, generate, in_parts, shortcomings
from random_ops import random_ops, random_product, random_rows
from rows_ops import ROWS_OPS
from test_products_on_cpu import MORE, QUICK


def trained(ops, **launches):
    """The ops that are named. A value gives their launches, if they matter."""
    return {name: replace(ops[name], launches=each) for name, each in launches.items()}


def all_but(ops, *names):
    return trained(ops, **dict.fromkeys(ops.keys() - set(names)))


def learning(op, *names):
    """Only these of its inputs have gradients."""
    return replace(op, inputs=op.inputs | {n: f"{op.inputs[n]}.requires_grad_()" for n in names})


ROWS = all_but(
    ROWS_OPS,
    "packed_nibbles",
    "norm_into_pages",
    "optimizer_step",
    "update_from_other_places",
    "embedding_with_positions",
)
PRODUCTS = all_but(
    PRODUCT_OPS,
    "scaled_fp8",
    "log_probabilities",
    "head_with_cross_entropy",
    "loss_over_transposed_logits",
)
ATTENTION = all_but(ATTENTION_OPS, "any_mask") | {
    name: learning(replace(ATTENTION_OPS[name], launches=None), *"qkv")
    for name in ("bias", "mask_of_the_lowest_number", "written_out_with_a_cap_and_slopes")
}
HOPPER = in_parts({"rows": ROWS, "products": PRODUCTS, "attention": ATTENTION})


def test_a_norm_and_a_gated_layer_verify(hawkeye):
    ops = trained(ROWS_OPS, rms_norm_with_casts="rows; backward: rows")
    ops |= trained(QUICK, gated_mlp="product + product; backward: product" + " + product" * 5)
    assert shortcomings(hawkeye, ops, "cpu", "--backward") == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "ops",
    [
        ROWS,
        all_but(QUICK | MORE),
        all_but(random_ops(random_rows, range(24))),
        # Ops 1 and 5 end in an amax, whose near ties are a limit that docs/backward.md states.
        all_but(random_ops(random_product, range(8)), "random_product_1", "random_product_5"),
    ],
    ids=["rows", "products", "random rows", "random products"],
)
def test_they_verify_on_the_cpu(hawkeye, ops):
    assert shortcomings(hawkeye, ops, "cpu", "--backward") == {}


@pytest.mark.gpu
@pytest.mark.parametrize("group", HOPPER)
def test_they_verify_on_hopper(hawkeye, group):
    assert shortcomings(hawkeye, HOPPER[group], "sm_90", "--backward") == {}


@needs_nvcc
@pytest.mark.slow
@pytest.mark.parametrize("group", HOPPER)
def test_they_pass_on_an_emulated_hopper(hawkeye, group):
    assert shortcomings(hawkeye, HOPPER[group], "sm_90", "--backward", "--emulate") == {}


@needs_nvcc
@pytest.mark.slow
@pytest.mark.parametrize("chip", ["sm_80", "sm_100", "gfx950"])
def test_rows_and_products_pass_on_the_other_chips(hawkeye, chip):
    ops = trained(PRODUCT_OPS, norm_between_products=None, linear_with_gelu=None)
    ops = {name: replace(op, ranges=[]) for name, op in ops.items()}
    assert shortcomings(hawkeye, ops, chip, "--backward", "--emulate") == {}


@needs_nvcc
def test_no_launch_is_spent_twice_and_what_cannot_be_derived_is_named(hawkeye):
    ops = {
        "heads": Op(
            {"x": values(2, 140, 128), "w": weight(384, 128)},
            """
            q, k, v = F.linear(x, w).view(2, 140, 3, 2, 64).permute(2, 0, 3, 1, 4)
            return F.scaled_dot_product_attention(q, k, v)
            """,
        ),
        "norm": PRODUCT_OPS["norm_between_products"],
        "bias": ATTENTION_OPS["bias"],
    }
    found = generate(hawkeye, ops, "sm_90", "--backward")
    backward = {name: each["families"].partition("backward: ")[2] for name, each in found.items()}
    assert backward["heads"] == "attention + rows + product + product"
    assert backward["norm"] == "product + rows + product + product + product"
    assert "Values{" not in found["heads"]["source"]
    assert "no gradient to a tensor that changes the scores" in found["bias"]["obstacle"]


@needs_nvcc
def test_a_sum_that_is_saved_for_a_derivative_is_not_made_of_rounded_pieces(hawkeye):
    op = Op(
        {"x": values(300, 1024), "w": weight(384, 1024), "up": weight(384, 1024)},
        "return F.silu(F.linear(x, w)) * F.linear(x, up)",
    )
    source = generate(hawkeye, {"gate": op}, "sm_90", "--backward")["gate"]["source"]
    assert "for_saving" in source.partition("namespace saving")[2].partition("namespace")[0]
