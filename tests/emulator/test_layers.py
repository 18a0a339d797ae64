"""The scan family, the mixture of experts and scaled weights, on the emulator."""

import runpy

import pytest
import torch
from conftest import ROOT
from test_emulated_kernels import check, draw, is_right
from test_emulated_kernels import emulator as emulator

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

KERNELS = ROOT / "reference_kernels"
# The emulated chip cuts one narrow head into segments, and one wide head in two.
SPLIT, HALVED = {"B": 1, "T": 800, "H": 1, "D": 64}, {"B": 1, "T": 520, "H": 1, "D": 128}
WHOLE = {"B": 1, "T": 70, "H": 3, "D": 128}
# Under the delta rule a third block prepares for this head, unless the last state is wanted. It
# uses its parcels again.
HELPED = HALVED | {"T": 700}


def step_by_step(q, k, v, g, beta, state):
    q, k, v, g, beta, state = (x.double() for x in (q, k, v, g, beta, state))
    out = []
    for t in range(q.shape[1]):
        state = state * g[:, t, :, None, None].exp()
        error = v[:, t] - torch.einsum("bhk,bhkv->bhv", k[:, t], state)
        state = state + k[:, t, ..., None] * (beta[:, t, :, None] * error)[:, :, None]
        out.append(torch.einsum("bhk,bhkv->bhv", q[:, t], state) * q.shape[-1] ** -0.5)
    return torch.stack(out, 1), state


def test_gated_deltanet_carries_a_state_and_survives_any_decay(emulator):
    library = emulator.build_shipped(KERNELS / "gated_deltanet/sm_90.cu")
    for seed, sizes in enumerate([SPLIT, WHOLE, HELPED]):
        (q, k, v, g, beta), _, _ = draw(KERNELS / "gated_deltanet/op.py", sizes)
        if sizes is not WHOLE:
            g, beta = g / 500, beta / 8  # The first state must last to the end.
        else:
            g[:, 9, 0], g[:, 20:60, 0] = -torch.inf, -300
        inputs = [q, k, v, g, beta, torch.randn(1, sizes["H"], sizes["D"], sizes["D"])]
        exact = step_by_step(*inputs)
        results = emulator.run(library, inputs, [v, inputs[-1]], seed)
        for result, expected, limit in zip(results, exact, [6e-3, 1e-5], strict=True):
            assert (result - expected).norm() <= limit * expected.norm()
    (helped,) = emulator.run(library, inputs, [v], seed)
    assert (helped - exact[0]).norm() <= 6e-3 * exact[0].norm()


def test_the_last_state_stays_exact_when_keys_are_alike(emulator):
    library = emulator.build_shipped(KERNELS / "gated_deltanet/sm_90.cu")
    (q, k, v, g, beta), _, _ = draw(KERNELS / "gated_deltanet/op.py", SPLIT | {"T": 200})
    k = torch.nn.functional.normalize(k[:, :1] + k / 8, dim=-1)
    inputs = [q, k, v, g / 500, beta.sqrt(), torch.randn(1, 1, 64, 64)]
    _, state = emulator.run(library, inputs, [v, inputs[-1]], seed=0)
    _, expected = step_by_step(*inputs)
    assert (state - expected).norm() <= 1e-5 * expected.norm()


@pytest.mark.slow
def test_retention_carries_its_state_over_segments(emulator):
    library = emulator.build_shipped(KERNELS / "retention/sm_90.cu")
    for seed, sizes in enumerate([SPLIT, HALVED, WHOLE]):
        (q, k, v, g), _, _ = draw(KERNELS / "retention/op.py", sizes)
        g /= 100
        logs = g.double().cumsum(1).mT[..., None]
        scores = torch.einsum("bthd,bshd->bhts", q.double(), k.double()) * sizes["D"] ** -0.5
        expected = torch.einsum(
            "bhts,bshd->bthd", (scores * (logs - logs.mT).exp()).tril(), v.double()
        )
        (result,) = emulator.run(library, [q, k, v, g], [v], seed)
        assert (result - expected).norm() <= 6e-3 * expected.norm()


def test_experts_may_be_empty_or_take_several_tiles(emulator):
    sizes = {"TOKENS": 150, "WIDTH": 72, "HIDDEN": 40, "EXPERTS": 5, "CHOSEN": 2}
    library = emulator.build_shipped(KERNELS / "moe_swiglu/sm_90.cu")
    (x, experts, weights, gate_up, down), like, _ = draw(KERNELS / "moe_swiglu/op.py", sizes)
    experts[:, 0], experts[:, 1] = 1, torch.tensor([0, 3, -1]).repeat(50)
    experts[:5, 1] = 4
    # Groups that end at the middle of a tile, and just past it.
    halves = torch.tensor([0] * 64 + [2] * 65 + [4] * 171).view_as(experts)
    for seed, chosen in enumerate([experts, torch.full_like(experts, 5), halves]):
        gate, up = torch.einsum("tw,egw->teg", x.double(), gate_up.double()).chunk(2, -1)
        each = torch.einsum("teh,ewh->tew", torch.nn.functional.silu(gate) * up, down.double())
        shares = ((chosen[..., None] == torch.arange(5)) * weights[..., None]).sum(1)
        expected = (each * shares[..., None]).sum(1)
        (result,) = emulator.run(library, [x, chosen, weights, gate_up, down], like, seed)
        assert (result - expected).norm() <= 1e-2 * expected.norm()


@pytest.mark.slow
def test_packed_weights_are_decoded_in_registers(emulator):
    shapes = [{"M": 3, "N": 256, "K": 1280}, {"M": 70, "N": 128, "K": 256}]
    library, (inputs, like, _) = check(emulator, KERNELS / "gemm_nvfp4/sm_90.cu", shapes)
    # The smallest scale against the largest.
    inputs[1][:], inputs[3][:] = 448, 2**-9
    model = runpy.run_path(str(KERNELS / "gemm_nvfp4/op.py"))["Model"]()
    assert is_right(emulator, library, (inputs, like, [model(*inputs)]), seed=0)


@pytest.mark.slow
def test_block_scales_follow_the_depth_in_either_direction(emulator):
    """Ragged on every axis, with a second round of tiles, which runs backwards."""
    check(emulator, KERNELS / "gemm_fp8_blocks/sm_90.cu", [{"M": 150, "N": 616, "K": 656}])


@pytest.mark.parametrize("m, n, k", [(40, 579, 128), (20, 48, 144)])
def test_block_scales_with_one_step_or_two_and_rows_that_tma_cannot_store(emulator, m, n, k):
    folder = KERNELS / "gemm_fp8_blocks"
    inputs, like, _ = draw(folder / "op.py", {"M": m, "N": n, "K": k})
    # The op rounds its scaled operands, which would show in so short a sum.
    inputs[1::2] = [scale.log2().round().exp2() for scale in inputs[1::2]]
    exact = [runpy.run_path(str(folder / "op.py"))["Model"]()(*inputs)]
    library = emulator.build_shipped(folder / "sm_90.cu")
    assert is_right(emulator, library, (inputs, like, exact), seed=0)


def test_block_scales_take_hooks(emulator):
    folder = KERNELS / "gemm_fp8_blocks"
    hook = """struct Shifted : product::Hooks<e4m3> {
      HAWKEYE_HOOK float finish(auto& at, float sum) const { return sum + at.column / 64; }
    };
    }  // namespace"""
    source = (folder / "sm_90.cu").read_text().replace("}  // namespace", hook)
    library = emulator.build(source.replace("product::Hooks<e4m3>{}", "Shifted{}"))
    inputs, like, (plain,) = draw(folder / "op.py", {"M": 70, "N": 328, "K": 384})
    shifted = plain.double() + torch.arange(328) // 64
    assert is_right(emulator, library, (inputs, like, [shifted]), seed=0)
