"""Supervised fine-tuning, with loss on the completions only: `goldsift train sft EXPORT --out DIR`.

Rows are packed as in the paper, but a pack is a tree: what its rows have in common is computed, and counted against
the pack's size, once.
"""

import random
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from datasets import Dataset
from peft.helpers import disable_input_dtype_casting
from trl import SFTConfig, SFTTrainer
from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

from goldsift.training.examples import Example
from goldsift.training.prefixes import packs, score, takes_trees
from goldsift.training.trainer import Training

IGNORED = -100


class SharedPrefixSFTTrainer(SFTTrainer):
    args: SFTConfig
    model: Any

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        plain = self.args.loss_type == "nll" and not self.args.label_smoothing_factor
        if return_outputs or not plain or not takes_trees(self.model.config):
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        scored = inputs["labels"] != IGNORED
        # Autocast would only cast LoRA's inputs back.
        with disable_input_dtype_casting(model, active=bool(self.args.bf16 and self.args.use_cpu)):
            log_probs, _ = score(model, inputs["input_ids"], inputs["attention_mask"], scored, entropy=False)
        if num_items_in_batch is None:
            return -log_probs.sum() / scored.sum()
        # The count covers every process, and their gradients are averaged.
        processes = self.accelerator.num_processes if self.args.average_tokens_across_devices else 1
        return -log_probs.sum() / num_items_in_batch * processes


def sft_trainer(training: Training) -> SharedPrefixSFTTrainer:
    config = training.config(
        SFTConfig,
        per_device_train_batch_size=1,
        lr_scheduler_type="cosine",
        warmup_steps=0.03,
        max_length=None,
        remove_unused_columns=False,
        dataset_kwargs={"skip_prepare_dataset": True},
    )
    pad = DataCollatorForLanguageModeling(pad_token_id=training.chat.end)

    def collate(batch: list[dict[str, Any]]) -> dict[str, Any]:
        rows = (row for pack in batch for row in zip(pack["input_ids"], pack["labels"], strict=True))
        return pad([{"input_ids": ids, "labels": labels} for ids, labels in rows])

    settings, plans = training.settings, [example for example in training.examples if example.row["stage"] == "plan"]
    passes = enumerate([training.examples, *[plans] * (settings.plan_repeats - 1)], settings.seed)
    dataset = Dataset.from_list([pack for seed, rows in passes for pack in packed(rows, settings.pack_tokens, seed)])
    return training.trainer(SharedPrefixSFTTrainer, config, train_dataset=dataset, data_collator=collate)


def packed(examples: Sequence[Example], budget: int, seed: int) -> list[dict[str, list[list[int]]]]:
    """Instructions in random order, with the rows that share most side by side."""
    groups = [list(rows) for _, rows in groupby(examples, lambda example: example.row["instruction_id"])]
    random.Random(seed).shuffle(groups)
    ordered = sorted((example for group in groups for example in group), key=lambda example: example.row["stage"])
    sequences = [example.prompt + example.completion for example in ordered]
    return [
        {
            "input_ids": [sequences[row] for row in pack],
            "labels": [[IGNORED] * len(ordered[row].prompt) + ordered[row].completion for row in pack],
        }
        for pack in packs(sequences, budget)
    ]
