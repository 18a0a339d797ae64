"""`hawkeye synth`: its filters, its seed, and a model as the composer."""

import json
import runpy

import pytest
import torch
from conftest import ROOT
from model_server import Call, ModelServer, call
from worker_protocol import Refused, Worker

HELD_OUT = """
import torch

class Model(torch.nn.Module):
    def forward(self, a, b):
        return (a @ b).relu()

def get_inputs():
    return [torch.randn(3, 5), torch.randn(5, 7)]
"""


def journal(folder):
    lines = map(json.loads, (folder / "synth.jsonl").read_text().splitlines())
    return sorted(lines, key=lambda line: line["number"])


def propose(sizes, *steps):
    steps = [{"operator": step} if isinstance(step, str) else step for step in steps]
    return call("propose_task", input=sizes, steps=steps)


@pytest.mark.parametrize("count", [10, pytest.param(200, marks=pytest.mark.slow)])
def test_a_seed_gives_the_same_distinct_loadable_tasks(hawkeye, tmp_path, count):
    flags = ["--count", count, "--seed", 3, "--no-run", "--arch", "sm_90", "--json"]
    first = hawkeye("synth", "--out", "a", *flags)
    assert first.code == 0, first.stderr
    assert hawkeye("synth", "--out", "b", "--jobs", 2, *flags).code == 0
    assert journal(tmp_path / "a") == journal(tmp_path / "b")
    assert first.json["proposed"] == count + first.json["dropped"]["duplicate"]
    files = sorted((tmp_path / "a").glob("*.py"))
    assert len({file.stem.split("_", 1)[1] for file in files}) == count
    for file in files:
        assert file.read_text() == (tmp_path / "b" / file.name).read_text()
        op = runpy.run_path(str(file))
        with torch.device("meta"):
            assert (
                op["Model"](*op["get_init_inputs"]())(*op["get_inputs"]()).shape[0] == op["BATCH"]
            )


def test_each_filter_drops_its_own(hawkeye, tmp_path):
    (tmp_path / "held_out.py").write_text(HELD_OUT)
    heavy = {"operator": "conv2d", "out": 256, "kernel": 5, "stride": 1}
    proposals = [
        propose([64], "__import__('os')"),
        Call("propose_task", "{"),
        propose([64], {"operator": "linear", "out": 32}, "relu"),
        propose([64], {"operator": "softmax", "axis": -1}, {"operator": "sum", "axis": -1}),
        propose([256], "gelu", "bias"),
        propose([512], "gelu", "bias"),
        propose([256, 64, 64], heavy),
        propose([16, 32], "layer_norm", "gate"),
    ]
    flags = ["--count", 2, "--out", "out", "--arch", "cpu", "--baseline", "eager", "--json"]
    window = ["--min-ms", 0.2, "--max-ms", 10, "--exclude", "held_out.py"]
    with ModelServer([proposals[:2], proposals[2:]]) as server:
        result = hawkeye("synth", *flags, *window, *server.flags())
    assert result.code == 0, result.stderr
    assert "no operator" in server.requests[1].results[0]
    lines = journal(tmp_path / "out")
    fates = ["invalid", "invalid", "excluded", "self_test", None, "duplicate", "too_slow", None]
    assert [line.get("dropped") for line in lines] == fates
    assert sum(result.json["dropped"].values()) == 6
    assert [200 <= line["baseline_us"]["eager"] <= 10_000 for line in lines if "file" in line] == [
        True
    ] * 2


def test_the_oracle_says_the_words_that_the_filters_go_by(tmp_path):
    causes = {  # The body of `forward`, and the length of x.
        "out of memory": ("raise MemoryError", 64),
        "of memory to verify": ("return x + 1", 2**42),
        " is random: ": ("return x + torch.rand_like(x)", 64),
        "cannot be verified": ("return x * 0", 64),
        "would pass": ("return torch.cat([x, x[:4] * 1e-20])", 64),
        "the check is loose": ("return x + 4e6 - 4e6", 64),
        "most likely for memory": ("os.kill(os.getpid(), 9)", 64),
    }
    assert causes.keys() == json.loads((ROOT / "src/synth/filter_words.json").read_text()).keys()
    with Worker(tmp_path) as worker:
        for number, (words, (body, size)) in enumerate(causes.items()):
            op = tmp_path / f"op{number}.py"
            op.write_text(
                f"import os, torch\nclass Model(torch.nn.Module):\n  def forward(self, x): {body}\n"
                f"def get_inputs(): return [torch.randn({size})]\n"
            )
            try:
                said = " ".join(worker.open(op)["warnings"])
            except Refused as refusal:
                said = str(refusal)
            assert next(each for each in causes if each in said) == words


def test_bad_orders_touch_nothing(hawkeye, tmp_path):
    (tmp_path / "full").mkdir()
    (tmp_path / "full" / "notes").write_text("mine")
    for flags in (
        ["--out", "full"],
        ["--out", "new", "--exclude", "absent"],
        ["--out", "new", "--exclude", "full"],
        ["--out", "new", "--min-ms", 200],
    ):
        assert hawkeye("synth", "--count", 1, "--arch", "cpu", *flags).code == 2
    assert not (tmp_path / "new").exists()
    assert [file.name for file in (tmp_path / "full").iterdir()] == ["notes"]


@pytest.mark.gpu
def test_tasks_pass_every_filter_on_the_gpu(hawkeye, tmp_path):
    assert hawkeye("synth", "--count", 4, "--out", "out", "--jobs", 4).code == 0
    for line in journal(tmp_path / "out"):
        assert "dropped" in line or line["baseline_us"].keys() == {"eager", "compile"}
