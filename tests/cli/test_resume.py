"""A run survives being cut off, and its budgets count across sittings."""

import random
import signal
import threading
import time

import pytest
from affine import attempt, events, kernel, write_op
from model_server import Fault, ModelServer, Reply, call

QUICK = ["--arch", "cpu", "--baseline", "eager", "--out", "run", "--json"]


def replies_in(request):
    return sum(message["role"] == "assistant" for message in request.body["messages"])


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_killed_at_random_points_it_loses_nothing(hawkeye, tmp_path, kills):
    chance = random.Random(kills)
    turns, run = 2 * kills + 2, tmp_path / "run"
    asked = threading.Event()
    sources = [f"// {turn}\n{kernel()}" for turn in range(turns)]

    def script(request):
        turn = replies_in(request)
        assert turn == len(events(run, "reply")), "a stored reply was asked for again"
        asked.set()
        return attempt(sources[turn])

    with ModelServer(script) as server:
        arguments = [write_op(tmp_path), *QUICK, *server.flags(), "--turns", turns]
        arguments += ["--plateau", "1000"]
        for kill in range(kills):
            asked.clear()
            process = hawkeye.start("optimize", *arguments)
            if kill % 4 == 3:
                time.sleep(chance.uniform(0, 3))  # While it starts.
            else:
                assert asked.wait(120)
                time.sleep(chance.uniform(0, 1) ** 3)
            process.kill()
            process.communicate()
            with (run / "events.jsonl").open("a") as log:
                log.write('{"type": "torn' * (kill % 2))
            arguments = ["--resume", "run", "--json"]
        outcome = hawkeye("optimize", *arguments).json

    assert (outcome["turns"], outcome["best"]["status"]) == (turns, "correct")
    assert [(run / c["file"]).read_text() for c in events(run, "candidate")] == sources
    assert len(events(run, "reply")) == turns
    assert len(events(run, "answer")) == 2 * turns
    assert server.count <= turns + kills


@pytest.mark.slow
def test_one_writer_at_a_time_and_budgets_across_sittings(hawkeye, tmp_path):
    thinking = threading.Event()

    def stall(_):
        thinking.set()
        return Reply(delay=120)

    def costly(step):
        return Reply(calls=[step], input_tokens=1000, output_tokens=0)

    read = costly(call("read_kernel", name="working"))
    script = [costly(call("write_kernel", source=kernel())), stall, Fault(401, "key revoked")]
    with ModelServer([*script, *[read] * 20]) as server:
        flags = [*QUICK, *server.flags(), "--prices", "1000,0", "--max-cost", "2.5"]
        process = hawkeye.start("optimize", write_op(tmp_path), *flags)
        assert thinking.wait(120)
        second = hawkeye("optimize", "--resume", "run")
        assert second.code == 2 and "another hawkeye" in second.stderr
        process.send_signal(signal.SIGINT)
        assert "--resume run" in process.communicate()[1]

        refused = hawkeye("optimize", "--resume", "run")
        assert refused.code == 3
        assert "key revoked" in refused.stderr and "--resume run" in refused.stderr

        outcome = hawkeye("optimize", "--resume", "run", "--json").json
        assert (outcome["ended"], outcome["turns"], outcome["dollars"]) == ("cost", 3, 3)
        assert outcome["best"]["status"] == "correct", "the unevaluated kernel was lost"

        paid = server.count
        assert hawkeye("optimize", "--resume", "run", "--json").json == outcome
        changed = hawkeye("optimize", "--resume", "run", "--set", "N=8")
        assert changed.code == 2 and "--replay" in changed.stderr
        assert server.count == paid

        more = ["--max-cost", "99", "--max-tokens", "5k", "--json"]
        outcome = hawkeye("optimize", "--resume", "run", *more).json
        assert (outcome["ended"], outcome["turns"]) == ("tokens", 5)


@pytest.mark.slow
def test_a_resume_shows_a_new_kernel_and_keeps_the_work_of_an_agent_that_left(hawkeye, tmp_path):
    both = threading.Barrier(2, timeout=60)

    def write(request):
        both.wait()
        return call("write_kernel", source=f"// {request.number}\n{kernel(passes=300)}")

    (tmp_path / "mine.cpp").write_text(kernel())
    with ModelServer([write, write, Fault(401), Fault(401)]) as server:
        hawkeye("optimize", write_op(tmp_path), *QUICK, *server.flags(), "--agents", 2, expect=3)
    with ModelServer() as server:
        flags = ["--agents", 1, "--from", "mine.cpp", "--context-tokens", "64k", *server.flags()]
        outcome = hawkeye("optimize", "--resume", "run", "--json", *flags, expect=0).json
    assert [each["origin"] for each in outcome["candidates"]] == ["user", "model", "model"]
    assert "mine.cpp" in server.requests[0].last
    assert events(tmp_path / "run", "conversation")[-1]["draft"]["source"] == kernel()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"), [(["--target-speedup", "0.0001"], "target"), (["--max-time", "40"], "time")]
)
def test_a_deadline_ends_the_run_with_its_best(hawkeye, tmp_path, flags, cause):
    with ModelServer([attempt(kernel()), Reply(delay=300)]) as server:
        outcome = hawkeye("optimize", write_op(tmp_path), *QUICK, *server.flags(), *flags).json
    assert (outcome["ended"], outcome["best"]["status"]) == (cause, "correct")
