"""SFT and GRPO beside stock TRL: `python -m benchmarks.training_speed [EXPORT]`.

Both sides train SmolLM2-135M with the same LoRA, in fp32 and without activation checkpointing, and stock TRL takes
one row at a time, which needs no padding. Those are its fastest settings on a CPU. Only the updates are timed,
on one thread.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import PrinterCallback, TrainerCallback
from trl import GRPOTrainer, SFTConfig, SFTTrainer

from goldsift.curation.curator import Curator
from goldsift.curation.export.folder import ExportFolder
from goldsift.curation.export.writer import export
from goldsift.curation.importing.importer import import_paths
from goldsift.records import digest
from goldsift.settings import Settings
from goldsift.store.database import Store
from goldsift.training.grpo import SharedPrefixGRPOTrainer, grpo_trainer
from goldsift.training.presets import training_settings
from goldsift.training.rewards import Rewards
from goldsift.training.sft import sft_trainer
from goldsift.training.trainer import Training
from tests.paths import DATA

ROWS, WHOLE_DOCUMENT_ROWS, GRPO_PROMPTS = 16, 2, 2
TRL_FIELDS = {"save_strategy": "no", "bf16": False}


class FirstRows(ExportFolder):
    count = ROWS

    def rows(self, name: str) -> Iterator[dict[str, Any]]:
        return islice(super().rows(name), None if name == "tools" else self.count)


class AnyReward(Rewards):
    """The untrained model earns nothing, which would make every gradient zero and their comparison empty."""

    def reward(self, reply: str, *_: Any) -> float:
        return int(digest(reply), 16) % 100 / 100


class Watch(TrainerCallback):
    seconds = 0.0

    def on_step_begin(self, *_: Any, **parts: Any) -> None:
        self.seconds -= time.perf_counter()

    def on_pre_optimizer_step(self, *_: Any, model: Any, **parts: Any) -> None:
        self.gradients = torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])

    def on_step_end(self, *_: Any, **parts: Any) -> None:
        self.seconds += time.perf_counter()


def watched(trainer: Any) -> Watch:
    watch = Watch()
    trainer.add_callback(watch)
    trainer.remove_callback(PrinterCallback)
    watch.loss = trainer.train().training_loss
    return watch


def sft_rate(data: FirstRows, out: Path, stock: bool, **changes: Any) -> float:
    training = Training("sft", data, training_settings("sft", epochs=1, plan_repeats=1, trl=TRL_FIELDS, **changes), out)
    if stock:
        rows = [{part: example.row[part] for part in ("prompt", "completion")} for example in training.examples]
        config = training.config(
            SFTConfig, per_device_train_batch_size=1, gradient_accumulation_steps=8, max_length=None
        )
        trainer = training.trainer(SFTTrainer, config, train_dataset=Dataset.from_list(rows))
    else:
        trainer = sft_trainer(training)
    return len(training.examples) / watched(trainer).seconds


def grpo_steps(data: FirstRows, out: Path) -> list[Watch]:
    settings = training_settings("grpo", max_steps=1, batch_size=GRPO_PROMPTS, max_new_tokens=32, trl=TRL_FIELDS)
    training, sampled, watches = Training("grpo", data, settings, out), [], []
    for kind in (GRPOTrainer, SharedPrefixGRPOTrainer):
        trainer = grpo_trainer(training, AnyReward(data), kind)

        def sample(*arguments: Any, own: Any = trainer._generate_single_turn) -> Any:
            """Each side samples, and is timed for it, but both learn from the first side's rollouts."""
            sampled.append(own(*arguments))
            return sampled[0]

        trainer._generate_single_turn = sample
        watches.append(watched(trainer))
    return watches


def main(folder: Path, given: list[str]) -> None:
    if not given:
        import_paths(folder / "project", [DATA / "toolbench-g3"])
        Curator(Store(folder / "project"), Settings()).curate(200)
        export(Store(folder / "project"), Settings(), folder / "export")
    data, out = FirstRows(Path(given[0]) if given else folder / "export"), folder / "out"
    ours, identical = sft_rate(data, out, stock=False), sft_rate(data, out, stock=True)
    theirs, shared = grpo_steps(data, out)
    data.count = WHOLE_DOCUMENT_ROWS
    whole = sft_rate(data, out, stock=True, k=15, doc_chars=0, max_length=8192)
    print("| | Stock TRL | goldsift | Ratio |\n|---|---|---|---|")
    for label, rate in (("whole documents against the `cpu` preset's rows", whole), ("identical rows", identical)):
        print(f"| SFT examples a second, {label} | {rate:.2f} | {ours:.2f} | {ours / rate:.1f}× |")
    ratio = theirs.seconds / shared.seconds
    print(f"| Seconds for a GRPO step, identical rows | {theirs.seconds:.1f} | {shared.seconds:.1f} | {ratio:.1f}× |")
    error = (theirs.gradients - shared.gradients).norm() / theirs.gradients.norm()
    print(f"\nGRPO losses differ by {abs(theirs.loss - shared.loss):.1g}, and gradients by {error:.1g} of their norm.")


if __name__ == "__main__":
    # Threads that wait for each other make timings depend on whatever else the machine does.
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:])
