"""A real sshd and a real one-node Slurm, on the loopback of a network namespace of their own.

Needs root, and installs the Debian packages that it lacks.
"""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

PACKAGES = {
    "sshd": "openssh-server",
    "slurmctld": "slurmctld",
    "slurmd": "slurmd",
    "srun": "slurm-client",
    "munged": "munge",
    "ip": "iproute2",
}

SSHD_CONFIG = """
ListenAddress 127.0.0.1:2222
HostKey {folder}/key
AuthorizedKeysFile {folder}/key.pub
PasswordAuthentication no
StrictModes no
PidFile none
SetEnv XDG_CACHE_HOME={folder}/cache
"""

SSH_CONFIG = """
IdentityFile {folder}/key
UserKnownHostsFile {folder}/known_hosts
StrictHostKeyChecking accept-new
"""

SLURM_CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:1
PartitionName=main Nodes=ALL Default=YES
"""


def install(packages):
    """`packages` maps a program to the Debian package that has it."""
    if absent := [package for program, package in packages.items() if not shutil.which(program)]:
        subprocess.run(["apt-get", "update"], check=True)
        subprocess.run(["apt-get", "install", "-y", "--no-install-recommends", *absent], check=True)


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return found


class Cluster:
    def __init__(self):
        install(PACKAGES)
        # Not under pytest's folder: a socket's path must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="hawkeye-cluster-"))
        self.folder.chmod(0o755)
        self.unshared = self.folder / "unshared"  # The ssh host sees nothing in here.
        self.unshared.mkdir()
        self.env = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        self.ssh = f"ssh://127.0.0.1:2222 -F '{self.folder}/ssh config'"
        holder = subprocess.Popen(
            ["unshare", "-n", "sh", "-c", "echo; read _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        holder.stdout.readline()
        self._daemons = [holder]
        self._network = os.readlink(f"/proc/{holder.pid}/ns/net")
        self.enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for daemon in reversed(self._daemons):
            daemon.terminate()
            daemon.wait()
        shutil.rmtree(self.folder)

    def _start(self):
        folder, host = self.folder, socket.gethostname().split(".")[0]
        configs = {
            "sshd_config": SSHD_CONFIG,
            "ssh config": SSH_CONFIG,
            "slurm.conf": SLURM_CONFIG,
            "gres.conf": "Name=gpu File=/dev/null\n",
        }
        for name, text in configs.items():
            (folder / name).write_text(text.format(folder=folder, host=host))
        self.run("ip", "link", "set", "lo", "up")
        self.run("ip", "addr", "add", "127.0.0.2/8", "dev", "lo")  # For Slurm's name look-ups.
        self.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
        sshd = """mount -t tmpfs none "$1" && mount -t tmpfs none /run && mkdir /run/sshd &&
                  exec "$2" -De -f "$3" """
        self._launch(
            "unshare",
            "-m",
            "sh",
            "-c",
            sshd,
            "-",
            self.unshared,
            shutil.which("sshd"),
            folder / "sshd_config",
        )
        self.run("mungekey", "--keyfile", folder / "munge.key")
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self._launch("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists, 30)
        self._launch("slurmctld", "-D")
        self._launch("slurmd", "-D")
        wait_until(lambda: "idle" in self.run("sinfo", "-h", "-o", "%t", check=False).split(), 90)

    def _launch(self, *command):
        self._daemons.append(subprocess.Popen([*self.enter, *command], env=os.environ | self.env))

    def run(self, *command, check=True):
        return subprocess.run(
            [*self.enter, *command],
            env=os.environ | self.env,
            stdout=subprocess.PIPE,
            text=True,
            check=check,
        ).stdout

    def jobs(self):
        """The states of Slurm's jobs."""
        return self.run("squeue", "-h", "-o", "%T").split()

    def workers(self):
        """The ids of the `hawkeye worker` processes in this cluster."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                ours = os.readlink(process / "ns/net") == self._network
                if ours and (process / "cmdline").read_bytes().split(b"\0")[1:] == [b"worker", b""]:
                    found.append(int(process.name))
            except OSError:
                continue  # It has ended.
        return found
