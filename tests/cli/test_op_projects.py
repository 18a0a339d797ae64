"""A named op that is spread over several files, through every command that takes one."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from affine import attempt, events, kernel
from conftest import Hawkeye
from model_server import ModelServer
from test_export import load
from test_op_forms import CACHE, CACHE_KERNEL

QUICK = ["--arch", "cpu", "--baseline", "none", "--no-library", "--tune-time", "0", "--json"]
OP = "project/ops/op.py:Affine"
SHIFT = "project/ops/shift.bin"
PROJECT = {
    "project/ops/op.py": """import torch
from ..layers import Affine, Config
torch.set_default_dtype(torch.float64)
def get_inputs(): return [torch.randn(4096, dtype=torch.float32)]
def get_init_inputs(): return [Config()]
""",
    "project/layers.py": """import torch
GAIN = 3
class Config:
    def __init__(self): self.notes, self.eps = "x" * 300, 1.25e-7
    def __repr__(self): return "Config"
class Unused(torch.nn.Module): pass
class Affine(torch.nn.Module):
    def __init__(self, config):
        super().__init__()
        self.shift, self.kind = open("shift.bin", "rb").read()[1], torch.get_default_dtype()
    def forward(self, x):
        return x * GAIN + self.shift
""",
}


def write_project(hawkeye):
    for name, text in PROJECT.items():
        hawkeye.write(name, text)
    (hawkeye.folder / SHIFT).write_bytes(b"\xff\x01")
    hawkeye.write("k.cpp", kernel())
    return hawkeye


def edit(hawkeye):
    (hawkeye.folder / SHIFT).write_bytes(b"\xff\x02")


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    monkeypatch.setenv("HAWKEYE_STRICT", "1")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    hawkeye = write_project(Hawkeye(tmp_path_factory.mktemp("project")))
    with ModelServer([attempt(kernel())]) as server:
        hawkeye("optimize", OP, *QUICK, "--out", "run", *server.flags(), expect=0)
    hawkeye.briefing = server.requests[0].text
    return hawkeye


@pytest.fixture
def project(finished, hawkeye):
    """A copy of the finished run and its project, to spoil."""
    shutil.copytree(finished.folder, hawkeye.folder, dirs_exist_ok=True, symlinks=True)
    log = hawkeye.folder / "run/events.jsonl"
    log.write_text(log.read_text().replace(str(finished.folder), str(hawkeye.folder)))
    copies = hawkeye.folder / "run/sources"
    os.renames(f"{copies}{finished.folder}", f"{copies}{hawkeye.folder}")
    return hawkeye


def test_the_model_sees_the_graph_the_source_and_the_settings(finished):
    for part in ["a call of `Affine`", "x * GAIN + self.shift", "GAIN = 3", "eps=1.25e-07",
                 "self.shift = 1", "= mul(%"]:  # fmt: skip
        assert part in finished.briefing
    assert "class Unused" not in finished.briefing
    assert json.loads(finished("dataset", "run", expect=0).stdout)["op"] == "Affine"
    assert "x * GAIN" in (finished.folder / finished("report", "run").stdout.strip()).read_text()


def test_an_edit_voids_the_run_until_it_is_replayed(project):
    edit(project)
    for command in (["optimize", "--resume", "run"], ["export", "run"]):
        assert "shift.bin changed" in project(*command, expect=2).stderr
    project("optimize", "--replay", "run", "--out", "again", expect=1)
    assert events(project.folder / "again", "candidate")[0]["verdict"]["status"] == "wrong"


@pytest.mark.slow
def test_the_run_and_its_export_outlive_the_project(project):
    shutil.rmtree(project.folder / "project")
    project("optimize", "--replay", "run", "--out", "again", expect=0)
    project("export", "again", "--out", "out", expect=0)
    for run in ("run", "again"):
        shutil.rmtree(project.folder / run)
    project("eval", "out", "--quick", "--no-counters", expect=0)

    before = os.getcwd(), list(sys.path), torch.get_default_dtype()
    export = load(project.folder / "out")
    model, x = export.ModelNew(*export.op.get_init_inputs()), torch.randn(4096)
    torch.testing.assert_close(model(x), x * 3 + 1)
    assert isinstance(model, export.op.Affine) and model.kind == torch.float64
    assert before == (os.getcwd(), sys.path, torch.get_default_dtype())

    copy = shutil.copytree(project.folder / "out", project.folder / "edited")
    (copy / "sources" / SHIFT).write_bytes(b"\x00\x01")
    with pytest.raises(RuntimeError, match=r"shift\.bin was edited"):
        load(copy).ModelNew(*export.op.get_init_inputs())(x)


@pytest.mark.slow
def test_a_suite_and_the_pool_follow_the_sources(hawkeye):
    write_project(hawkeye)
    # Where there is a graph, that is the pool's key.
    untraceable = PROJECT["project/layers.py"].replace("x * GAIN", "x * (GAIN + 0 * x[0].item())")
    hawkeye.write("project/layers.py", untraceable)
    hawkeye.write("suite.json", json.dumps({"ops": [{"op": OP, "from": "k.cpp"}]}))
    suite = ["suite", "suite.json", *QUICK]
    assert hawkeye(*suite, expect=0).json["jobs"][0]["id"] == "Affine/cpu"
    assert hawkeye(*suite, "--python", "/absent", expect=0).json["jobs"][0]["action"] == "unchanged"
    hawkeye.write("project/layers.py", untraceable + "# edited\n")
    assert hawkeye(*suite, expect=0).json["jobs"][0]["action"] == "kept"
    assert len(list(hawkeye.folder.glob("hawkeye-runs/suite/runs/Affine/*"))) == 2
    assert len(list(hawkeye.folder.glob("data/hawkeye/pool/cpu/Affine-*"))) == 2


def ask(server, request):
    print(json.dumps(request), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())


def test_the_judge_loads_an_op_again_after_an_edit(hawkeye):
    write_project(hawkeye)
    with hawkeye.start("judge", *QUICK[:4], stdin=subprocess.PIPE) as judge:
        judge.stdout.readline()
        assert ask(judge, {"op": OP, "source": kernel()})["verdict"]["status"] == "correct"
        edit(hawkeye)
        assert ask(judge, {"op": OP, "source": kernel()})["verdict"]["status"] == "wrong"


@pytest.mark.slow
def test_an_mcp_client_names_an_op_and_cannot_continue_a_void_run(project):
    def open_op(path):
        call = {"name": "open_op", "arguments": {"path": path}}
        reply = ask(server, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        return reply["result"]["content"][0]["text"]

    edit(project)
    with project.start("mcp", *QUICK[:5], "--compile-only", stdin=subprocess.PIPE) as server:
        assert "shift.bin changed" in open_op("run")
        assert "# The op: Affine" in open_op(OP)


@pytest.mark.slow
def test_a_worker_that_lacks_the_files_is_sent_them(hawkeye):
    write_project(hawkeye)
    # An ssh to this machine, on which the project's paths lead nowhere.
    ssh = 'for last; do :; done\nsed -u "s#/project/#/elsewhere/#g" | sh -c "$last"'
    hawkeye.write("bin/ssh", f"#!/bin/sh\n{ssh}\n").chmod(0o755)
    path = {"PATH": f"{hawkeye.folder}/bin:{os.environ['PATH']}"}
    place = ["--on", f"ssh://host{hawkeye.binary}", "--quick", "--no-counters"]
    hawkeye("eval", OP, "k.cpp", *QUICK[:4], *place, env=path, expect=0)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A run of each, from one start of PyTorch."""
    hawkeye = Hawkeye(tmp_path_factory.mktemp("kinds"))
    boxed = "def boxed(x, cache):\n    cache.more = Layer(None, None)\n    return step(x, cache)\n"
    hawkeye.write("cache.py", CACHE + boxed)
    hawkeye.write("cache.cpp", CACHE_KERNEL)
    hawkeye.write("k.cpp", kernel())
    hawkeye.write(
        "factory.py",
        "import torch\nclass Affine(torch.nn.Module):\n"
        "    def forward(self, x): return x * 3 + 1\n"
        "def Model(depth): return torch.nn.Sequential(*[Affine()] * depth)\n"
        "def get_inputs(): return [torch.randn(4096)]\ndef get_init_inputs(): return [1]\n",
    )
    entries = [
        {"op": "cache.py:step", "from": "cache.cpp", "range": "ROWS=1..9"},
        {"op": "cache.py:boxed", "from": "cache.cpp"},
        {"op": "factory.py", "from": "k.cpp"},
    ]
    hawkeye.write("suite.json", json.dumps({"ops": entries}))
    jobs = hawkeye("suite", "suite.json", *QUICK, expect=0).json["jobs"]
    hawkeye.runs = {job["id"].split("/")[0]: job["run"] for job in jobs}
    return hawkeye


def test_an_exported_function_leaves_a_cache_as_pytorch_does(runs):
    runs("export", runs.runs["step"], "--out", "step", expect=0)
    export = load(runs.folder / "step")
    caches = []
    for function in (export.op.step, export.ModelNew()):
        torch.manual_seed(0)
        cache = export.op.Cache(2)
        for _ in range(4):
            cache.history.clear()
            assert function(torch.randn(1, 16), cache=cache)[1] is cache
        caches.append([cache.layers[0].keys, cache.layers[0].total, cache.history, cache.seen])
    torch.testing.assert_close(*caches)


def test_an_export_refuses_a_change_that_it_cannot_repeat(runs):
    assert "changes cache.more" in runs("export", runs.runs["boxed"], expect=2).stderr


@pytest.mark.slow
def test_an_exported_factory_guards_its_arguments(runs):
    runs("export", runs.runs["factory"], "--out", "factory", expect=0)
    export, x = load(runs.folder / "factory"), torch.randn(4096)
    assert isinstance(export.ModelNew(1), torch.nn.Sequential)
    torch.testing.assert_close(export.ModelNew(1)(x), x * 3 + 1)
    with pytest.raises(RuntimeError, match="depth = 2"):
        export.ModelNew(2)(x)
