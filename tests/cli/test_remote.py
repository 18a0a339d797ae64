"""--on and --devices. The slow tests run a real sshd and a real Slurm."""

import json
import os
import shutil
import signal
import sys

import pytest
from affine import OP, attempt, events, kernel
from cluster import Cluster, wait_until
from conftest import BINARY, Hawkeye
from model_server import ModelServer, call

AWKWARD = """it's a "folder" $(false) `false`; x"""
QUICK = ["--arch", "cpu", "--baseline", "none", "--no-library", "--from", "k.cpp", "--json"]
OP_WITH_HELPER = "from factors import THREE\n" + OP.replace("* 3", "* THREE")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--on", "gpu1"], "is not a place"),
        (["--on", "ssh://"], "names no host"),
        (["--on", "ssh://-oProxyCommand=false"], "names no host"),
        (["--on", "ssh://host:port"], "not a number"),
        (["--on", "slurm --comment='open"], "not closed"),
        (["--on", "slurm", "--devices", "0,1"], "repeat --on slurm"),
        (["--devices", "1,1"], "twice"),
    ],
)
def test_a_bad_place_is_refused(hawkeye, flags, words):
    assert words in hawkeye("optimize", hawkeye.write("op.py", OP), *flags, expect=2).stderr


def test_an_absent_launcher_is_named(hawkeye):
    op = hawkeye.write("op.py", OP)
    result = hawkeye("optimize", op, "--on", "slurm", env={"PATH": "/absent"}, expect=3)
    assert "srun is not on PATH" in result.stderr


@pytest.fixture(scope="module")
def cluster():
    if os.getuid() != 0:
        pytest.skip("starting sshd and Slurm needs root")
    with Cluster() as running:
        yield running


@pytest.fixture
def driver(cluster, tmp_path):
    """A hawkeye inside the cluster, with three ops that the ssh host cannot see."""
    hawkeye = Hawkeye(cluster.unshared / tmp_path.name / AWKWARD)
    for name in "abc":
        hawkeye.write(f"ops/{name}.py", OP_WITH_HELPER)
    hawkeye.write("ops/factors.py", "THREE = 3\n")
    hawkeye.write("k.cpp", kernel())
    binary = shutil.copy(BINARY, hawkeye.folder)
    hawkeye.command = lambda *arguments: [*cluster.enter, binary, *map(str, arguments)]
    hawkeye.env |= cluster.env | {"OPENAI_API_KEY": "stays-here"}
    return hawkeye


def suite_on(*places):
    on = [word for place in places for word in ("--on", place)]
    return ["suite", "ops", *QUICK, "--out", "out", "--python", sys.executable, *on]


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["ssh", "slurm", "scancel"])
def test_a_suite_finishes_when_its_worker_is_lost_half_way(cluster, driver, loss):
    place = cluster.ssh if loss == "ssh" else "slurm --gres=gpu:1 --comment='two words'"
    suite = driver.start(*suite_on(place))
    wait_until(lambda: suite.poll() is not None or list(driver.folder.glob("out/runs/b/*/op.py")))
    (worker,) = cluster.workers() or pytest.fail(suite.communicate()[1])
    with open(f"/proc/{worker}/environ", "rb") as environment:
        assert b"stays-here" not in environment.read()
    if loss == "scancel":
        cluster.run("scancel", "--name=hawkeye")
    else:
        os.kill(worker, signal.SIGKILL)
    stdout, stderr = suite.communicate(timeout=600)
    assert suite.returncode == 0, stderr
    assert "the worker was lost" in stderr
    assert [job["action"] for job in json.loads(stdout)["jobs"]] == ["added"] * 3
    wait_until(lambda: not cluster.jobs() and not cluster.workers(), 20)


@pytest.mark.slow
def test_the_other_places_take_the_jobs_of_one_that_fails(cluster, driver):
    closed = cluster.ssh.replace("2222", "2223")
    result = driver(*suite_on(closed, cluster.ssh, "slurm"), expect=0)
    assert result.json["pass_rate"] == 1 and "Connection refused" in result.stderr


@pytest.mark.slow
def test_a_program_s_path_stays_data_and_errors_name_our_files(cluster, driver):
    (cluster.folder / AWKWARD).mkdir()
    program = shutil.copy(BINARY, cluster.folder / AWKWARD)
    quoted = "'" + program.replace("'", "'\\''") + "'"
    place = cluster.ssh.replace("2222", "2222" + quoted)
    op = driver.write("broken.py", "1 / 0")
    result = driver("eval", op, "k.cpp", "--on", place, "--python", sys.executable, expect=2)
    assert "ZeroDivisionError" in result.stderr and "scratch" not in result.stderr


@pytest.mark.slow
def test_a_refusal_comes_in_the_launcher_s_own_words(cluster, driver):
    for place, words in [
        (cluster.ssh.replace("2222", "2223"), "Connection refused"),
        ("slurm --partition=absent", "Invalid partition"),
        ("slurm --gres=gpu:9", "configuration is not available"),
    ]:
        assert words in driver("optimize", "ops/a.py", "--on", place, expect=3).stderr
        assert words in driver(*suite_on(place), expect=3).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("options", "state"), [("", "RUNNING"), ("--begin=now+1hour", "PENDING")])
def test_no_allocation_outlives_a_killed_driver(cluster, driver, options, state):
    suite = driver.start(*suite_on(f"slurm {options}"))
    wait_until(lambda: cluster.jobs() == [state], 60)
    suite.kill()
    suite.communicate()
    wait_until(lambda: not cluster.jobs() and not cluster.workers(), 20)


@pytest.mark.slow
def test_slurm_can_carry_the_program_to_the_node(cluster, driver):
    place = f"slurm --bcast={cluster.folder}/carried"
    flags = ["--arch", "cpu", "--baseline", "none", "--quick", "--python", sys.executable]
    assert driver("eval", "ops/a.py", "k.cpp", "--on", place, *flags, expect=0).stdout.startswith(
        "correct"
    )


@pytest.mark.slow
def test_optimize_gives_each_worker_an_agent(hawkeye):
    def reply(request):
        return attempt(kernel(passes=1 + request.number)) if request.number < 4 else call("finish")

    hawkeye.write("k.cpp", kernel(passes=50))
    with ModelServer(reply) as server:
        flags = [*QUICK, "--devices", "0,1", "--out", "run", *server.flags()]
        result = hawkeye("optimize", hawkeye.write("op.py", OP), *flags, expect=0)
    assert result.json["best"]["origin"] == "model"
    assert {event["agent"] for event in events(hawkeye.folder / "run", "conversation")} == {1, 2}
