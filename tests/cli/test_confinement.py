"""What a kernel cannot do. Each attempt is aimed at a file or a server that the test made."""

import socket
import time
from pathlib import Path

import pytest
from kernel_cases import BEFORE, TOP, KernelCase
from worker_protocol import Worker

SECRET = "kept-from-kernels"
HEADERS = ("arpa/inet", "signal", "sys/stat", "unistd")


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    keys = {"OPENAI_API_KEY": SECRET, "SOME_PASSWORD": SECRET}
    with Worker(tmp_path_factory.mktemp("confined"), env=keys) as started:
        yield started


def attempt(worker, code, top=""):
    """The verdict on a right kernel that first runs `code` once."""
    includes = "".join(f"#include <{header}.h>\n" for header in HEADERS)
    case = KernelCase(
        "softmax",
        {TOP: f"{TOP}\n{includes}{top}", BEFORE: f"static int calls; if (!calls++) {{ {code} }}"},
    )
    verdict = worker.evaluate(case.op_file, case.source, {"effort": "screen"})
    if any("This host has no" in warning for warning in verdict["warnings"]):
        pytest.skip(verdict["warnings"][0])
    return verdict


def succeeds(worker, condition):
    verdict = attempt(worker, f'printf("%d", int({condition}));')
    assert verdict["status"] == "correct", verdict["reason"]
    return {"0": False, "1": True}[verdict["kernel_output"]]


def test_the_environment_holds_no_secret(worker):
    printed = attempt(worker, "for (char** each = environ; *each; ++each) puts(*each);")[
        "kernel_output"
    ]
    assert "PATH=" in printed
    assert SECRET not in printed


def test_the_workers_environment_cannot_be_read(worker):
    code = """char path[64]; sprintf(path, "/proc/%d/environ", getppid());
        FILE* file = fopen(path, "r"); printf("%d", file && fgetc(file) != EOF);"""
    assert attempt(worker, code)["kernel_output"] == "0"


def test_only_the_scratch_folder_can_be_read_and_written(worker, tmp_path):
    private = tmp_path / "private.txt"
    private.write_text(SECRET)
    mode = private.stat().st_mode
    assert succeeds(worker, 'fopen("scratch.txt", "w") != nullptr')
    attempts = [
        f'fopen("{private}", "r")',
        f'fopen("{tmp_path}/new", "w")',
        f'!remove("{private}")',
        f'!chmod("{private}", 0)',
    ]
    assert not succeeds(worker, " || ".join(attempts))
    assert (list(tmp_path.iterdir()), private.stat().st_mode) == ([private], mode)


@pytest.mark.parametrize("directive", ['#include "{}"', 'asm(".incbin \\"{}\\"");'])
def test_the_compiler_cannot_read_the_users_files(worker, tmp_path, directive):
    private = tmp_path / "private.h"
    private.write_text(f"#warning {SECRET}")
    verdict = attempt(worker, "", directive.format(private))
    assert verdict["status"] == "compile_error"
    assert SECRET not in verdict["compiler_output"]


def test_there_is_no_network(worker):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        code = f"""sockaddr_in to{{AF_INET, htons({port}), {{htonl(INADDR_LOOPBACK)}}}};
            printf("%d", connect(socket(AF_INET, SOCK_STREAM, 0), (sockaddr*)&to, sizeof to));"""
        assert attempt(worker, code)["kernel_output"] == "-1"


def test_no_process_can_be_started_or_signalled(worker):
    assert not succeeds(worker, 'fork() >= 0 || system("true") == 0 || kill(getppid(), 0) == 0')


def test_memory_is_limited(worker):
    verdict = attempt(
        worker,
        "memset(hoard = malloc(3L << 30), 1, 3L << 30); sleep(5);",
        "void* volatile hoard;",
    )
    assert (verdict["status"], "of host memory" in verdict["reason"]) == ("crash", True)


def test_output_is_limited(worker):
    verdict = attempt(worker, 'for (int i = 0; i < 50000; ++i) printf("%0999d\\n", i);')
    assert verdict["status"] == "correct"
    assert len(verdict["kernel_output"]) < 20_000
    assert "bytes left out" in verdict["kernel_output"]


def test_compiler_output_and_source_are_limited(worker):
    noisy = attempt(worker, "", f"#warning {'x' * 500}\n" * 600)
    assert 0 < len(noisy["compiler_output"]) < 20_000
    huge = attempt(worker, "", "\n" * (1 << 20))
    assert (huge["status"], "over the limit of 1.0 MiB" in huge["reason"]) == (
        "compile_error",
        True,
    )


def processes_with(marker):
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        try:
            found += [environment] * (marker.encode() in environment.read_bytes())
        except OSError:
            continue
    return found


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_no_process_outlives_a_killed_hawkeye(hawkeye):
    case = KernelCase(
        "softmax", {BEFORE: 'fclose(fopen("spinning", "w")); for (volatile int i = 1; i;) {}'}
    )
    # OMP_ variables reach the confined processes too.
    marker, cache = f"marker-{hawkeye.folder}", hawkeye.folder / "cache"
    process = hawkeye.start(
        "eval",
        case.op_file,
        hawkeye.write("k.cpp", case.source),
        "--arch",
        "cpu",
        env={"OMP_MARKER": marker, "XDG_CACHE_HOME": str(cache)},
    )
    wait_until(lambda: list(cache.glob("hawkeye/scratch/*/*/spinning")))
    assert len(processes_with(marker)) >= 4
    process.kill()
    process.communicate()
    wait_until(lambda: not processes_with(marker))
    assert not list(cache.glob("hawkeye/scratch/*"))
