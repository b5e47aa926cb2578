"""Fits the retriever's phrase model by AdaGrad."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curation.progress import Progress
from curation.retrieval.learned.phrases import Documents, PhraseModel, Phrases
from curation.text.clauses import segments

NO_TOOL = -1
EPOCHS, BATCH, FEWEST_STEPS = 6, 64, 60
RATES = {"mix": 0.05, "by_vector": 0.15, "by_term": 0.3}
# Keeps the first few gradients of a rare term or tool from moving it a whole step each.
DAMPING = 0.01
# In each batch some seen tools pose as new, and now and then all do, so that documentation alone stays enough.
POSING, ALL_POSING = 0.05, 0.1
MOST_TERMS = 20_000


class Lesson(NamedTuple):
    phrases: Phrases
    # How many of the phrases are the instruction's own; the rest are substeps that a teacher worded.
    own: int
    # For each phrase, the answers that count as right: positions in the catalog, or NO_TOOL.
    answers: list[list[int]]
    gold: list[int]


def lesson(phrases: Phrases, substeps: Sequence[tuple[str, int]]) -> Lesson:
    """A substep teaches its tool, to itself and to the nearest phrase of the instruction. The rest need no tool."""
    own = len(segments(phrases.instruction))
    vectors = phrases.vectors[:, : phrases.vectors.shape[1] // 2]
    answers: list[set[int]] = [set() for _ in phrases.texts]
    for text, tool in substeps:
        place = phrases.texts.index(text)
        answers[place].add(tool)
        if place >= own:
            answers[(vectors[:own] @ vectors[place]).argmax()].add(tool)
    return Lesson(phrases, own, [sorted(tools) or [NO_TOOL] for tools in answers], sorted({t for _, t in substeps}))


def columns_of(lessons: Sequence[Lesson], tools: int) -> NDArray[np.intp]:
    """For each tool of the catalog its column in the model, or -1 if no lesson has it."""
    seen = sorted({tool for item in lessons for tool in item.gold})
    columns = np.full(tools, -1, dtype=np.intp)
    columns[seen] = range(len(seen))
    return columns


def fit_phrases(
    lessons: Sequence[Lesson],
    documents: Documents,
    random: np.random.Generator,
    max_steps: int | None,
    stage: str,
    progress: Progress,
) -> tuple[PhraseModel, list[dict[str, float]]]:
    """The model, and the loss at each step."""
    tools, width = documents.vectors.shape
    columns = columns_of(lessons, tools)
    counts = Counter(term for item in lessons for terms in item.phrases.terms for term in terms)
    vocabulary = {term: row for row, (term, count) in enumerate(counts.most_common(MOST_TERMS)) if count > 1}
    shapes = [(2 * width, columns.max() + 2), (len(vocabulary), columns.max() + 2)]
    model = PhraseModel(vocabulary, np.array([1, 1, 0, 0], np.float32), *(np.zeros(s, np.float32) for s in shapes))
    squares = {name: np.full_like(getattr(model, name), DAMPING) for name in RATES}

    batches = math.ceil(len(lessons) / BATCH)
    steps = max_steps or max(EPOCHS * batches, FEWEST_STEPS)
    curves: list[dict[str, float]] = []
    for step in range(steps):
        if step % batches == 0:
            order = np.array_split(random.permutation(len(lessons)), batches)
        posing = random.random(tools) < (1 if random.random() < ALL_POSING else POSING)
        batch = [lessons[index] for index in order[step % batches]]
        loss = _update(model, squares, batch, documents, np.where(posing, -1, columns), 1 - step / steps)
        if not np.all(posing):
            curves.append({"step": step + 1, "loss": loss})
        progress(stage, step + 1, steps)
    return model, curves


def _update(
    model: PhraseModel,
    squares: dict[str, NDArray[np.float32]],
    batch: Sequence[Lesson],
    documents: Documents,
    columns: NDArray[np.intp],
    pace: float,
) -> float:
    inputs = model.inputs([item.phrases for item in batch], documents)
    errors = model.probabilities(inputs, columns)
    answers = [right for item in batch for right in item.answers]
    loss = 0.0
    for row, right in zip(errors, answers, strict=True):
        chances = row[right] + 1e-12
        loss -= math.log(chances.sum())
        row[right] -= chances / chances.sum()

    own = np.zeros((len(errors), model.by_vector.shape[1]), np.float32)
    own[:, columns[columns >= 0]] = errors[:, :-1][:, columns >= 0]
    own[:, -1] = errors[:, -1]
    used = np.unique(inputs.terms.indices)
    everything = slice(None)
    for name, rows, gradient in (
        ("mix", everything, np.tensordot(inputs.matches, errors[:, :-1], 2)),
        ("by_vector", everything, inputs.vectors.T @ own),
        ("by_term", used, inputs.terms[:, used].T @ own),
    ):
        squares[name][rows] += gradient**2
        getattr(model, name)[rows] -= pace * RATES[name] * gradient / np.sqrt(squares[name][rows])
    return loss / len(errors)
