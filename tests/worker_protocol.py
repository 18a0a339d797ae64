"""Speaks to `hawkeye worker`, so that many verdicts share one start of PyTorch."""

import itertools
import json
import subprocess

from conftest import ROOT, Hawkeye


class Refused(Exception):
    """The message and the exit status that a command would give."""

    def __init__(self, reply):
        super().__init__(reply["error"])
        self.code = reply["exit_code"]


class Worker:
    def __init__(self, folder, arch="cpu", env=None):
        self.hawkeye = Hawkeye(folder)
        self._process = self.hawkeye.start("worker", env=env, stdin=subprocess.PIPE, stderr=None)
        self._ids = itertools.count(1)
        self._replies = {}
        architecture = json.loads((ROOT / f"taxonomy/{arch}.json").read_text())
        start = {
            "protocol": 2,
            "architectures": [architecture],
            "arch": arch,
            "python": "",
            "device": 0,
        }
        self.result(self.send("start", **start))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate(timeout=60)

    def send(self, action, **fields):
        ticket = next(self._ids)
        print(
            json.dumps({"id": ticket, "do": action, **fields}), file=self._process.stdin, flush=True
        )
        return ticket

    def result(self, ticket):
        while ticket not in self._replies:
            reply = json.loads(self._process.stdout.readline())
            if "stage" not in reply:
                self._replies[reply["id"]] = reply
        if "error" in self._replies[ticket]:
            raise Refused(self._replies[ticket])
        return self._replies[ticket]["result"]

    @staticmethod
    def _handle(op, timeout_seconds=60, baseline_files=None, **terms):
        request = {"path": str(op), "baseline": "none"} | terms
        return {
            "key": json.dumps([request, baseline_files]),
            "request": request | {"timeout_seconds": timeout_seconds},
            "baseline_files": baseline_files or {},
        }

    def submit(self, op, source, candidate=None, **terms):
        entered = {"source": source, "profile": False} | (candidate or {})
        return self.send("evaluate", op=self._handle(op, **terms), candidate=entered)

    def evaluate(self, op, source, candidate=None, **terms):
        return self.result(self.submit(op, source, candidate, **terms))

    def open(self, op, **terms):
        return self.result(self.send("open", op=self._handle(op, **terms)))["op"]

    def inspect(self, op, **terms):
        return self.result(self.send("inspect", op={"path": str(op)} | terms))
