"""Times a kernel against itself, which should give 1.00. docs/verification.md has the figures."""

import argparse
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("HAWKEYE_BINARY", str(ROOT / "build/hawkeye"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to hawkeye.")
    parser.add_argument("op")
    parser.add_argument("kernel")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=1, help="runs in flight; they time in turn")
    options, passed_on = parser.parse_known_args()
    command = [BINARY, "eval", options.op, options.kernel, "--against", options.kernel]
    command += ["--baseline", "none", "--quick", "--no-counters", "--json", *passed_on]

    def ratio(_: int) -> float:
        verdict = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        print(f"{verdict['speedup']:.4f} at {verdict['time_us']:.1f} us on {verdict['device']}")
        return float(verdict["speedup"])

    with ThreadPoolExecutor(options.jobs) as pool:
        ratios = list(pool.map(ratio, range(options.runs)))
    close = sum(abs(each - 1) <= 0.02 for each in ratios)
    print(f"{close} of {len(ratios)} within 1.00 +- 0.02; {min(ratios):.3f} to {max(ratios):.3f}")


if __name__ == "__main__":
    main()
