"""A reply is in the log before anything acts on it, and a refusal is the last one."""

import json
import resource
import subprocess

import pytest
from affine import attempt, events, kernel, write_op
from model_server import KEYS, Fault, ModelServer, Reply, call

FLAGS = ["--arch", "cpu", "--compile-only", "--no-library", "--out", "run"]


def test_a_refusal_ends_the_run_and_no_resume_repeats_it(hawkeye, tmp_path):
    hawkeye.env |= KEYS
    with ModelServer([Reply(calls=attempt(kernel()), finish="refusal")]) as server:
        first = hawkeye("optimize", write_op(tmp_path), *FLAGS, *server.flags("anthropic"))
        again = hawkeye("optimize", "--resume", "run")
    for result in (first, again):
        assert result.code == 2 and "(general_harms: Scripted.)" in result.stderr
    assert server.count == 1
    assert not events(tmp_path / "run", "answer")
    assert events(tmp_path / "run", "reply")[0]["reply"]["outcome"] == "refused"


@pytest.mark.slow
def test_a_suite_does_not_put_a_refused_op_in_another_shape(hawkeye, tmp_path):
    entry = {"op": str(write_op(tmp_path)), "shapes": ["N=64", "N=128"], "baseline": "none"}
    hawkeye.write("suite.json", json.dumps({"version": 1, "ops": [entry]}))
    with ModelServer([Reply(finish="refusal")]) as server:
        flags = ["--arch", "cpu", "--no-library", "--json", *server.flags()]
        jobs = hawkeye("suite", "suite.json", *flags, expect=1).json["jobs"]
    assert server.count == 1
    assert ["policy grounds" in job["reason"] for job in jobs] == [True, True]


@pytest.mark.slow
def test_a_limit_on_file_size_stops_the_run_and_is_named(hawkeye, tmp_path):
    def limit_files(room):
        size = (tmp_path / "run/events.jsonl").stat().st_size + room
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, size))

    def with_room(room):
        return lambda _: limit_files(room) or call("write_kernel", source=kernel())

    with ModelServer([with_room(100), with_room(100_000)]) as server:
        process = hawkeye.start("optimize", write_op(tmp_path), *FLAGS, *server.flags())
        said = process.communicate(timeout=120)[1]
        assert process.returncode == 3 and "could not be stored" in said and "ulimit -f" in said
        assert not events(tmp_path / "run", "reply") + events(tmp_path / "run", "answer")

        # With room for this reply but not surely for the next, the next is not paid for.
        process = hawkeye.start("optimize", "--resume", "run")
        said = process.communicate(timeout=120)[1]
    assert (process.returncode, server.count) == (3, 2) and "ulimit -f" in said
    assert len(events(tmp_path / "run", "answer")) == 1


def test_a_full_disk_stops_the_run_before_a_reply_is_paid_for(hawkeye, tmp_path):
    (tmp_path / "small").mkdir()
    mounting = 'mount -t tmpfs -o size=1m none small && exec "$@"'
    on_small_disk = ["unshare", "-rm", "sh", "-c", mounting, "sh"]
    options = {"cwd": tmp_path, "env": hawkeye.env, "capture_output": True, "text": True}
    if subprocess.run([*on_small_disk, "true"], **options).returncode != 0:
        pytest.skip("needs a user namespace, to mount a small file system")
    with ModelServer([attempt(kernel())]) as server:
        flags = [*FLAGS[:-1], "small/run", *server.flags()]
        command = hawkeye.command("optimize", write_op(tmp_path), *flags)
        done = subprocess.run([*on_small_disk, *command], timeout=120, **options)
    assert (done.returncode, server.count) == (3, 0) and "No space left" in done.stderr, done.stderr


@pytest.mark.slow
def test_a_resumed_conversation_is_not_shown_a_header_again(hawkeye, tmp_path):
    read = call("read_cell", strategy="vectorized_memory")
    with ModelServer([read, Fault(401), read]) as server:
        hawkeye("optimize", write_op(tmp_path), *FLAGS, *server.flags(), "--tune-time", 0)
        hawkeye("optimize", "--resume", "run")
    assert "__builtin_prefetch" in server.requests[1].last
    assert "__builtin_prefetch" not in server.requests[3].last
    assert "expert.cpp" in server.requests[3].last
    opening = server.requests[0]
    assert "no tuner" in opening.text and "Never sweep" not in opening.text
    assert "tune" not in [tool["function"]["name"] for tool in opening.body["tools"]]
