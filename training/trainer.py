"""What SFT and GRPO have in common: TRL's configuration, LoRA, curves, resuming and saving."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig
from transformers import PrinterCallback, TrainerCallback, set_seed
from transformers.trainer_utils import get_last_checkpoint

from goldsift.curation.export.folder import ExportFolder
from goldsift.errors import GoldsiftError
from goldsift.progress import Progress
from goldsift.training.examples import load_examples, prompt_shape
from goldsift.training.models import FAST_BF16, ON_GPU, OPEN_THOUGHT, Chat, load_model, load_tokenizer
from goldsift.training.presets import Method, TrainingSettings
from goldsift.training.runs import Run, earlier_run, save_curves

# A run may go on for longer, save at another pace or be used with another τ, and still be the same run.
_MAY_CHANGE = ("max_steps", "epochs", "save_steps", "trained_tau")
# Fields of TRL's configuration that would do nothing, since goldsift makes the tokens and names the folder itself.
_REPLACED = {
    "--out": ("output_dir", "resume_from_checkpoint"),
    "--max-length": ("max_length", "truncation_mode"),
    "--pack-tokens": ("packing", "packing_strategy", "eval_packing", "padding_free", "pad_to_multiple_of"),
    "the model's own tokenizer": ("chat_template_path", "chat_template_kwargs", "eos_token"),
    "the export's completions": ("completion_only_loss", "assistant_only_loss", "dataset_text_field", "dataset_kwargs"),
}
_SHOWN = ("loss", "reward", "leak_rate")


class Training:
    """Reads and checks everything before it writes anything."""

    def __init__(self, method: Method, export: ExportFolder, settings: TrainingSettings, out: Path) -> None:
        self.settings, self.out = settings, out
        for instead, names in _REPLACED.items():
            if idle := [name for name in names if name in settings.trl]:
                raise GoldsiftError(f"--trl {idle[0]} would have no effect, as goldsift goes by {instead}.")
        self._loading = settings.trl.get("model_init_kwargs") or {}
        if not isinstance(self._loading, dict):
            raise GoldsiftError("--trl model_init_kwargs takes a JSON object.")
        self._loading = {"trust_remote_code": bool(settings.trl.get("trust_remote_code")), **self._loading}
        k, doc_chars = prompt_shape(export, settings)
        shape = {"k": k, "doc_chars": doc_chars, "context_tokens": export.settings.export.context_tokens}
        self.run = Run.on(export, method=method, settings=settings.model_dump(), **shape)
        self._check_same_run()
        start = Run.load(Path(settings.model))
        reasoned = (row["completion"][0]["content"].startswith(OPEN_THOUGHT) for row in export.rows("sft/train"))
        thinking = start.thinking if start and method == "grpo" else settings.reasoning and any(reasoned)
        source = {name: value for name, value in self._loading.items() if name in ("revision", "trust_remote_code")}
        self.chat = Chat(load_tokenizer(settings.model, **source), thinking)
        self.examples, counts = load_examples(export, f"{method}/train", self.chat, settings)
        longest = max(len(example.completion) for example in self.examples) or settings.max_new_tokens
        self.run.thinking, self.run.rows, self.run.reply_tokens = thinking, dict(counts), 2 * longest

    def config(self, kind: Callable[..., Any], **fields: Any) -> Any:
        """Each process takes one pack or one group at a time, and accumulates up to the whole batch."""
        settings, processes = self.settings, int(os.environ.get("WORLD_SIZE", 1))
        common = {
            "output_dir": str(self.out),
            "learning_rate": settings.learning_rate,
            "max_steps": settings.max_steps or -1,
            "num_train_epochs": settings.epochs,
            "gradient_accumulation_steps": math.ceil(settings.batch_size / processes),
            "save_steps": settings.save_steps,
            "save_total_limit": 2,
            "seed": settings.seed,
            "use_cpu": not ON_GPU,
            "bf16": FAST_BF16 and not settings.trl.get("fp16"),
            "activation_checkpointing": ON_GPU,
            "dataloader_pin_memory": ON_GPU,
            "ddp_find_unused_parameters": False,
            "logging_steps": 1,
            "disable_tqdm": True,
            "report_to": "none",
        }
        try:
            config = kind(**{**common, **fields, **settings.trl})
        except (TypeError, ValueError, ImportError, OSError) as error:
            raise GoldsiftError(f"TRL refuses these settings: {error}") from error
        # FSDP's own activation checkpointing, from its config or from `accelerate launch`, takes the place of ours.
        launched = os.environ.get("FSDP_ACTIVATION_CHECKPOINTING", "").lower() == "true"
        if launched or (config.fsdp_plugin_args or {}).get("activation_checkpointing"):
            config.activation_checkpointing = False
        return config

    def trainer(self, kind: Callable[..., Any], config: Any, **parts: Any) -> Any:
        set_seed(self.settings.seed)
        # After the configuration, which tells transformers whether to shard the weights as it loads them.
        # Frozen weights need no more precision than they are multiplied in.
        dtype = torch.bfloat16 if config.bf16 and self.settings.lora_rank and not ON_GPU else torch.float32
        model = load_model(self.settings.model, **{"dtype": dtype, **self._loading})
        model.generation_config.eos_token_id = sorted(self.chat.ends)
        # SFT has no further use for them, and would warn that they are ignored. GRPO loads its reference with them.
        config.model_init_kwargs = self._loading if self.run.method == "grpo" and config.model_init_kwargs else None
        try:
            return kind(
                model, args=config, processing_class=self.chat.tokenizer, peft_config=self._lora(model), **parts
            )
        except (ValueError, ImportError) as error:
            raise GoldsiftError(f"TRL cannot start: {error}") from error

    def train(self, trainer: Any, progress: Progress) -> Run:
        """Goes on from the folder's last checkpoint, if it has one, and leaves a whole model there."""
        first = trainer.is_world_process_zero()
        checkpoint = get_last_checkpoint(self.out) if self.out.is_dir() else None
        # Every process has looked at the folder before one writes to it.
        trainer.accelerator.wait_for_everyone()
        trainer.remove_callback(PrinterCallback)
        if first:
            self.run.save(self.out)
            trainer.add_callback(_Curves(self.out, progress))
        if trainer.is_deepspeed_enabled:
            # Without this, ZeRO-3 saves only its shards.
            zero = trainer.accelerator.state.deepspeed_plugin.deepspeed_config.setdefault("zero_optimization", {})
            zero["stage3_gather_16bit_weights_on_model_save"] = True
        trainer.train(resume_from_checkpoint=checkpoint)
        self._save_model(trainer)
        self.run.finished = True
        self.run.results = {"steps": trainer.state.global_step, **_first_and_last(trainer.state.log_history)}
        if first:
            self.run.save(self.out)
        trainer.accelerator.wait_for_everyone()
        return self.run

    def _save_model(self, trainer: Any) -> None:
        first = trainer.is_world_process_zero()
        if trainer.is_fsdp_enabled:
            # Checkpoints may be sharded, but transformers saves a model only from a full state.
            trainer.accelerator.state.fsdp_plugin.set_state_dict_type("FULL_STATE_DICT")
        if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled or not self.settings.lora_rank:
            trainer.save_model()
        elif first:
            trainer.model.float().merge_and_unload().save_pretrained(self.out)
            self.chat.tokenizer.save_pretrained(self.out)
        if first and not any(self.out.glob("*.safetensors")):
            raise GoldsiftError(f"Training ended, but left no model in {self.out}. Its checkpoints are still there.")

    def _lora(self, model: Any) -> LoraConfig | None:
        if not self.settings.lora_rank:
            return None
        depth, rank = model.config.num_hidden_layers, self.settings.lora_rank
        layers = "|".join(map(str, range(depth - math.ceil(depth * self.settings.lora_layers), depth)))
        return LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules=rf".*\.layers\.({layers})\..*_proj", task_type="CAUSAL_LM"
        )

    def _check_same_run(self) -> None:
        if earlier := earlier_run(self.out):
            before, now = ({"method": r.method, "export": r.data, **r.settings} for r in (earlier, self.run))
            if changed := [name for name in now if name not in _MAY_CHANGE and before.get(name) != now[name]]:
                raise GoldsiftError(f"{self.out} holds a run with another {changed[0]}. Give --out a new folder.")


class _Curves(TrainerCallback):
    def __init__(self, out: Path, progress: Progress) -> None:
        self.out, self.progress = out, progress

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # The history is part of each checkpoint, so a resumed run's curves have no gap and no repeat.
        if points := [point for point in state.log_history if "loss" in point]:
            save_curves(self.out, points)
            note = ", ".join(f"{name} {points[-1][name]:.3f}" for name in _SHOWN if name in points[-1])
            self.progress("Training", state.global_step, state.max_steps, note)


def _first_and_last(history: list[dict[str, float]]) -> dict[str, float]:
    """Means over the first and the last tenth of the steps."""
    results: dict[str, float] = {}
    for name in _SHOWN:
        if values := [point[name] for point in history if name in point]:
            span = math.ceil(len(values) / 10)
            results |= {f"first_{name}": sum(values[:span]) / span, f"last_{name}": sum(values[-span:]) / span}
    return results
