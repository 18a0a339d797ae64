"""`hawkeye suite`: what it commits, what it skips, and what it calls a regression."""

import json
import shutil
import signal
import threading
from xml.etree import ElementTree

import pytest
from affine import OP, attempt, kernel
from conftest import ROOT, Hawkeye
from model_server import ModelServer

QUICK = ["--arch", "cpu", "--no-library", "--tune-time", "0", "--out", "out", "--json"]
SLOW, FAST, WRONG = kernel(passes=60), kernel(), kernel("y[i] = x[i]")


def write_suite(hawkeye, *entries, **top):
    suite = {"version": 1, "baseline": "none", "ops": list(entries)} | top
    return hawkeye.write("suite.json", json.dumps(suite))


def jobs_of(result):
    return {job["id"]: job for job in result.json["jobs"]}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A suite whose first run was killed while the model thought, and then run again."""
    hawkeye = Hawkeye(tmp_path_factory.mktemp("suite"))
    hawkeye.write("ops/affine.py", OP)
    hawkeye.write("ops/10_hard.py", OP)
    write_suite(hawkeye, {"op": "ops", "shapes": ["N=32768"]}, baseline="eager", turns=2)
    asked, killed = threading.Event(), threading.Event()

    def stall(_):
        asked.set()
        killed.wait(60)
        return "Nobody hears this."

    script = [attempt(WRONG), stall, attempt(WRONG), attempt(FAST)]
    with ModelServer(script) as server:
        hawkeye.suite = ["suite", "suite.json", *QUICK, *server.flags()]
        driver = hawkeye.start(*hawkeye.suite)
        assert asked.wait(300)
        driver.send_signal(signal.SIGKILL)
        driver.communicate()
        killed.set()
        hawkeye.result = hawkeye(*hawkeye.suite, expect=1)
        hawkeye.server = server
        yield hawkeye


def test_resumes_and_commits_only_what_is_correct(first):
    hard, affine = first.result.json["jobs"]
    assert (hard["id"], hard["status"]) == ("10_hard/cpu-N=32768", "failed")
    assert (affine["status"], affine["action"]) == ("passed", "added")
    assert first.server.requests[2].results[-1].startswith("wrong")  # From before the kill.
    assert (first.folder / "kernels/affine/cpu-N=32768.cpp").read_text() == FAST
    assert not list(first.folder.glob("kernels/10_hard/*.cpp"))


def test_its_folder_stands_for_its_runs(first):
    episodes = [json.loads(line) for line in first("dataset", "out", expect=0).stdout.splitlines()]
    assert [episode["evaluations"][-1]["status"] for episode in episodes] == ["wrong", "correct"]
    assert first("report", "out", expect=0).stdout == "out/report.html\n"
    page = (first.folder / "out/report.html").read_text()
    assert '"name":"10_hard"' in page and '"name":"affine"' in page


def test_the_three_summaries_agree(first):
    results = json.loads((first.folder / "out/results.json").read_text())
    speedup = results["jobs"][1]["speedup"]
    assert results["pass_rate"] == results["fast_p"]["0"] == 0.5
    assert results["fast_p"]["1"] == (speedup > 1) / 2
    assert results["geometric_mean"] == pytest.approx(speedup)
    suite = ElementTree.parse(first.folder / "out/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite.find("testcase/failure/..").get("name") == "10_hard/cpu-N=32768"
    summary = (first.folder / "out/summary.md").read_text()
    assert "1 of 2 passed" in summary and f"| {speedup:.2f}x |" in summary


def test_an_unchanged_suite_needs_no_model_or_python_in_any_checkout(first, hawkeye):
    shutil.copytree(first.folder, hawkeye.folder, dirs_exist_ok=True)
    shutil.rmtree(hawkeye.folder / "out")
    calls = len(first.server.requests)
    again = hawkeye(*first.suite, "--python", "/absent", expect=1)
    assert [job["action"] for job in again.json["jobs"]] == ["unchanged", "unchanged"]
    assert again.json["geometric_mean"] == first.result.json["geometric_mean"]
    gated = hawkeye(*first.suite, "--min-speedup", "1e6", expect=1)
    assert "below the minimum" in gated.json["jobs"][1]["reason"]
    assert len(first.server.requests) == calls

    hawkeye.write("ops/affine.py", OP + "# edited\n")
    edited = hawkeye(*first.suite, "--python", "/absent", expect=3)
    assert [job["status"] for job in edited.json["jobs"]] == ["failed", "error"]


@pytest.mark.slow
def test_committed_kernels_only_get_faster_and_a_regression_fails(hawkeye):
    hawkeye.write("affine.py", OP)
    hawkeye.write("broken.py", "raise ValueError('<b> & \\x01 \\uffff \\ufffe |')")
    hawkeye.write("slow.cpp", SLOW)
    hawkeye.write("fast.cpp", FAST)
    committed = {"kept": FAST, "replaced": SLOW, "spoilt": WRONG}
    for name, source in committed.items():
        hawkeye.write(f"kernels/{name}/cpu.cpp", source)
    kept = {"op": "affine.py", "name": "kept"}
    write_suite(
        hawkeye,
        {"op": "broken.py"},
        kept | {"from": "slow.cpp"},
        {"op": "affine.py", "name": "replaced", "from": "fast.cpp"},
        {"op": "affine.py", "name": "spoilt"},
    )
    jobs = jobs_of(hawkeye("suite", "suite.json", *QUICK, expect=1))
    assert [(job["status"], job["action"]) for job in jobs.values()] == [
        ("error", "none"),
        ("passed", "kept"),
        ("passed", "replaced"),
        ("regressed", "none"),
    ]
    now = [(hawkeye.folder / f"kernels/{name}/cpu.cpp").read_text() for name in committed]
    assert now == [FAST, FAST, WRONG]
    assert "<b> &" in ElementTree.parse(hawkeye.folder / "out/junit.xml").findtext(".//error")
    assert "<b>" not in (hawkeye.folder / "out/summary.md").read_text()

    write_suite(hawkeye, kept)
    hawkeye.write("kernels/kept/cpu.cpp", SLOW)
    for _ in range(2):  # It is not forgotten.
        (job,) = hawkeye("suite", "suite.json", *QUICK, expect=1).json["jobs"]
        assert job["status"] == "regressed" and "when it was committed" in job["reason"]


@pytest.mark.parametrize(
    ("entry", "field"),
    [
        ({}, "op"),
        ({"op": "absent.py"}, "op"),
        ({"op": "affine.py"}, "op"),
        ({"op": "affine.py", "name": "../up"}, "name"),
        ({"op": "affine.py", "shape": ["N=4"]}, "shape"),
        ({"op": "affine.py", "shapes": [4]}, "shapes"),
        ({"op": "affine.py", "arch": "sm_9"}, "arch"),
        ({"op": "affine.py", "turns": "many"}, "turns"),
        ({"op": "affine.py", "baseline": "fast"}, "baseline"),
        ({"op": "affine.py", "range": "N=4"}, "range"),
        ({"op": "affine.py", "against": "absent.py"}, "against"),
    ],
)
def test_a_mistake_names_its_entry_and_field(hawkeye, entry, field):
    hawkeye.write("affine.py", OP)
    write_suite(hawkeye, {"op": "affine.py"}, entry)
    assert f'"ops[1].{field}"' in hawkeye("suite", "suite.json", *QUICK, expect=2).stderr
    assert not (hawkeye.folder / "out").exists()


def test_a_folder_is_a_suite_in_the_order_of_its_numbers(hawkeye):
    for name in ["level1/10_b.py", "level1/9_a.py", "level2/mine/op.py"]:
        hawkeye.write(f"problems/{name}", OP)
    hawkeye.write("problems/level1/helpers.py", "")
    result = hawkeye("suite", "problems", "--arch", "gfx942", "--json", expect=3)
    assert list(jobs_of(result)) == [
        "level1/9_a/gfx942",
        "level1/10_b/gfx942",
        "level2/mine/gfx942",
    ]
    assert "is not gfx942" in result.stderr


def test_arch_selects_among_the_example_s_jobs(hawkeye):
    suite = ROOT / "examples/ci/suite.json"
    result = hawkeye("suite", suite, *QUICK, "--python", "/absent", "--kernels", "k", expect=3)
    assert list(jobs_of(result)) == [
        "gelu_bias/cpu",
        "linear_attention/cpu-T=256",
        "linear_attention/cpu-T=1024",
    ]
