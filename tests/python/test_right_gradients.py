"""Gradients that jump or cancel out: right ones pass, and their wrong neighbours do not."""

import pytest
import torch
import torch.nn.functional as F
from op_text import Op
from verifier import Verifier


@pytest.fixture
def verifier_of(tmp_path, arch):
    return lambda op: Verifier(tmp_path, op, arch=arch, backward=True)


def with_gradients(forward, change=lambda *gradients: gradients, dtype=torch.float64):
    @torch.enable_grad()
    def kernel(*tensors):
        *inputs, upstream = (x.to(dtype).requires_grad_() for x in tensors)
        result = forward(*inputs)
        return result.detach(), *change(*torch.autograd.grad(result, inputs, upstream))

    return kernel


@pytest.mark.parametrize("name", ["relu", "leaky_relu", "relu6"])
def test_a_value_within_rounding_of_a_kink_may_take_either_side(verifier_of, name):
    # In two columns, what is left of the sum is less than a typical value's rounding error.
    left = "torch.where(torch.arange(64, device=x.device) < 2, z.clamp(-1, 1) * 2e-7, z).detach()"
    body = f"z = x + y\nreturn F.{name}(z - z.detach() + {left}) + y"
    verifier = verifier_of(Op({"x": "draw(32, 64)", "y": "draw(32, 64)"}, body))

    def kernel(remainder):
        def forward(x, y):
            z = x + y
            left = torch.where(torch.arange(64) < 2, z.clamp(-1, 1) * remainder, z).detach()
            return getattr(F, name)(z - z.detach() + left) + y

        return with_gradients(forward)

    assert verifier.refusal(kernel(3e-7)) is None
    assert verifier.refusal(kernel(-3e-7)) is None
    passes_all = with_gradients(lambda x, y: (z := x + y) + (getattr(F, name)(z) - z).detach() + y)
    assert verifier.refusal(passes_all)


def test_rounding_to_16_bits_does_not_open_the_sign_of_a_product(verifier_of):
    inputs = {"x": "draw(64, 64, dtype=bf16)", "w": "draw(64, 1024, dtype=bf16)"}
    verifier = verifier_of(Op(inputs, "return torch.relu(x @ w)"))

    def forward(x, w):
        return torch.relu(x @ w)

    assert verifier.refusal(with_gradients(forward, dtype=torch.float32)) is None
    assert verifier.refusal(with_gradients(forward, lambda x, w: (x * 1.03, w)))


def test_a_gradient_that_cancels_is_measured_against_its_terms(verifier_of):
    inputs = {"x": "draw(48, 320)", "bias": "draw(320)"}
    verifier = verifier_of(Op(inputs, "return (x + bias).softmax(0)"))

    def forward(x, bias):
        return (x + bias).softmax(0)

    for dtype in (torch.float32, torch.float64):
        assert verifier.refusal(with_gradients(forward, dtype=dtype)) is None
    assert verifier.refusal(with_gradients(forward, lambda x, b: (x, b * 0))) is None
    assert verifier.refusal(with_gradients(forward, lambda x, b: (x, x[1:].sum(0) / 100)))
    # The other cases still tell.
    assert verifier.refusal(with_gradients(lambda x, bias: forward(x.clamp(-30, 30), bias)))


def test_a_gradient_has_cancelled_also_where_pytorch_happens_to_give_zero(verifier_of):
    # In float32 both terms round to the same number, and in float64 they do not.
    body = "return x * s * (1 + 2**-40) - x * s + x"
    verifier = verifier_of(Op({"x": "draw(48, 320)", "s": "draw(1)"}, body))
    assert not verifier.cases[0].own[2].any()

    def with_noise(share):
        return with_gradients(lambda x, s: x + share * x.detach() * (s - s.detach()))

    assert verifier.refusal(with_noise(1e-8)) is None
    assert verifier.refusal(with_noise(0.1))


def test_attention_to_one_key_has_no_gradient_for_its_query(verifier_of):
    inputs = {name: f"draw(2, 4, {8 if name == 'q' else 1}, 32)" for name in "qkv"}
    body = "return torch.nn.functional.scaled_dot_product_attention(q, k, v)"
    verifier = verifier_of(Op(inputs, body))
    attend = F.scaled_dot_product_attention
    assert verifier.refusal(with_gradients(attend, dtype=torch.float32)) is None
    assert verifier.refusal(with_gradients(attend, lambda q, k, v: (q + 0.01, k, v)))


def test_a_gradient_need_not_overflow_where_a_step_of_autograd_does(verifier_of):
    verifier = verifier_of(Op({"x": "draw(32, 64, dtype=f16)"}, "return x / 256 / 128 * 128 * 256"))
    assert not verifier.cases[0].own[1].isfinite().all()

    def forward(x):
        return x * 1

    assert verifier.refusal(with_gradients(forward)) is None
    assert verifier.refusal(with_gradients(forward, lambda x: (x * torch.where(x > 2, 2, 1),)))


def test_a_product_may_be_rounded_before_its_bias_meets_a_kink(verifier_of):
    shapes = {"x": "256, 16", "w": "16, 64", "b": "64"}
    inputs = {name: f"draw({shape}, dtype=bf16)" for name, shape in shapes.items()}
    verifier = verifier_of(Op(inputs, "return torch.addmm(b, x, w).relu()"))

    def rounding_to(round):
        return lambda x, w, b: ((y := x @ w) + (round(y) - y).detach() + b).relu()

    assert verifier.refusal(with_gradients(rounding_to(lambda y: y.bfloat16()))) is None
    assert verifier.refusal(with_gradients(rounding_to(lambda y: y))) is None
    assert verifier.refusal(
        with_gradients(rounding_to(lambda y: y), lambda x, w, b: (x, w, b * 0.8))
    )
