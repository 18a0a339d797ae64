"""`hawkeye dataset` and `hawkeye judge`: what a trainer gets."""

import json
import subprocess

import pytest
from affine import attempt, kernel, slower_than_eager, write_op
from model_server import OVERFLOW, Call, ModelServer, Reply, call


@pytest.mark.slow
def test_a_run_becomes_episodes_that_filters_choose_from(hawkeye, tmp_path):
    reads = [call("read_machine_code", first_line=1) for _ in range(3)]
    long = [call("write_kernel", source=f"// {turn}") for turn in range(197)]
    script = [
        Reply("Let me try.", attempt(kernel("y[i] = x[i]")), "Hm."),
        *long,
        attempt(slower_than_eager()),
        f"```cpp\n{slower_than_eager()}// Another.\n```",
        OVERFLOW,
        Call("evaluate", "{"),
        OVERFLOW,
        *reads,
    ]
    flags = ["--arch", "cpu", "--baseline", "eager", "--no-library", "--turns", 300]
    with ModelServer(script, keep=False) as server:
        result = hawkeye("optimize", write_op(tmp_path), "--out", "run", *flags, *server.flags())
    assert result.code == 0, result.stderr

    def episodes(*filters):
        printed = hawkeye("dataset", "run", "./run", *filters).stdout
        return [json.loads(line) for line in printed.splitlines()]

    first, malformed, looping = episodes()
    messages = first["messages"]
    assert [m["role"] for m in messages[:5]] == ["system", "user", "assistant", "tool", "tool"]
    assert sum(m["role"] == "assistant" for m in messages) == 200
    assert messages[2]["reasoning_content"] == "Hm."
    assert "y[i] = x[i]" in messages[2]["tool_calls"][0]["function"]["arguments"]["source"]
    assert [(e["status"], e["reward"]) for e in first["evaluations"]] == [
        ("wrong", -1),
        ("correct", 1),
        ("correct", 1),
    ]
    for evaluation in first["evaluations"]:
        assert messages[evaluation["message"]]["content"].startswith(evaluation["status"])
    assert "write_kernel" in [tool["function"]["name"] for tool in first["tools"]]
    assert (first["reward"], malformed["reward"]) == (1, None)

    assert episodes("--min-reward", -1) == [first]
    assert episodes("--no-malformed") == [first, looping]
    assert episodes("--no-loops") == [first, malformed]
    as_text = episodes("--text-arguments")[1]["messages"][2]["tool_calls"][0]
    assert as_text["function"]["arguments"] == "{"

    assert hawkeye("dataset", "run", "--out", "sft", "--json").json["episodes"] == 3
    written = (tmp_path / "sft").read_text()
    assert hawkeye("dataset", "run", "--out", "sft", "--min-reward", 2).code == 1
    assert hawkeye("dataset", "run", "absent", "--out", "sft").code == 2
    assert hawkeye("dataset", "run", "--out", "run/events.jsonl").code == 2
    assert (tmp_path / "sft").read_text() == written


def test_the_judge_answers_every_request(hawkeye, tmp_path):
    op = write_op(tmp_path)
    other = tmp_path / "other.py"
    other.write_text(op.read_text().replace("* 3", "* 4"))
    slow = slower_than_eager()
    requests = {
        "right": {"op": str(op), "source": slow},
        "other op": {"op": str(other), "source": slow},
        "prose": {"op": str(op), "source": "I cannot.\0"},
        "huge": {"op": str(op), "source": "x" * (2**20 + 1)},
        "signature": {"op": str(op)},
        "absent": {"op": str(tmp_path / "absent.py"), "source": ""},
        "misspelt": {"op": str(op), "sauce": ""},
    }
    lines = ["not json", *(json.dumps({"id": name, **r}) for name, r in requests.items())]
    command = [hawkeye.binary, "judge", "--arch", "cpu", "--baseline", "eager", "--open-ops", "1"]
    served = subprocess.run(
        command, input="\n".join(lines), capture_output=True, text=True, check=True, env=hawkeye.env
    )
    greeting, *printed = map(json.loads, served.stdout.splitlines())
    assert (greeting["protocol"], greeting["arch"]) == (1, "cpu")
    answers = {answer["id"]: answer for answer in printed}
    rewards = {name: a["verdict"]["reward"] for name, a in answers.items() if "verdict" in a}
    assert rewards == {"right": 1, "other op": -1, "prose": -1, "huge": -1}
    assert answers["signature"]["op"]["shapes"][0]["inputs"][0]["shape"] == [65536]
    assert [answers[name]["exit_code"] for name in (None, "absent", "misspelt")] == [2, 2, 2]
