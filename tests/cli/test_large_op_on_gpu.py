import subprocess
import time

import pytest
from conftest import ROOT

GIB = 1 << 30


def bytes_in_use():
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query)) << 20


@pytest.mark.gpu
def test_six_gib_of_input_is_verified_in_three_times_the_memory_of_its_tensors(hawkeye):
    """Counts all that is on the GPU, so it needs the GPU to itself."""
    before = peak = bytes_in_use()
    example = ROOT / "examples/gelu_bias"
    shape = f"ROWS={6 * GIB // 4 // 1024},WIDTH=1024"
    flags = ["--set", shape, "--baseline", "eager", "--quick", "--no-counters"]
    process = hawkeye.start("eval", f"{example}.py", f"{example}.cu", *flags)
    while process.poll() is None:
        peak = max(peak, bytes_in_use())
        time.sleep(0.02)
    output, errors = process.communicate()
    print(f"peak: {(peak - before) / GIB:.1f} GiB for 12 GiB of tensors")
    assert output.startswith("correct"), output + errors
    assert 12 * GIB < peak - before <= 3 * 12 * GIB
