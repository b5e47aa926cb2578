"""Loads a causal language model and its tokenizer, from a folder or the hub."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from goldsift.curation.student.prompts import Message
from goldsift.errors import GoldsiftError
from goldsift.training.attention import GROUPED, PLAIN_MODELS
from goldsift.training.runs import Run

ON_GPU = torch.cuda.is_available()
# A CPU with bf16 instructions multiplies four times as fast in bf16. One without them emulates it, slowly.
FAST_BF16 = ON_GPU or any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
OPEN_THOUGHT = "<think>\n"
_MARK = "MARK"


def load_tokenizer(name: str, **options: Any) -> Any:
    run = Run.load(Path(name))
    if run and run.method == "retriever":
        raise GoldsiftError(f"{name} is a retriever. Give it as --retriever.")
    if run and not run.finished:
        raise GoldsiftError(f"The training in {name} has not finished. Run its command again to resume it.")
    return _load(AutoTokenizer, name, **options)


def load_model(name: str, dtype: torch.dtype | str = torch.float32, **options: Any) -> Any:
    model = _load(AutoModelForCausalLM, name, dtype=dtype, **options)
    if dtype == torch.bfloat16 and not ON_GPU and "attn_implementation" not in options:
        model.set_attn_implementation(GROUPED if model.config.model_type in PLAIN_MODELS else "eager")
    return model


def _load(kind: Any, name: str, **options: Any) -> Any:
    logging.disable_progress_bar()
    try:
        return kind.from_pretrained(name, **options)
    except Exception as error:  # transformers passes on the errors of the hub client and of each file format.
        raise GoldsiftError(f"Cannot load the model {name}: {str(error).strip().splitlines()[0]}") from error


class Chat:
    """Turns messages into tokens, for training and inference alike.

    A reply is tokenized apart from its prompt, since a template may merge tokens across the boundary.
    """

    def __init__(self, tokenizer: Any, thinking: bool) -> None:
        if not tokenizer.chat_template:
            raise GoldsiftError(f"{tokenizer.name_or_path} has no chat template. Use an instruction-tuned model.")
        self.tokenizer = tokenizer
        self.thinking = thinking
        question = [{"role": "user", "content": "?"}]
        answered = tokenizer.apply_chat_template([*question, {"role": "assistant", "content": _MARK}], tokenize=False)
        closing = self._encode(answered.rpartition(_MARK)[2])
        self.end = next((token for token in closing if token in tokenizer.added_tokens_decoder), tokenizer.eos_token_id)
        self.ends = {self.end, tokenizer.eos_token_id}
        # Some templates open the think block themselves.
        asked = self._render(question)
        self._opened = OPEN_THOUGHT if asked.endswith(OPEN_THOUGHT) else ""
        # What the template puts before a reply without reasoning, such as an empty think block.
        before = answered.rpartition(_MARK)[0]
        self._no_thought = before.removeprefix(asked) if before.startswith(asked) else ""

    def prompt(self, messages: list[Message]) -> list[int]:
        return self._encode(self._render(messages))

    def completion(self, reply: str) -> list[int]:
        if not reply.startswith(OPEN_THOUGHT):
            reply = (self._no_thought or ("\n</think>\n\n" if self._opened else "")) + reply
        return [*self._encode(reply.removeprefix(self._opened)), self.end]

    def reply(self, tokens: list[int]) -> str:
        return self._opened + self.tokenizer.decode([token for token in tokens if token not in self.ends])

    def _render(self, messages: list[Message]) -> str:
        return self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=self.thinking
        )

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)
