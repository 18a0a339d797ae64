"""What an export must guard is what changes the op's graph."""

import pytest
import torch
from traced import problems_of, write_module

from export.survey.settings import built_in_settings, mode_changes_graph
from export.survey.variants import Inexpressible, require_one_graph

pytestmark = pytest.mark.usefixtures("without_gradients")


@pytest.fixture
def without_gradients():
    with torch.no_grad():
        yield


def test_only_attributes_that_reach_the_graph_are_guarded(tmp_path):
    init = (
        "self.norm = nn.LayerNorm(4); self.act = nn.GELU('tanh'); self.drop = nn.Dropout(0.1); "
        "self.label = 'first'; self.negates = False; self.length = T"
    )
    forward = "return self.drop(self.act(self.norm(-x if self.negates else x))) / self.length"
    file = write_module(tmp_path, init, forward, "torch.randn(T, 4)")
    assert built_in_settings(problems_of(file, sets=["T=3", "T=5"])) == {
        "self.negates": False,
        "self.norm.eps": 1e-5,
        "self.act.approximate": "tanh",
    }


@pytest.mark.parametrize(
    ("init", "forward", "matters"),
    [
        ("self.drop = nn.Dropout(0.1)", "return self.drop(x) + 1", True),
        ("self.drop = nn.Dropout(0.0)", "return self.drop(x) + 1", False),
        ("", "return x * (2 if getattr(self, 'training') else 3)", True),
        ("", "return x * x.max().item()", None),
    ],
)
def test_the_mode_is_guarded_if_it_changes_the_graph(tmp_path, init, forward, matters):
    file = write_module(tmp_path, init, forward, "torch.randn(T)")
    assert mode_changes_graph(problems_of(file)[0]) is matters


def test_a_range_with_a_branch_inside_it_is_not_served(tmp_path):
    file = write_module(tmp_path, "", "return x * (3 if 500 < T < 900 else 2)", "torch.randn(T)")
    require_one_graph(problems_of(file, ranges=["T=1..400"]))
    with pytest.raises(Inexpressible, match="computes something else"):
        require_one_graph(problems_of(file, ranges=["T=1..1000"]))
