"""Opens a language model by name, at an endpoint or in this process, behind the reply cache."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from goldsift.curation.student.prompts import Message
from goldsift.llm.cache import ReplyCache, ReplyFile
from goldsift.llm.completions import Completion
from goldsift.records import digest
from goldsift.settings import Settings, TeacherSettings
from goldsift.training.dialogue import ChatModel, Said
from goldsift.training.runs import Run, needing_torch

if TYPE_CHECKING:
    from goldsift.training.local_model import LocalModel

LOCAL_REPLY_TOKENS, ENDPOINT_REPLY_TOKENS = 256, 1024


class _Endpoint:
    """Reached as the teacher is, with the same retries."""

    def __init__(self, name: str, url: str, thinking: bool | None, max_new_tokens: int, replies: ReplyFile) -> None:
        from goldsift.llm.client import Client

        given = {"base_url": url, "model": name, "temperature": 0, "max_tokens": max_new_tokens}
        settings = Settings().changed({f"teacher.{key}": value for key, value in given.items()}).teacher
        self._cache = ReplyCache(settings, replies, Client(settings))
        self._fields: dict[str, Any] = {}
        if thinking is not None:
            # Ollama reads only the second.
            self._fields = {"chat_template_kwargs": {"enable_thinking": thinking}}
            self._fields |= {} if thinking else {"reasoning_effort": "none"}

    def replies(self, conversations: Sequence[list[Message]], stop: str) -> list[Said]:
        return [
            Said(
                f"<think>\n{r.reasoning}\n</think>\n\n{r.reply}" if r.reasoning else r.reply,
                r.prompt_tokens,
                r.completion_tokens,
            )
            for r in self._cache.complete_all(conversations, self._fields | ({"stop": [stop]} if stop else {}))
        ]


class InProcess:
    """The model is loaded only when a reply is not stored."""

    def __init__(self, name: str, thinking: bool, max_new_tokens: int, replies: ReplyFile) -> None:
        self._choices = name, thinking, max_new_tokens
        weights = sorted(file.stat().st_mtime_ns for file in Path(name).glob("*.safetensors"))
        self._cache = ReplyCache(TeacherSettings(model=digest(self._choices, weights)), replies)

    @cached_property
    def _model(self) -> "LocalModel":
        with needing_torch():
            from goldsift.training.local_model import LocalModel
        return LocalModel(*self._choices)

    def replies(self, conversations: Sequence[list[Message]], stop: str) -> list[Said]:
        def run(missing: list[list[Message]]) -> list[Completion]:
            return self._model.completions(missing, stop)

        said = self._cache.complete_all(conversations, {"stop": stop}, run)
        return [Said(reply.reply, reply.prompt_tokens, reply.completion_tokens) for reply in said]

    def likeliest(self, messages: list[Message], replies: Sequence[str]) -> int | None:
        return self._model.likeliest(messages, replies)


def open_chat_model(
    name: str, base_url: str | None, thinking: bool | None, max_new_tokens: int | None, replies: Path | None
) -> ChatModel:
    """As in the paper, a model thinks only if it was trained to. Decoding is greedy, so nothing is asked twice."""
    if replies:
        replies.parent.mkdir(parents=True, exist_ok=True)
    if base_url:
        return _Endpoint(name, base_url, thinking, max_new_tokens or ENDPOINT_REPLY_TOKENS, ReplyFile(replies))
    run = Run.load(Path(name))
    thinks = bool(run and run.thinking) if thinking is None else thinking
    limit = max_new_tokens or (run and run.reply_tokens) or LOCAL_REPLY_TOKENS
    return InProcess(name, thinks, limit, ReplyFile(replies))
