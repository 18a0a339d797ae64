"""Sizes, scalars, updates and names, and the ops that have no graph."""

import random

import pytest
from traced import (
    assert_means_the_op,
    graph_of,
    only,
    ops_of,
    problems_of,
    trace,
    write_module,
    write_op,
)

from oracle.graph.tracing import trace_op
from oracle.problem import CPU, Problem
from oracle.request import OpRequest


def sizes(graph):
    return {n["attributes"]["symbol"]: n["attributes"] for n in graph if n["op"] == "size"}


def test_sizes_are_polynomials_in_the_axes_that_vary(tmp_path):
    file = write_op(tmp_path, "torch.cat([x, y], 1).flatten(0, 1)[B:]")
    graph = graph_of(file, sets=["T=128"], ranges=["T=64..4096:32", "B=1..2"])
    assert only(graph, "output")["shape"] == ["2*B*T - B", 8]
    assert only(graph, "slice")["attributes"]["start"] == "B"
    assert sizes(graph)["T"] == {
        "symbol": "T",
        "input": 0,
        "axis": 1,
        "value": 128,
        "low": 64,
        "high": 4096,
        "multiple": 32,
    }
    assert_means_the_op(graph, file, {"B": 2, "T": 96})


def test_sets_vary_each_constant_on_its_own(tmp_path):
    file = write_op(tmp_path, "F.linear(x, w) / T")
    graph = graph_of(file, sets=["T=1,N=64", "T=512,N=128"])
    assert [(name, size["low"], size["high"]) for name, size in sizes(graph).items()] == [
        ("T", 1, 512),
        ("N", 64, 128),
    ]
    assert_means_the_op(graph, file, {"T": 5, "N": 3})


def test_an_axis_that_equals_no_constant_is_named_after_its_tensor(tmp_path):
    file = write_module(tmp_path, "", "return x * 2", "torch.randn(4, 2 * T + 1)")
    assert list(sizes(graph_of(file, ranges=["T=1..99"]))) == ["x_1"]
    file = write_module(tmp_path, "", "return x * 2", "torch.randn(S)", "S = (3, 4)")
    assert list(sizes(graph_of(file, sets=["S=(3,4)", "S=(3,9)"]))) == ["x_1"]


def test_a_size_that_equals_another_by_chance_is_kept_apart(tmp_path):
    file = write_op(tmp_path, "rows[:4] + wt[:T, :D].sum(0), torch.arange(T), torch.arange(D)")
    graph = graph_of(file, sets=["T=8,D=8"], ranges=["T=4..8"])
    assert [n["shape"] for n in graph if n["op"] == "iota"] == [["T"], [8]]


@pytest.mark.parametrize(
    ("body", "fixed"),
    [
        ("x * alpha + window", [False, False]),
        ("x * (1 - alpha) + alpha, x.clamp(max=window)", [True, False]),
        ("F.rms_norm(x, (D,), eps=alpha), x[:, :window]", [True, True]),
        ("x * flag if flag else y", [True]),
    ],
)
def test_a_python_number_is_an_operand_or_else_fixed(tmp_path, body, fixed):
    graph = graph_of(file := write_op(tmp_path, body), ranges=["T=5..99"])
    scalars = [i for i, node in enumerate(graph) if node["op"] == "scalar"]
    assert [graph[i]["attributes"]["fixed"] for i in scalars] == fixed
    assert [not any(i in node["inputs"] for node in graph) for i in scalars] == fixed
    assert_means_the_op(graph, file, {"T": 14})


def test_a_write_to_an_input_is_an_update_that_later_reads_see(tmp_path):
    body = """
        before, late = x.sum(1), x[:, 2]
        x[:, 1:3] = y[:, :2]
        x.index_copy_(2, torch.arange(2), y[..., 4:6])
        unit += late[:, None]
        before
    """
    graph = graph_of(file := write_op(tmp_path, body), ranges=["T=4..99"])
    assert [n["attributes"]["index"] for n in graph if n["op"] == "update"] == [0, 2]
    assert_means_the_op(graph, file, {"T": 14})


def test_batch_norm_updates_its_statistics_in_train_mode(tmp_path):
    init = "self.norm = nn.BatchNorm1d(4)"
    file = write_module(tmp_path, init, "return self.norm(x)", "torch.randn(5, 4, T)")
    graph = graph_of(file, train=True, ranges=["T=1..99"])
    assert ops_of(graph).count("update") == 3
    assert_means_the_op(graph, file, {"T": 7}, train=True)


def test_nodes_have_the_ops_names_and_lines_and_are_the_same_on_real_tensors(tmp_path):
    init = "self.up = nn.Linear(4, 6); self.net = nn.Sequential(nn.GELU(), nn.Conv1d(T, 2, 1))"
    file = write_module(tmp_path, init, "return self.net(self.up(x))", "torch.randn(3, T, 4)")
    graph = graph_of(file)
    assert [(n["name"], n["source"]) for n in graph if n["op"] in ("linear", "gelu")] == [
        ("up", "module.py:8"),
        ("net_0", "module.py:8"),
    ]
    assert problems_of(file)[0].device.type == "meta"
    assert trace_op([Problem(OpRequest(str(file)), {}, CPU)], None).graph == graph


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("x * x.max().item()", "reads a tensor's value at op.py:14"),
        ("x if x.sum() > 0 else -x", "reads a tensor's value"),
        ("x * gain.tolist()[0]", "reads a tensor's value"),
        ("x + torch.rand_like(x)", "draws random numbers"),
        ("F.dropout(x, 0.5)", "draws random numbers"),
        ("x * OUTSIDE", "neither an input nor the model's"),
        ("sum(x * i for i in range(90))", "more than 100 operators"),
        ("x * math.log(T)", "no sum of products"),
        ("x[:, : T // 2]", "no sum of products"),
        ("x.sin() if T < 400 else x.cos()", "something else with T=400"),
        ("torch.stack([x[:, i].exp() for i in range(T)])", "something else"),
    ],
)
def test_an_op_without_a_graph_says_why(tmp_path, body, reason, monkeypatch):
    monkeypatch.setattr("oracle.graph.recorder.MOST_OPERATORS", 100)
    high = 9 if "range(T)" in body else 400
    traced = trace(write_op(tmp_path, body, "OUTSIDE = torch.ones(D)"), ranges=[f"T=4..{high}"])
    assert traced.graph is None
    assert reason in traced.untraced


def random_views(chooser, name):
    """Statements that rearrange a tensor of any shape."""
    for _ in range(chooser.randint(2, 6)):
        a, b, n = (f"{chooser.randrange(12)} % {name}.ndim" for _ in range(3))
        yield f"{name} = " + chooser.choice(
            [
                f"{name}.transpose({a}, {b})",
                f"{name}.unsqueeze({a}) if {name}.ndim < 6 else {name}",
                f"{name}.flatten({a}) + 1",
                f"{name}.reshape({name}.shape[::-1])",
                f"{name}.narrow({a}, {name}.shape[{a}] // 3, ({name}.shape[{a}] + 1) // 2)",
                f"{name}.movedim({a}, 0)[::2]",
                f"torch.cat([{name}, -{name}], {a})",
                f"{name}.repeat_interleave(2, {n})",
                f"{name}[None].expand(2, *{name}.shape) if {name}.ndim < 6 else {name}",
                f"{name} * torch.arange({name}.shape[-1]) * ({name} > 0)",
            ]
        )


@pytest.mark.parametrize("seed", range(12))
def test_random_views_mean_the_same_as_results_and_as_masks(tmp_path, seed):
    chooser = random.Random(seed)
    lines = []
    for name in ("r0", "r1", "r2", "r3"):
        lines += [f"{name} = x", *random_views(chooser, name)]
    lines += [
        "shown = (r3 > 0).flatten(0, -2)[:, :9] if r3.ndim > 1 else r3[None, :9] > 0",
        "queries, keys = (q[:, :, :1].expand(B, H, n, D).cumsum(2) for n in shown.shape)",
        "r0, r1, r2, sdpa(queries, keys, keys, shown)",
    ]
    file = write_op(tmp_path, "\n".join(lines))
    length = chooser.choice([1, 2, 6])
    assert_means_the_op(graph_of(file, sets=[f"T={length}"]), file, {"T": length})
