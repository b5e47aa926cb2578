"""Named training settings: the paper's for each Qwen3 size, and one that suits a CPU."""

import os
from typing import Any, Literal

from pydantic import Field, ValidationError

from goldsift.errors import GoldsiftError
from goldsift.settings import Section, first_problem

Method = Literal["sft", "grpo"]
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class TrainingSettings(Section):
    model: str
    learning_rate: float = Field(gt=0)
    # Without `max_steps`, training lasts for `epochs`.
    max_steps: int | None = Field(default=None, ge=1)
    epochs: float = Field(default=1, gt=0)
    # For one update, over all processes: packs in SFT, prompts in GRPO.
    batch_size: int = Field(ge=1)
    rollouts: int = Field(default=16, ge=2)
    # 0 trains every parameter.
    lora_rank: int = Field(default=0, ge=0)
    # LoRA goes on this share of the layers, from the top. The backward pass stops below them.
    lora_layers: float = Field(default=1, gt=0, le=1)
    max_length: int = Field(default=4096, ge=1)
    pack_tokens: int = Field(default=4096, ge=1)
    # How often SFT sees each Plan row in a pass. Select rows outweigh them four to one in tokens.
    plan_repeats: int = Field(default=1, ge=1)
    max_new_tokens: int = Field(default=512, ge=1)
    # Select prompts with fewer candidates or shorter documents than the export's. None keeps the export's.
    k: int | None = Field(default=None, ge=1)
    doc_chars: int | None = Field(default=None, ge=0)
    # The student's τ with a trained retriever. A small model picks worse than that retriever's first candidate, and
    # plans steps that no tool serves, so it is shown only likely tools.
    trained_tau: float | None = None
    # False trains on the actions alone, whatever reasoning the export holds.
    reasoning: bool = True
    save_steps: int = Field(default=50, ge=1)
    seed: int = 0
    # Fields of TRL's SFTConfig or GRPOConfig. They outrank everything above.
    trl: dict[str, Any] = Field(default_factory=dict)


_SHORT_ROWS = {
    "model": SMALL_MODEL,
    "lora_rank": 16,
    "lora_layers": 2 / 3,
    "max_length": 2048,
    "k": 4,
    "doc_chars": 40,
    "trained_tau": 0.5,
}
_CPU = {
    "sft": {
        **_SHORT_ROWS,
        "learning_rate": 1e-3,
        "max_steps": 100,
        "batch_size": 2,
        "pack_tokens": 512,
        "plan_repeats": 2,
    },
    "grpo": {
        **_SHORT_ROWS,
        "learning_rate": 5e-5,
        "max_steps": 20,
        "batch_size": 4,
        "rollouts": 8,
        "max_new_tokens": 160,
        "save_steps": 10,
    },
}
_PAPER = {
    "sft": {"learning_rate": 1e-5, "epochs": 3, "batch_size": 128},
    "grpo": {"learning_rate": 1e-6, "max_steps": 300, "batch_size": 64},
}
PRESETS: dict[str, dict[str, Any]] = {
    "cpu": _CPU,
    **{
        f"qwen3-{size.lower()}": {
            method: {**values, "model": f"Qwen/Qwen3-{size}"} for method, values in _PAPER.items()
        }
        for size in ("1.7B", "4B", "8B")
    },
}


def training_settings(method: Method, preset: str = "cpu", **changes: Any) -> TrainingSettings:
    """A preset with changes. A value of None changes nothing."""
    if preset not in PRESETS:
        raise GoldsiftError(f"The preset {preset} is not one of {', '.join(PRESETS)}.")
    given = {name: value for name, value in changes.items() if value is not None}
    if "model" in given:
        given["model"] = os.fspath(given["model"])
    if "epochs" in given:
        given.setdefault("max_steps", None)
    try:
        return TrainingSettings.model_validate({**PRESETS[preset][method], **given})
    except ValidationError as error:
        raise GoldsiftError(first_problem(error)) from error
