"""Fine-tunes a model on the episodes that `hawkeye dataset` wrote."""

import argparse
import json
from pathlib import Path

import torch
from datasets import Dataset
from trl import SFTConfig, SFTTrainer


def load_episodes(file: Path) -> Dataset:
    with file.open(encoding="utf-8") as lines:
        rows = [{key: row[key] for key in ("messages", "tools")} for row in map(json.loads, lines)]
    # One Arrow struct for all calls would give each tool every other tool's arguments, as nulls.
    return Dataset.from_list(rows, on_mixed_types="use_json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("episodes", type=Path)
    parser.add_argument("--model", required=True, help="one whose chat template knows tools")
    parser.add_argument("--out", required=True)
    parser.add_argument("--steps", type=int, default=-1, help="default: one epoch")
    parser.add_argument("--max-length", type=int, default=32768, help="tokens kept of an episode")
    args = parser.parse_args()

    gpu = torch.cuda.is_available()
    config = SFTConfig(
        output_dir=args.out,
        max_steps=args.steps,
        num_train_epochs=1,
        max_length=args.max_length,
        # Otherwise the model also learns to make up verdicts.
        assistant_only_loss=True,
        per_device_train_batch_size=1,
        logging_steps=1,
        bf16=gpu,
        use_cpu=not gpu,
    )
    trainer = SFTTrainer(model=args.model, args=config, train_dataset=load_episodes(args.episodes))
    trainer.train()
    trainer.save_model()
    trainer.save_state()


if __name__ == "__main__":
    main()
