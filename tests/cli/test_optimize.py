"""`hawkeye optimize`: the loop, the library, the pool, replay and bad input."""

import json
import socket
from pathlib import Path

import pytest
from affine import attempt, events, kernel, write_op
from model_server import Fault, ModelServer

ROOT = Path(__file__).parents[2]
QUICK = ["--arch", "cpu", "--baseline", "eager"]


def test_the_right_kernel_wins_after_three_faulty_ones(hawkeye, tmp_path, arch):
    gpu = arch != "cpu"
    statements = {
        "compile_error": "y[i] = undeclared",
        "wrong": "y[i] = x[i] * 3",
        "crash": "y[i + (1LL << 42)] = x[i]",
        "correct": "y[i] = x[i] * 3 + 1",
    }
    sources = [kernel(statement, gpu=gpu) for statement in statements.values()]
    flags = ["--arch", arch, "--baseline", "eager"]
    with ModelServer(map(attempt, sources)) as server:
        result = hawkeye("optimize", write_op(tmp_path), *flags, *server.flags(), "--json")

    assert result.code == 0, result.stderr
    for request, status in zip(server.requests[1:], statements, strict=True):
        assert request.results[-1].startswith(status)
    assert "undeclared" in server.requests[1].results[-1]
    outcome = result.json
    best = outcome["best"]
    assert (best["status"], best["origin"], outcome["turns"]) == ("correct", "model", 4)
    assert Path(best["kernel"]).read_text() == sources[-1]
    assert Path(outcome["run"]).parent.name == "hawkeye-runs"
    assert best["speedup"] > 0
    assert best["counters"] or not gpu, best["counters_note"]
    assert 0 < best["sustained_us"] < 100 * best["time_us"]
    assert 200 < best["sustained_clock_mhz"] < 4000 if gpu else best["sustained_clock_mhz"] is None
    assert len(events(Path(outcome["run"]), "remeasured")) == 1


def test_with_no_model_the_library_serves_an_op_of_any_name(hawkeye, tmp_path):
    op = tmp_path / "mine.py"
    op.write_text((ROOT / "examples/linear_attention.py").read_text())
    result = hawkeye("optimize", op, *QUICK, "--set", "T=96", "--tune-time", "0", "--out", "run")
    assert result.code == 0, result.stderr
    for words in ("library linear_attention/cpu.cpp", "vs eager", "No model", "run/best.cpp"):
        assert words in result.stdout


# The eager variant is the faster one only after a rest. A verified call follows a longer one.
TIRING = """
#include <chrono>
#include <thread>
constexpr bool kEager = false;  // tune: true
static void work() {
  using namespace std::chrono;
  static steady_clock::time_point last;
  const bool is_rested = steady_clock::now() - last > microseconds(50);
  std::this_thread::sleep_for(milliseconds(!kEager ? 20 : is_rested ? 16 : 40));
  last = steady_clock::now();
}
"""


@pytest.mark.slow
def test_sustained_load_decides_the_tuners_last_round(hawkeye, tmp_path):
    hawkeye.write("mine.cpp", TIRING + kernel().replace("  return", "  work();\n  return"))
    flags = ["--from", "mine.cpp", "--out", "run", "--json"]
    best = hawkeye("optimize", write_op(tmp_path), *QUICK, *flags, expect=0).json["best"]
    assert best["provenance"] == "user mine.cpp"
    assert 20e3 < best["sustained_us"] < 30e3
    variant = events(tmp_path / "run", "candidate")[-1]
    assert variant["verdict"]["time_us"] < best["time_us"]
    assert variant["over_best"]["value"] < 0.8


def test_a_tuned_winner_goes_to_the_pool_and_can_be_replayed(hawkeye, tmp_path):
    op = write_op(tmp_path)
    knob = kernel(passes=300).replace("= 300;", "= 300;  // tune: 1, 0, 300")
    (tmp_path / "mine.cpp").write_text(knob)
    first = hawkeye("optimize", op, *QUICK, "--from", "mine.cpp", "--out", "first", "--json").json
    assert first["best"]["provenance"] == "user mine.cpp, tuned"
    assert "kPasses = 1;" in (tmp_path / "first/best.cpp").read_text()

    gated = hawkeye("optimize", op, *QUICK, "--tune-time", "0", "--min-speedup", "1e6", "--json")
    assert gated.code == 1
    assert gated.json["best"]["provenance"].startswith("library pool/affine-")
    assert "--min-speedup" in gated.json["reason"]

    op.unlink()
    replayed = hawkeye("optimize", "--replay", "first", "--set", "N=70001", "--json").json
    assert [candidate["status"] for candidate in replayed["candidates"]] == ["correct"] * 2
    assert replayed["best"]["provenance"] == "user mine.cpp, tuned"
    assert replayed["best"]["shapes"][0]["set"] == "N=70001"


@pytest.mark.slow
def test_a_pooled_kernel_meets_todays_checks_before_it_is_reused(hawkeye, tmp_path):
    flags = [write_op(tmp_path), *QUICK, "--tune-time", "0", "--json"]
    hawkeye("optimize", *flags, "--from", hawkeye.write("mine.cpp", kernel()), expect=0)
    # A fault that older checks would have let into the pool.
    (entry,) = tmp_path.glob("data/hawkeye/pool/cpu/*.json")
    entry.write_text(entry.read_text().replace("  float* y =", "  static float* y ="))

    again = hawkeye("optimize", *flags, "--out", "again", expect=1).json
    (candidate,) = events(tmp_path / "again", "candidate")
    assert again["best"] is None
    assert "at other addresses" in candidate["verdict"]["reason"]


def test_with_no_model_and_no_match_it_says_how_to_configure_one(hawkeye, tmp_path):
    result = hawkeye("optimize", write_op(tmp_path), *QUICK, "--json")
    assert result.code == 1
    assert result.json["best"] is None
    assert "--model" in result.stderr


@pytest.mark.slow
def test_a_winner_that_fails_its_last_measurement_gives_way(hawkeye, tmp_path):
    script = [attempt(kernel()), attempt(kernel("y[i] = x[i]")), Fault(401)]
    with ModelServer(script) as server:
        hawkeye("optimize", write_op(tmp_path), *QUICK, *server.flags(), "--out", "run", expect=3)
    # Pretend that the wrong kernel had slipped through once.
    log = tmp_path / "run/events.jsonl"
    right, wrong = events(log.parent, "candidate")
    lucky = wrong | {"verdict": right["verdict"], "improved": True}
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    log.write_text("".join(json.dumps(lucky if e == wrong else e) + "\n" for e in lines))

    result = hawkeye("optimize", "--resume", "run", "--model", "none", "--json", expect=0)
    assert "candidate 2 failed when measured again" in result.stderr
    assert result.json["best"]["id"] == 1
    assert (tmp_path / "run/best.cpp").read_text() == kernel()


def test_a_broken_op_costs_no_token_and_leaves_no_folder(hawkeye, tmp_path):
    (tmp_path / "broken.py").write_text("import torch\n\n1 / 0\n")
    with ModelServer() as server:
        result = hawkeye("optimize", "broken.py", *QUICK, *server.flags())
    assert result.code == 2
    assert "broken.py" in result.stderr and "ZeroDivisionError" in result.stderr
    assert server.count == 0
    assert not (tmp_path / "hawkeye-runs").exists()


def test_an_unreachable_server_is_exit_3(hawkeye, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        flags = ["--model", "local/test", "--base-url", url, "--out", "run"]
        result = hawkeye("optimize", write_op(tmp_path), *QUICK, *flags)
    assert result.code == 3
    assert "127.0.0.1" in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name an op file"),
        (["absent.py"], "absent.py"),
        (["affine.py", "--arch", "sm_1"], "sm_90"),
        (["affine.py", "--turns", "-1"], "--turns"),
        (["affine.py", "--max-time", "soon"], "30m"),
        (["affine.py", "--min-speedup", "nan"], "above 0"),
        (["affine.py", "--min-speedup", "2", "--compile-only"], "no speed-up"),
        (["affine.py", "--from", "absent.cpp"], "absent.cpp"),
        (["affine.py", "--context", "absent"], "--context"),
        (["affine.py", "--prompts", "absent"], "--prompts"),
        (["affine.py", "--out", "."], "not an empty folder"),
        (["affine.py", "--resume", "."], "excludes"),
        (["--resume", "."], "not a run"),
        (["--replay", "absent"], "not a run"),
    ],
)
def test_bad_usage_is_exit_2_and_writes_nothing(hawkeye, tmp_path, arguments, message):
    write_op(tmp_path)
    result = hawkeye("optimize", *arguments)
    assert result.code == 2
    assert message in result.stderr
    assert not (tmp_path / "hawkeye-runs").exists()
    assert not (tmp_path / "events.jsonl").exists()
