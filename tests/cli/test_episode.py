"""`hawkeye episode`: a trainer meets what `optimize` sends to a model."""

import json
import re
import subprocess

import pytest
from affine import attempt, events, kernel, slower_than_eager, write_op
from model_server import OVERFLOW, Call, ModelServer, Reply, call

MACHINE = ["--arch", "cpu", "--no-library"]


def serve(hawkeye, requests, *flags):
    """The answers of each episode, in order."""
    lines = [line if isinstance(line, str) else json.dumps(line) for line in requests]
    process = hawkeye.start("episode", *MACHINE, *flags, stdin=subprocess.PIPE)
    output, errors = process.communicate("\n".join(lines), timeout=600)
    assert process.returncode == 0, errors
    greeting, *printed = map(json.loads, output.splitlines())
    assert (greeting["protocol"], greeting["arch"]) == (1, "cpu")
    answers = {}
    for answer in printed:
        answers.setdefault(answer["episode"], []).append(answer)
    return answers


def reset(episode, op, **more):
    return {"episode": episode, "do": "reset", "op": str(op), "out": episode, **more}


def step(episode, scripted):
    """What the scripted model would reply, as a request."""
    request = {"episode": episode, "do": "step"}
    if scripted is OVERFLOW:
        return request | {"finish_reason": "context_overflow"}
    if isinstance(scripted, str):
        scripted = Reply(text=scripted)
    elif not isinstance(scripted, Reply):
        scripted = Reply(calls=scripted if isinstance(scripted, list) else [scripted])
    calls = [{"function": {"name": c.name, "arguments": c.arguments}} for c in scripted.calls]
    return request | {
        "message": {"role": "assistant", "content": scripted.text, "tool_calls": calls},
        "finish_reason": "length" if scripted.finish == "length" else "stop",
        "usage": {"prompt_tokens": scripted.input_tokens},
    }


def as_sent(value):
    """Keys keep their order, which chat templates render. A server makes up its own ids."""
    return re.sub(r'"(id|tool_call_id)": "\w+"', "ID", json.dumps(value, indent=1))


def test_a_trainer_gets_the_requests_that_optimize_sends(hawkeye, tmp_path):
    script = [
        call("read_cell", strategy="vectorized_memory"),
        [call("read_cell", strategy="vectorized_memory"), call("shell")],
        Reply("Cut.", [Call("write_kernel", '{"sou')], finish="length"),
        "",
        [call("edit_kernel", old="absent", new=""), call("evaluate")],
        attempt(kernel(), "plain"),
        OVERFLOW,
        f"```cpp\n{kernel(passes=2)}```",
        call("read_kernel", name=1),
        Reply(calls=[call("read_kernel", name="working")], input_tokens=59_000),
        call("write_kernel", source=kernel(passes=3)),
    ]
    op = write_op(tmp_path)
    # Nothing is timed, so that two runs can agree to the byte.
    flags = ["--compile-only", "--turns", 7, "--plateau", 2, "--context-tokens", "60k"]
    flags += ["--tune-time", 0, "--norm-tolerance", 0.25, "--hint", "Hi."]
    with ModelServer(script) as server:
        hawkeye("optimize", op, "--out", "run", *MACHINE, *flags, *server.flags(), expect=1)
    *answers, last = serve(hawkeye, [reset("a", op), *(step("a", s) for s in script)], *flags)["a"]

    for answer, request in zip(answers, server.requests, strict=True):
        if "tools" in answer:
            tools, messages = answer["tools"], []
        messages += answer["messages"]
        assert as_sent(messages) == as_sent(request.body["messages"])
        assert as_sent(tools) == as_sent(request.body["tools"])
    causes = [answer["cause"] for answer in answers if "cause" in answer]
    assert causes == ["start", "context", "plateau", "context"]
    assert (last["ended"], last["open"], last["reward"]) == ("turns", False, None)
    hashes = [[e["hash"] for e in events(tmp_path / run, "candidate")] for run in ("a", "run")]
    assert hashes[0] == hashes[1] and len(hashes[0]) == 3

    transcript = json.loads(hawkeye("dataset", "a").stdout.splitlines()[0])
    assert as_sent(transcript["tools"]) == as_sent(tools)
    edit = next(m for m in reversed(transcript["messages"][:-3]) if "tool_calls" in m)
    assert list(edit["tool_calls"][0]["function"]["arguments"]) == ["old", "new"]

    opening = server.requests[0].text
    assert "has no tuner" in opening and "`tune`" not in opening and "in norm is 0.25" in opening
    assert "# Attention" not in opening
    first, again = server.requests[1].results[0], server.requests[2].results[0]
    assert "## <hawkeye/cpu/simd.h>" in first and "## <hawkeye/cpu/simd.h>" not in again


@pytest.mark.slow
def test_episodes_go_on_side_by_side_and_earn_the_datasets_rewards(hawkeye, tmp_path):
    op = write_op(tmp_path)
    requests = [
        reset("right", op),
        reset("wrong", op, set=["N=4096"]),
        step("right", attempt(slower_than_eager())),
        step("wrong", attempt(kernel("y[i] = x[i]"))),
        step("wrong", call("finish")),
        step("right", OVERFLOW),  # What an earlier conversation earned still counts.
        step("right", call("finish")),
    ]
    answers = serve(hawkeye, requests, "--baseline", "eager", "--policy", "tiny")
    assert "float32[4096]" in answers["wrong"][0]["messages"][1]["content"]
    for name, status, reward in [("right", "correct", 1), ("wrong", "wrong", -1)]:
        opened, evaluated, *_, ended = answers[name]
        assert [(e["status"], e["reward"]) for e in evaluated["evaluations"]] == [(status, reward)]
        assert evaluated["messages"][-1]["content"].startswith(status)
        transcript = json.loads(hawkeye("dataset", opened["run"]).stdout.splitlines()[0])
        assert (ended["ended"], ended["reward"]) == ("finished", reward)
        assert (transcript["reward"], transcript["model"]) == (reward, "local/tiny")


def test_a_trainers_mistake_is_an_error_that_costs_no_turn(hawkeye, tmp_path):
    attention = hawkeye.write(
        "attend.py",
        "import torch\n"
        "class Model(torch.nn.Module):\n"
        "    def forward(self, q): return (q @ q.mT).softmax(-1) @ q\n"
        "def get_inputs(): return [torch.randn(1, 2, 8, 8)]\n",
    )
    stepping = {"episode": "a", "do": "step"}
    slips = [
        (stepping, "`message` must"),
        (stepping | {"message": {"role": "assistant", "tool_calls": [{}]}}, "`message` must"),
        (step("a", "") | {"finish_reason": "tired"}, "`finish_reason` must"),
        (step("a", "") | {"usage": {}}, "needs `usage`"),
        (stepping | {"massage": {}}, "`massage` is unknown"),
        ({"episode": "a", "do": "reset"}, "needs `op`"),
        ({"episode": "a", "do": "jump"}, "`do` must"),
    ]
    requests = [
        "not json",
        reset("absent", "absent.py"),
        reset("a", attention),
        *(request for request, _ in slips),
        {"episode": "a", "do": "close"},
        step("a", ""),
    ]
    answers = serve(hawkeye, requests, "--compile-only", "--max-tokens", "1M")
    opened, *errors, closed, late = answers["a"]
    assert "# Attention" in opened["messages"][1]["content"]
    for error, (_, words) in zip(errors, slips, strict=True):
        assert words in error["error"] and (error["exit_code"], error["open"]) == (2, True)
    assert closed == {"episode": "a", "open": False} and "not open" in late["error"]
    assert events(tmp_path / "a", "reply") == []
    assert answers[None][0]["exit_code"] == 2
    assert "absent.py" in answers["absent"][0]["error"] and not (tmp_path / "absent").exists()
