"""A client of `hawkeye judge`: one process gives the verdicts for a whole training run."""

import json
import subprocess
from pathlib import Path
from typing import Any

HAWKEYE = Path(__file__).resolve().parents[2] / "scripts" / "hawkeye"
PROTOCOL = 1


class Judge:
    def __init__(self, program: Path = HAWKEYE, *flags: str) -> None:
        self._process = subprocess.Popen(
            [str(program), "judge", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        greeting = self._receive()
        if greeting["protocol"] != PROTOCOL:
            raise RuntimeError(f"hawkeye speaks protocol {greeting['protocol']}, not {PROTOCOL}")
        self.arch: str = greeting["arch"]

    def _receive(self) -> dict[str, Any]:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError(f"hawkeye judge ended with status {self._process.wait()}")
        answer: dict[str, Any] = json.loads(line)
        return answer

    def ask(self, requests: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Sends them all at once, so that they compile in parallel. The answers are in order."""
        assert self._process.stdin
        for number, request in enumerate(requests):
            print(json.dumps({**request, "id": number}), file=self._process.stdin, flush=True)
        answers = sorted((self._receive() for _ in requests), key=lambda answer: answer["id"])
        # A bad kernel has a verdict. An error is the task's or the machine's, and no reward fits.
        if errors := [answer["error"] for answer in answers if "error" in answer]:
            raise RuntimeError(errors[0])
        return answers

    def close(self) -> None:
        self._process.communicate()
