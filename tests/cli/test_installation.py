"""The packages, completion and help."""

import re
import subprocess
import sys
import tarfile

import pytest
from conftest import BINARY, ROOT


def complete(hawkeye, line):
    script = """
        source <("$1" completion bash)
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _hawkeye "$1"
        echo "${COMPREPLY[@]}"
    """
    command = ["bash", "-c", script, "-", BINARY, *line.split(" ")]
    return subprocess.check_output(command, env=hawkeye.env, text=True).split()


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("ex", ["export"]),
        ("suite a.json --fo", ["--force"]),
        ("eval --baseline ", ["eager", "compile", "both", "none"]),
        ("optimize --json --arch sm_9", ["sm_90"]),
        ("export run --out ", []),
    ],
)
def test_bash_completes(hawkeye, line, offers):
    assert complete(hawkeye, line) == offers


def test_every_command_has_examples_and_is_in_the_reference(hawkeye):
    reference = (ROOT / "docs/commands.md").read_text()
    commands = complete(hawkeye, "")
    assert "optimize" in commands
    for command in commands:
        assert re.search(r"Examples?:\n .*hawkeye", hawkeye(command, "--help", expect=0).stdout), (
            command
        )
        assert f"`hawkeye {command}" in reference


@pytest.mark.slow
def test_the_packages_hold_a_program_that_runs_outside_the_checkout(hawkeye):
    subprocess.run(["cpack", "-B", hawkeye.folder, "-G", "TGZ;DEB"], cwd=BINARY.parent, check=True)
    (deb,) = hawkeye.folder.glob("hawkeye_*.deb")
    assert "libseccomp2" in subprocess.check_output(["dpkg-deb", "-f", deb, "Depends"], text=True)
    with tarfile.open(*hawkeye.folder.glob("hawkeye-*.tar.gz")) as tarball:
        assert any(name.endswith("/bin/hawkeye") for name in tarball.getnames())
    subprocess.run(["dpkg-deb", "-x", deb, hawkeye.folder], check=True)
    share = hawkeye.folder / "usr/share"
    assert (share / "bash-completion/completions/hawkeye").exists()

    hawkeye.binary = hawkeye.folder / "usr/bin/hawkeye"
    op = share / "hawkeye/examples/linear_attention.py"
    quick = ["--arch", "cpu", "--set", "T=64", "--baseline", "none", "--tune-time", "0"]
    result = hawkeye("optimize", op, *quick, "--python", sys.executable, "--json", expect=0)
    assert result.json["best"]["status"] == "correct"
    assert "\x1b" not in result.stderr
