"""A dry run must not change what torch.compile makes of the baselines."""

import subprocess
import sys

from conftest import ROOT

SCRIPT = """
import torch
from oracle import autocast

with autocast.on_meta():
    import torch._dynamo

def asks(x):
    return x + 1 if torch.is_autocast_enabled("cpu") else x - 1

assert torch.compile(asks, fullgraph=True, backend="eager")(torch.zeros(1)) == -1
"""


def test_dynamo_may_be_imported_during_one():
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=ROOT / "src", check=True)
