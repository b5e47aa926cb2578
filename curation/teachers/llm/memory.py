"""Answers questions from the replies that are stored. By itself it never makes a call."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self, TypeVar
from weakref import WeakValueDictionary

from curation.teacher_settings import TeacherSettings
from curation.teachers.base import Stopped, Unanswered
from curation.teachers.llm.parsing import Invalid
from curation.teachers.llm.questions import Question
from store import replies
from store.project import Project
from store.records import digest
from store.replies import Reply, Usage

T = TypeVar("T")

# A question gets this many tries before its instruction fails. The next run starts another round.
ATTEMPTS = 3


@dataclass
class Topic:
    """The replies about one instruction's text, by key. Repeated instructions share them, and so their cost."""

    name: str
    attempts: dict[str, list[Reply]] = field(default_factory=lambda: defaultdict(list))
    turns: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))


class Memory:
    def __init__(self, project: Project, settings: TeacherSettings) -> None:
        self.project = project
        self.settings = settings
        # What has been asked beyond the stored replies.
        self.usage = Usage()
        # A topic stays in memory only while an instruction under way holds it.
        self._topics: WeakValueDictionary[str, Topic] = WeakValueDictionary()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        """Nothing to close."""

    def recall(self, instructions: Sequence[str]) -> list[Topic]:
        """Each instruction's topic, fetched in one read."""
        topics, new = [], {}
        for name in map(digest, instructions):
            if (topic := self._topics.get(name)) is None:
                topic = new[name] = self._topics[name] = Topic(name)
            topics.append(topic)
        for reply in replies.about(self.project, list(new)):
            new[reply.topic].attempts[reply.key].append(reply)
        return topics

    async def ask(self, topic: Topic, question: Question[T], calls: list[str]) -> T:
        """Adds the question's key to `calls`."""
        key = digest(self.settings.sampling(), question.messages())
        if key not in calls:
            calls.append(key)
        async with topic.turns[key]:
            for reply in topic.attempts[key]:
                if not reply.cause:
                    with suppress(Invalid):
                        return question.read(reply.reply, reply.reasoning)
            return await self.obtain(topic, key, question)

    async def obtain(self, topic: Topic, key: str, question: Question[T]) -> T:
        """The answer to a question that has none stored."""
        if (attempts := topic.attempts[key]) and len(attempts) % ATTEMPTS == 0:
            raise failure(attempts[-1])
        raise Unanswered("pending", f"The teacher has yet to be asked ({question.stage}). Run `goldsift curate`.")

    def halt(self, why: Stopped) -> None:
        """Lets no more requests leave."""

    def note(self, done: int, total: int) -> str:
        """A few words for the progress bar."""
        return ""


def failure(last: Reply) -> Unanswered:
    return Unanswered("failed", f"No valid answer ({last.stage}) in {ATTEMPTS} tries. {last.error}")
