"""A dry run: it counts each request that has no stored reply, and goes on with a likely answer."""

import json
from typing import TypeVar

from curation.teachers.llm.documents import count_tokens
from curation.teachers.llm.memory import Memory, Topic
from curation.teachers.llm.questions import Question
from store.replies import Reply, Usage

T = TypeVar("T")


class Estimator(Memory):
    async def obtain(self, topic: Topic, key: str, question: Question[T]) -> T:
        text = json.dumps(question.guess, ensure_ascii=False)
        reply = Reply(
            key=key,
            attempt=1,
            topic=topic.name,
            stage=question.stage,
            model=self.settings.model,
            reply=text,
            prompt_tokens=count_tokens(*(message["content"] for message in question.messages())),
            completion_tokens=count_tokens(text),
        )
        topic.attempts[key].append(reply)
        self.usage = self.usage.plus(reply)
        return question.read(text, "")

    def scaled(self, factor: float) -> Usage:
        prompt, completion = round(self.usage.prompt_tokens * factor), round(self.usage.completion_tokens * factor)
        return Usage(
            requests=round(self.usage.requests * factor),
            prompt_tokens=prompt,
            completion_tokens=completion,
            cost=self.settings.cost(prompt, completion),
        )
