"""What the model sees and may do: tools, feedback, context, restarts and budgets."""

import threading

import pytest
from affine import RIGHT, attempt, events, kernel, write_op
from conftest import needs_nvcc
from model_server import OVERFLOW, Call, Fault, ModelServer, Reply, call


def run_script(hawkeye, tmp_path, script, *flags, **server_options):
    with ModelServer(script, **server_options) as server:
        common = ["--arch", "cpu", "--baseline", "eager", "--out", "run", "--json"]
        result = hawkeye("optimize", write_op(tmp_path), *common, *server.flags(), *flags)
    assert result.code in (0, 1), result.stderr
    return result.json, server.requests


def test_every_reply_gets_an_answer_and_only_work_counts_as_a_turn(hawkeye, tmp_path):
    slow = kernel(passes=300).replace("= 300;", "= 300;  // tune: 1")
    printing = "#include <stdio.h>\n" + kernel('{ if (i == 0) printf("seen %d\\n", 42); }')
    idle = [
        (call("shell", command="ls"), "no tool `shell`"),
        (Call("write_kernel", '{"source": "int'), "not a valid JSON object"),
        (Reply(calls=[Call("write_kernel", '{"sou')], finish="length"), "cut off"),
        (call("edit_kernel", old="call", new="c"), "more than once"),
        ([call("edit_kernel", old="absent", new="c"), call("evaluate")], "Not evaluated"),
        ("", "did nothing"),
        ("No.", "did nothing"),
        ("```\na\n```\n```\nb\n```", "several code blocks"),
        (call("write_kernel", source="x" * (2**20 + 1)), "over the limit"),
        (call("read_header", name="../../op.py"), "no header"),
        (call("read_kernel", name="99"), "no kernel"),
        (call("read_cell", strategy="magic"), "vectorized_memory"),
    ]
    productive = [
        (call("read_cell", strategy="vectorized_memory"), "expert.cpp"),
        (call("read_kernel", name="linear_attention"), "hawkeye/cpu/simd.h"),
        (call("read_header", name="simd.h"), "__builtin_prefetch"),
        ([call("read_header", name="simd.h")] * 2, "shown just above"),
        (attempt(printing), "seen 42"),
        (f"Here it is.\n```cpp\n{slow}```", "Scorecard"),
        (call("tune"), "now has kPasses=1"),
        (call("read_machine_code", find="ret"), "ret"),
        (call("load_kernel", name=1), "printf"),
        (call("read_kernel", name="best"), "kPasses = 1;"),
    ]
    script = idle[:6] + productive[:1] + idle[6:] + productive[1:]
    outcome, requests = run_script(hawkeye, tmp_path, [step for step, _ in script], "--hint", "Hi.")
    for request, (_, expected) in zip(requests[1:], script, strict=True):
        assert expected in request.last
    assert (outcome["turns"], outcome["ended"]) == (len(productive), "finished")
    assert outcome["best"]["origin"] == "model"
    for words in ("x * 3 + 1", "float32[65536]", "vectorized_memory", "eager", "Hi."):
        assert words in requests[0].text


def test_new_conversations_start_from_the_record(hawkeye, tmp_path):
    script = [
        attempt(kernel(passes=2), "two passes"),
        call("edit_kernel", old=RIGHT, new="y[i] = 7"),
        OVERFLOW,
        call("evaluate", note="a constant"),
        attempt("no kernel"),
        Reply(calls=[call("read_kernel", name="best")], input_tokens=29_000),
    ]
    flags = ["--plateau", "2", "--context", "none", "--no-library"]
    _, requests = run_script(hawkeye, tmp_path, script, *flags, context_tokens=30_000)
    causes = [event["cause"] for event in events(tmp_path / "run", "conversation")]
    assert causes == ["start", "context", "plateau", "context"]
    assert "two passes" in requests[3].last and "y[i] = 7" in requests[3].last
    assert "a constant" in requests[5].last and RIGHT in requests[5].last
    for request in requests:
        assert "vectorized_memory" not in request.text and "read_cell" not in request.text
        assert "linear_attention" not in request.text


@pytest.mark.slow
def test_a_conversation_that_the_server_will_not_take_is_no_dead_end(hawkeye, tmp_path):
    read = call("read_kernel", name="working")
    stale = Fault(400, "could not be verified", "invalid_encrypted_content")
    unparsed = Fault(500, "error parsing tool call")
    script = [OVERFLOW, OVERFLOW, read, stale, read, stale, unparsed, read, stale]
    flags = ["--arch", "cpu", "--compile-only", "--no-library", "--out", "run"]
    with ModelServer(script) as server:
        small = hawkeye("optimize", write_op(tmp_path), *flags, *server.flags(), expect=3)
        assert "window is too small" in small.stderr
        assert "could not be verified" in hawkeye("optimize", "--resume", "run", expect=2).stderr
        assert hawkeye("optimize", "--resume", "run", "--json").json["ended"] == "finished"
    begun = [(each["cause"], each["brief"]) for each in events(tmp_path / "run", "conversation")]
    assert begun[:3] == [("start", False), ("context", True), ("context", False)]
    assert begun[3:] == [("rejected", False)] * 3
    roles = [message["role"] for message in server.requests[7].body["messages"]]
    assert roles == ["system", "user", "assistant", "user"]


def test_the_users_documents_and_prompts_and_the_cap_on_idle_replies(hawkeye, tmp_path):
    for folder, name, text in [("docs", "isa.txt", "a\nFMA is fused"), ("say", "system.md", "Go.")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / name).write_text(text)
    script = [call("read_document", name="isa.txt", find="fma"), *["Hmm."] * 100]
    flags = ["--context", "docs", "--prompts", "say", "--compile-only"]
    outcome, requests = run_script(hawkeye, tmp_path, script, *flags)
    assert requests[0].body["messages"][0]["content"] == "Go."
    assert requests[1].last == "2: FMA is fused\n"
    assert (outcome["ended"], outcome["turns"], len(requests)) == ("idle", 1, 13)


def test_a_port_shows_the_cells_that_differ_and_compile_only_claims_nothing(hawkeye, tmp_path):
    (tmp_path / "sm_80.cu").write_text(kernel(gpu=True))
    flags = ["--from", "sm_80.cu", "--compile-only"]
    outcome, requests = run_script(hawkeye, tmp_path, [attempt(kernel())], *flags)
    for words in ("__global__ void affine", "written for sm_80", "mma_unit. There:"):
        assert words in requests[0].last
    assert requests[1].last.startswith("not_run")
    ported = outcome["candidates"][-1]
    assert (outcome["best"], ported["status"], ported["speedup"]) == (None, "not_run", None)
    assert "--replay" in outcome["reason"]


def test_agents_think_at_once_and_share_turns_and_results(hawkeye, tmp_path):
    both = threading.Barrier(2, timeout=60)

    def script(request):
        if request.number >= 2:
            return call("read_kernel", name="working")
        both.wait()
        return attempt(kernel(passes=1 if "agent 2 of 2" in request.text else 300))

    outcome, requests = run_script(hawkeye, tmp_path, script, "--agents", "2", "--turns", "5")
    assert (outcome["turns"], len(requests), outcome["ended"]) == (5, 5, "turns")
    assert "kPasses = 1;" in (tmp_path / "run/best.cpp").read_text()
    assert {event["agent"] for event in events(tmp_path / "run", "candidate")} == {1, 2}


@needs_nvcc
def test_the_model_reads_its_own_vendors_headers_and_machine_code(hawkeye, tmp_path):
    script = [
        call("read_cell", strategy="mma_unit"),
        [call("write_kernel", source=kernel(gpu=True)), call("read_machine_code")],
    ]
    flags = ["--arch", "sm_90", "--compile-only", "--no-library"]
    with ModelServer(script) as server:
        hawkeye("optimize", write_op(tmp_path), *flags, *server.flags())
    assert "hawkeye/sm90/wgmma.h" in server.requests[0].text
    assert "gfx950" not in server.requests[0].text
    assert "__builtin_amdgcn" not in server.requests[1].text
    assert "registers, 0 B spilled" in server.requests[2].results[-1]
