"""A checkpoint that runs in this process, in batches."""

from collections.abc import Sequence

import torch

from goldsift.curation.student.actions import parse_action, without_reasoning
from goldsift.curation.student.prompts import Message
from goldsift.errors import GoldsiftError
from goldsift.llm.completions import Completion
from goldsift.training.generation import generate
from goldsift.training.models import FAST_BF16, ON_GPU, Chat, load_model, load_tokenizer
from goldsift.training.prefixes import score, takes_trees

# Bounds the key-value cache of one batch.
BATCH_TOKENS = 32_768
# A reply that is cut off while thinking gets this many times the room.
MORE_ROOM = 4
REPEATED_CHARS = 20

Prompt = tuple[int, ...]


class LocalModel:
    def __init__(self, name: str, thinking: bool, max_new_tokens: int) -> None:
        self.chat = Chat(load_tokenizer(name), thinking)
        self.model = load_model(name, torch.bfloat16 if FAST_BF16 else torch.float32).to("cuda" if ON_GPU else "cpu")
        self.max_new_tokens = max_new_tokens

    def completions(self, conversations: Sequence[list[Message]], stop: str) -> list[Completion]:
        """A model that is still thinking after `MORE_ROOM` times its limit stops the run, unless it is going round
        in circles, which is its own wrong answer."""
        prompts = [tuple(self.chat.prompt(messages)) for messages in conversations]
        said = self._generated(prompts, stop, self.max_new_tokens)
        if cut := [prompt for prompt, tokens in said.items() if self._cut_while_thinking(tokens, stop)]:
            said |= self._generated(cut, stop, MORE_ROOM * self.max_new_tokens)
        if any(self._cut_while_thinking(said[prompt], stop) for prompt in cut):
            raise GoldsiftError(
                f"The model was still thinking after {MORE_ROOM * self.max_new_tokens:,} tokens. "
                "Raise --max-new-tokens, or give --no-thinking."
            )
        return [
            Completion(self.chat.reply(said[prompt]), prompt_tokens=len(prompt), completion_tokens=len(said[prompt]))
            for prompt in prompts
        ]

    @torch.no_grad()
    def likeliest(self, messages: list[Message], replies: Sequence[str]) -> int | None:
        """The place of the reply that the model would most likely give, if it can weigh them."""
        if self.chat.thinking or not takes_trees(self.model.config):
            return None
        prompt, device = self.chat.prompt(messages), self.model.device
        rows = [torch.tensor(prompt + self.chat.completion(reply), device=device) for reply in replies]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
        scored = (ids >= 0) & (torch.arange(ids.shape[1], device=device) >= len(prompt))
        return int(score(self.model, ids, ids >= 0, scored, entropy=False)[0].sum(dim=1).argmax())

    def _cut_while_thinking(self, tokens: list[int], stop: str) -> bool:
        reply = self.chat.reply(tokens)
        ended = tokens[-1] in self.chat.ends or bool(stop and stop in reply)
        repeating = reply.count(reply[-REPEATED_CHARS:]) > 2
        return "<think>" in without_reasoning(reply) and not ended and not repeating

    def _generated(self, prompts: Sequence[Prompt], stop: str, limit: int) -> dict[Prompt, list[int]]:
        def enough(tokens: list[int]) -> bool:
            if stop:
                return stop in self.chat.tokenizer.decode(tokens[-len(stop) :])
            # Whatever follows a whole action is never read.
            return "}" in self.chat.tokenizer.decode(tokens[-1]) and parse_action(self.chat.reply(tokens)) is not None

        batches: list[list[Prompt]] = []
        # Sorted, so that prompts which begin alike are neighbours.
        for prompt in sorted(set(prompts)):
            grown = [*batches[-1], prompt] if batches else []
            if grown and len(grown) * (max(map(len, grown)) + limit) <= BATCH_TOKENS:
                batches[-1] = grown
            else:
                batches.append([prompt])
        said: dict[Prompt, list[int]] = {}
        for batch in batches:
            said.update(zip(batch, generate(self.model, batch, self.chat.ends, limit, enough=enough), strict=True))
        return said
