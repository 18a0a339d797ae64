"""The further cases: which are made, which are dropped, and that each honest bug meets one."""

import math
import re

import pytest
import torch
from honest_bugs import KINDS, ROWS, model, normalized
from op_text import Op
from torch.nn import functional as F
from verifier import Verifier

from oracle.request import OpRequest
from oracle.screening import Screening, Unacceptable


@pytest.mark.parametrize("kind", KINDS)
def test_the_bug_is_refused_and_its_twin_passes(tmp_path, kind, arch):
    op, label, kernel = KINDS[kind]
    verifier = Verifier(tmp_path, op, arch=arch)
    assert verifier.refusal(lambda *inputs: kernel(False, *inputs)) is None
    assert re.search(label, verifier.refusal(lambda *inputs: kernel(True, *inputs)) or "")


def test_every_timed_shape_gets_the_patterns(tmp_path):
    op = Op({"x": "draw(24, N)"}, "return F.layer_norm(x, (N,))", constants="N = 48")
    verifier = Verifier(tmp_path, op, sets=["N=48", "N=200"])
    assert verifier.refusal(lambda x: normalized(x, one_pass=False)) is None
    refusal = verifier.refusal(lambda x: normalized(x, one_pass=x.shape[1] > 128))
    assert refusal == "a large mean in x at N=200"


def test_inputs_stay_in_the_domains_that_get_inputs_implies(tmp_path):
    inputs = {
        "unit": f"F.normalize({ROWS}, dim=-1)",
        "gate": f"{ROWS}.sigmoid()",
        "decay": f"F.logsigmoid({ROWS})",
        "index": "torch.zeros(24, 48, dtype=torch.int64)",
    }
    verifier = Verifier(tmp_path, Op(inputs, "return unit.gather(1, index) * gate + decay.exp()"))
    unit, gate, decay, index = (torch.stack(verifier.inputs(i)) for i in range(4))
    assert torch.allclose(unit.norm(dim=-1), torch.tensor(1.0))
    assert 0 <= gate.min() < 1e-5 and gate.max() <= 1
    assert decay.min() < -10 and decay.max() <= 0
    assert (index.min(), index.max()) == (0, 47)


def test_a_scale_that_the_constructor_computes_keeps_its_sign(tmp_path):
    buffers = "self.codes, self.s = torch.ones(48, 8, dtype=torch.int8), torch.randn(8).abs()"
    verifier = Verifier(tmp_path, model(buffers, "x @ (self.codes * self.s)", ROWS))
    assert torch.stack(verifier.inputs(2)).min() > 0


def test_input_domain_has_the_last_word_and_what_never_varied_is_named(tmp_path):
    inputs = {"x": ROWS, "keep": "torch.ones(48, dtype=torch.bool)", "n": "torch.full((48,), 9)"}
    domain = "INPUT_DOMAIN = {'keep': 'as_drawn', 'n': (8, 9)}"
    verifier = Verifier(tmp_path, Op(inputs, "return x * keep * n", constants=domain))
    assert verifier.coverage["unvaried"] == ["keep"]
    assert torch.stack(verifier.inputs(2)).unique().tolist() == [8, 9]


def test_a_case_on_which_the_op_gives_nan_is_dropped_and_counted(tmp_path):
    verifier = Verifier(tmp_path, Op({"x": ROWS}, "return x / x.norm(dim=-1, keepdim=True)"))
    assert verifier.coverage["dropped_cases"] == 1
    assert not any("zeros" in case.label for case in verifier.cases)


def test_a_mutant_gets_a_case_of_its_own_or_is_a_blind_spot(tmp_path):
    verifier = Verifier(tmp_path, Op({"x": ROWS, "y": ROWS}, "return x.sin() + (y * 1e-7).sin()"))
    assert verifier.coverage["blind_spots"] == []
    assert "x scaled by" in verifier.refusal(lambda x, y: x.sin())
    verifier = Verifier(tmp_path, Op({"x": ROWS}, "return x.cos() + 1e-9 * x.sin()"))
    assert [spot.split(" (")[0] for spot in verifier.coverage["blind_spots"]] == [
        "a sum without the mul"
    ]


@pytest.mark.parametrize(
    "run",
    [
        lambda x: x.gather(0, torch.tensor([4])),
        lambda x: x[torch.tensor([-5])],
        lambda x: F.embedding(torch.tensor([-1]), x[:, None]),
        lambda x: F.nll_loss(x[None], torch.tensor([4])),
        lambda x: F.binary_cross_entropy(x + 1, x),
        lambda x: F.embedding_bag(torch.tensor([0, 1]), x[:, None], torch.tensor([0, 3])),
        lambda x: x.repeat_interleave(torch.tensor([1, 1, 1, 2]), output_size=4),
        lambda x: x.masked_scatter(x > 0, x[:2]),
        lambda x: (x * math.nan).to(torch.int8),
    ],
)
def test_what_would_assert_on_a_gpu_is_stopped_before_it_runs(run):
    with pytest.raises(Unacceptable), Screening():
        run(torch.ones(4))


@pytest.mark.parametrize(
    "write",
    [
        lambda x, at: x.index_put((at,), x[:2]),
        lambda x, at: x.index_copy(0, at, x[:2]),
        lambda x, at: x.scatter(0, at, x[:2]),
    ],
)
def test_new_indices_may_not_write_to_one_place_twice(write):
    with Screening(has_new_integers=True):
        write(torch.arange(4.0), torch.tensor([1, 2]))
        with pytest.raises(Unacceptable):
            write(torch.arange(4.0), torch.tensor([1, 1]))


def test_dense_sizes_keep_to_the_range_and_its_step():
    shapes = OpRequest("op.py", ranges=["M=1..300", "N=64..4096:64"]).dense_shapes()
    assert all(1 <= int(s["M"]) <= 300 and int(s["N"]) in range(64, 4097, 64) for s in shapes)
    assert {2, 3, 65, 127, 129, 257} <= {int(shape["M"]) for shape in shapes}
