"""No faulty kernel is accepted and no right one refused, on the host and on a GPU."""

import re

import pytest
from kernel_cases import FAULTY, UNUSUAL
from worker_protocol import Worker

CASES = FAULTY | UNUSUAL


def runs_on(arch):
    return [name for name, case in CASES.items() if case.only_on in ("", arch)]


def verdicts_on(arch, tmp_path_factory):
    """All are submitted at once, so that they compile side by side."""
    with Worker(tmp_path_factory.mktemp("verdicts"), arch) as worker:
        tickets = {
            name: worker.submit(
                CASES[name].op_file,
                CASES[name].source,
                timeout_seconds=1 if name == "hangs" else 60,
            )
            for name in runs_on(arch)
        }
        yield lambda name: worker.result(tickets[name])


@pytest.fixture(scope="module")
def on_host(tmp_path_factory):
    yield from verdicts_on("cpu", tmp_path_factory)


@pytest.fixture(scope="module")
def on_gpu(tmp_path_factory):
    yield from verdicts_on("sm_90", tmp_path_factory)


def check(verdict, case):
    assert verdict["status"] == case.status, verdict["reason"] + verdict["compiler_output"]
    assert re.search(case.says, verdict["reason"]), verdict["reason"] + verdict["memcheck"]
    if case.status == "correct":
        assert verdict["calls"] >= 20
    else:
        assert (verdict["time_us"], verdict["speedup"], verdict["reward"]) == (None, None, -1)


@pytest.mark.parametrize("name", runs_on("cpu"))
def test_verdict_on_the_host(on_host, name):
    check(on_host(name), CASES[name])


@pytest.mark.gpu
@pytest.mark.parametrize("name", runs_on("sm_90"))
def test_verdict_on_a_gpu(on_gpu, name):
    check(on_gpu(name), CASES[name])
