"""Measures verdicts per minute on one device, with compiles in parallel.

Every kernel is a new source, so none comes from the compile cache, and each is verified in full and
timed against the baselines. Flags that are not listed here go to `hawkeye judge`.
"""

import argparse
import json
import statistics
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path
from typing import Any

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
sys.path.insert(0, str(EXAMPLES / "trl"))

from judge import HAWKEYE, Judge  # noqa: E402


def judge_fresh_copies(
    judge: Judge, request: dict[str, Any], count: int
) -> tuple[list[dict[str, Any]], float]:
    """The verdicts, and the seconds from the first request to the last answer."""
    marks = [f'\nextern "C" {{ int copy_{uuid.uuid4().hex} = 1; }}\n' for _ in range(count)]
    began = time.perf_counter()
    answers = judge.ask([{**request, "source": request["source"] + mark} for mark in marks])
    seconds = time.perf_counter() - began
    verdicts = [answer["verdict"] for answer in answers]
    for verdict in verdicts:
        if verdict["status"] != "correct":
            raise SystemExit(f"The kernel is {verdict['status']}: {verdict['reason']}")
    return verdicts, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--op", type=Path, default=EXAMPLES / "gelu_bias.py")
    parser.add_argument("--kernel", type=Path, help="default: the op's .cu, or its .cpp on cpu")
    parser.add_argument("--counters", action="store_true", help="also read hardware counters")
    parser.add_argument("--hawkeye", type=Path, default=HAWKEYE)
    args, judge_flags = parser.parse_known_args()

    with closing(Judge(args.hawkeye, *judge_flags)) as judge:
        kernel = args.kernel or args.op.with_suffix(".cpp" if judge.arch == "cpu" else ".cu")
        request = {"op": str(args.op), "source": kernel.read_text(), "counters": args.counters}
        # The first verdict also starts PyTorch, opens the op and compiles the baselines.
        _, first_seconds = judge_fresh_copies(judge, request, 1)
        verdicts, seconds = judge_fresh_copies(judge, request, args.count)
    stages = {
        stage: round(statistics.median(v["stage_seconds"].get(stage, 0) for v in verdicts), 3)
        for stage in verdicts[0]["stage_seconds"]
    }
    result = {
        "device": verdicts[0]["device"],
        "baselines": list(verdicts[0]["baseline_us"]),
        "counters": args.counters,
        "first_verdict_seconds": round(first_seconds, 1),
        "verdicts": len(verdicts),
        "seconds": round(seconds, 1),
        "verdicts_per_minute": round(60 * len(verdicts) / seconds, 1),
        "median_stage_seconds": stages,
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
