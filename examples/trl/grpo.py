"""Trains a model with GRPO on the tasks that `hawkeye synth` wrote. The reward is the verdict's."""

import argparse
import re
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from judge import HAWKEYE, Judge
from trl import GRPOConfig, GRPOTrainer

HERE = Path(__file__).resolve().parent
INTERFACE = HERE.parents[1] / "include" / "hawkeye" / "kernel.h"


def load_tasks(judge: Judge, folder: Path) -> Dataset:
    files = sorted(folder.resolve().glob("*.py"))
    if not files:
        raise SystemExit(f"{folder} holds no op file. `hawkeye synth` writes some.")
    rows = []
    for file, answer in zip(files, judge.ask([{"op": str(f)} for f in files]), strict=True):
        signature = answer["op"]["shapes"][0]
        tensors = [
            f"- call->{field}[{index}]: {tensor['name']}, {tensor['dtype']}{tensor['shape']}"
            for field, kind in (("in", "inputs"), ("out", "outputs"))
            for index, tensor in enumerate(signature[kind])
        ]
        prompt = (
            (HERE / "prompt.md")
            .read_text()
            .format(
                arch=judge.arch,
                source=file.read_text().strip(),
                interface=INTERFACE.read_text().strip(),
                tensors="\n".join(tensors),
            )
        )
        rows.append({"prompt": [{"role": "user", "content": prompt}], "op": str(file)})
    return Dataset.from_list(rows)


def kernel_in(reply: str) -> str:
    """The last code block. A reply without one is judged whole, and will not compile."""
    blocks: list[str] = re.findall(r"^```[^\n]*\n(.*?)^```", reply, re.DOTALL | re.MULTILINE)
    return blocks[-1] if blocks else reply


class KernelReward:
    """A reward function for TRL, which passes each column of the dataset by its name."""

    __name__ = "kernel"

    def __init__(self, judge: Judge) -> None:
        self._judge = judge

    def __call__(
        self, completions: list[list[dict[str, str]]], op: list[str], **_: Any
    ) -> list[float | None]:
        requests = [
            {"op": file, "source": kernel_in(completion[-1]["content"])}
            for file, completion in zip(op, completions, strict=True)
        ]
        return [answer["verdict"]["reward"] for answer in self._judge.ask(requests)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.epilog = "Other flags, such as --device 1, go to `hawkeye judge`."
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--out", required=True)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--group", type=int, default=8, help="kernels sampled for each task")
    parser.add_argument("--max-length", type=int, default=8192, help="tokens in one reply")
    parser.add_argument("--hawkeye", type=Path, default=HAWKEYE)
    args, judge_flags = parser.parse_known_args()

    gpu = torch.cuda.is_available()
    config = GRPOConfig(
        output_dir=args.out,
        max_steps=args.steps,
        num_generations=args.group,
        per_device_train_batch_size=args.group,
        max_completion_length=args.max_length,
        logging_steps=1,
        bf16=gpu,
        use_cpu=not gpu,
    )
    with closing(Judge(args.hawkeye, *judge_flags)) as judge:
        trainer = GRPOTrainer(
            model=args.model,
            args=config,
            reward_funcs=KernelReward(judge),
            train_dataset=load_tasks(judge, args.tasks),
        )
        trainer.train()
    trainer.save_model()
    trainer.save_state()


if __name__ == "__main__":
    main()
