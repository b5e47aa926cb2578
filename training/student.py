"""Trains the student by either method."""

from pathlib import Path
from typing import Any

from curation.export.folder import ExportFolder
from curation.progress import Progress, silent
from training.extra import needing_torch
from training.presets import Method, recipe_for
from training.rewards import Judge
from training.runs import Run


def train_student(method: Method, export: Path, out: Path, progress: Progress = silent, **changes: Any) -> Run:
    """`changes` are a preset's name and fields of its recipe."""
    folder, recipe = ExportFolder(export), recipe_for(method, **changes)
    with needing_torch():
        from training.fitting import Fitting
        from training.grpo import grpo_trainer
        from training.sft import sft_trainer
    fitting = Fitting(method, folder, recipe, out)
    trainer = sft_trainer(fitting) if method == "sft" else grpo_trainer(fitting, Judge(folder, fitting.run.k))
    return fitting.train(trainer, progress)
