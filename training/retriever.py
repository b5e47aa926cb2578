"""Fits the hybrid retriever further to an export, without torch.

The phrase model is fitted on several folds, whose average is kept. What each fold makes of the instructions that it
did not see decides how far to trust it, and teaches the set model and abstention. Every weight starts from the shipped
one and is pulled back to it, so little data changes little.
"""

import json
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment, minimize
from scipy.special import expit

from goldsift.curation.export.folder import request_of
from goldsift.curation.retrieval.base import Request
from goldsift.curation.retrieval.hybrid import ABSTAIN, Weights, identity, judge
from goldsift.curation.retrieval.phrases import KINDS, PAIR, REQUEST_KINDS, PhraseModel, Reading, ToolIndex, read
from goldsift.curation.retrieval.sets import TINY, Precedents, abstention_features, set_scores, subsets
from goldsift.curation.student.rewards import Gold
from goldsift.curation.text.encoder import Vectors
from goldsift.curation.text.spelling import words
from goldsift.progress import Progress
from goldsift.records import digest

FOLDS, EPOCHS, BATCH, FEWEST_BATCHES = 4, 4, 64, 12
# From this many examples on, word pairs and twice the epochs gain. With fewer they overfit.
MANY_EXAMPLES = 2000
RATES = {"mix": 0.15, "by_vector": 0.15, "by_term": 0.3}
# Keeps the first few gradients of a rare term or tool from moving it a whole step each.
DAMPING = 0.01
# In each batch some seen tools pose as new, and now and then all do, so that documentation alone stays enough.
POSING, ALL_POSING = 0.05, 0.1
MOST_TERMS, MOST_JUDGED, MOST_PRECEDENTS = 20_000, 4_000, 20_000
# The shares of what the folds learned that are tried.
TRUSTS = (0.0, 0.25, 0.5, 0.75, 1.0)
SET_PULL, ABSTENTION_PULL = 5.0, 1.5
# With fewer examples than this, abstention is held much closer to the shipped weights.
FEW_EXAMPLES = 100
CHUNK = 256


class Example(NamedTuple):
    reading: Reading
    # For each need, the positions of the tools that meet it. Empty if no tool is right.
    needs: list[list[int]]
    # Examples of one group are never split between folds.
    group: str = ""


def examples_of(rows: Sequence[dict[str, Any]], index: ToolIndex, progress: Progress) -> list[Example]:
    """From an export's evaluation rows. Those with no right answer on offer are left out."""
    catalog, examples = index.catalog, []
    versions: dict[str, list[int]] = {}
    for position, tool in enumerate(catalog):
        versions.setdefault(catalog.canonical(tool.id), []).append(position)
    for start in range(0, len(rows), CHUNK):
        chunk = rows[start : start + CHUNK]
        for row, reading in zip(chunk, read(index.encoder, list(map(request_of, chunk))), strict=True):
            gold, allowed = Gold(row["gold"], row["either"], catalog.canonical), index.allowed(row["offered"])
            needs: dict[str, list[int]] = {need: [] for need in sorted(gold.needs)}
            for function in dict.fromkeys(map(catalog.canonical, row["gold"])):
                needs[gold.need(function)] += [position for position in versions[function] if allowed[position]]
            if allowed.any() and all(needs.values()) and (needs or row["no_tool"]):
                group = row["task"] or row["conversation"] or row["instruction_id"]
                examples.append(Example(reading, list(needs.values()), group))
        progress("Reading instructions", start + len(chunk), len(rows))
    return examples


# Model-written. `{}` is something that the catalog's tools handle.
_SMALL_TALK = Path(__file__).with_name("small_talk.json")


def small_talk(index: ToolIndex, count: int, seed: int) -> list[Example]:
    """Requests that need no tool, though many speak of the tools' subjects. Most data sets have none."""
    chance = random.Random(seed)

    def subject() -> str:
        tool = chance.choice(index.catalog.tools)
        noun = (words(tool.name) or ["thing"])[-1]
        return chance.choice([noun, noun.removesuffix("s"), " ".join([*words(tool.service)[-1:], noun])])

    patterns = json.loads(_SMALL_TALK.read_bytes())
    texts = dict.fromkeys(chance.choice(patterns).format(subject(), subject()) for _ in range(count))
    return [Example(reading, []) for reading in read(index.encoder, list(map(Request, texts)))]


def fit(
    shipped: Weights,
    examples: Sequence[Example],
    index: ToolIndex,
    max_steps: int | None,
    seed: int,
    progress: Progress,
) -> tuple[Weights, list[dict[str, float]], dict[str, float]]:
    """The weights, the last fold's loss at each step, and figures about the fit."""
    chance = np.random.default_rng(seed)
    calling, columns = [e for e in examples if e.needs], _columns(examples, len(index.catalog))
    has_many = len(calling) >= MANY_EXAMPLES
    start, epochs = widened(shipped.phrases, calling, columns.max() + 1, pairs=has_many), EPOCHS * (1 + has_many)
    groups = {group: at % FOLDS for at, group in enumerate(sorted({e.group for e in examples}, key=digest))}
    folds: list[_Fold] = []
    curves: list[dict[str, float]] = []
    for fold in range(FOLDS):
        taught = [e for e in calling if groups[e.group] != fold]
        seen = np.where(_columns(taught, len(columns)) >= 0, columns, -1)
        batches = [(batch, index, seen) for _ in range(epochs) for batch in shuffled_batches(taught, chance)]
        model, curves = fit_phrases(start, batches[:max_steps], chance, f"Fitting fold {fold + 1}", progress)
        held = [e for e in examples if groups[e.group] == fold][: MOST_JUDGED // FOLDS]
        folds.append(_Fold(model, seen, _precedents(taught, columns), held))
    trust = _trust(start, folds, index)
    judged = Judged()
    for number, (model, seen, precedents, held) in enumerate(folds):
        model = _blended(start, [model], trust)
        judged.add(held, model, index, seen, precedents)
        # Some are also judged as if no tool had been seen, for the sake of new tools and other catalogs.
        judged.add([e for e in held[::8] if e.needs], model, index, np.full_like(seen, -1), precedents)
        progress("Weighing sets", number + 1, FOLDS)
    phrases, precedents = _blended(start, [fold.model for fold in folds], trust), _precedents(calling, columns)
    anchors = Judged()
    anchors.add(small_talk(index, min(30 + len(examples) // 4, 400), seed), phrases, index, columns, precedents)
    sets = judged.fit_sets(shipped.sets, SET_PULL)
    pull = ABSTENTION_PULL * max(1, (FEW_EXAMPLES / len(examples)) ** 2)
    abstention = judged.fit_abstention(shipped.abstention, pull, anchors.requests)
    tools = [identity(tool) for tool, column in zip(index.catalog, columns, strict=True) if column >= 0]
    return Weights(index.encoder, tools, phrases, precedents, sets, abstention), curves, {"trust": trust}


def exact_match(examples: Sequence[Example], weights: Weights, index: ToolIndex) -> float:
    columns, right = weights.columns(index.catalog), 0
    for example in examples:
        outcome = judge(example.reading, weights, index, columns)
        tools = outcome.served.keys() if outcome.no_tool < ABSTAIN else set()
        right += len(tools) == len(example.needs) and all(tools & set(need) for need in example.needs)
    return right / len(examples)


class _Fold(NamedTuple):
    model: PhraseModel
    columns: NDArray[np.intp]
    precedents: Precedents
    held: list[Example]


def _columns(examples: Iterable[Example], tools: int) -> NDArray[np.intp]:
    """For each tool of the catalog its column in the model, or -1 if no example needs it."""
    seen = sorted({tool for example in examples for need in example.needs for tool in need})
    columns = np.full(tools, -1, dtype=np.intp)
    columns[seen] = range(len(seen))
    return columns


def _precedents(examples: Sequence[Example], columns: NDArray[np.intp]) -> Precedents:
    kept = examples[:MOST_PRECEDENTS]
    gold_sets = [[int(columns[need[0]]) for need in example.needs] for example in kept]
    return Precedents(gold_sets, np.array([example.reading.situation for example in kept], np.float32))


def widened(
    model: PhraseModel, examples: Sequence[Example], tools: int, fewest: int = 2, pairs: bool = False
) -> PhraseModel:
    """The model with zeros for the examples' common terms and for tools of their own."""
    found = (term for e in examples for terms in (*e.reading.terms, e.reading.around_terms) for term in terms)
    counts = Counter(term for term in found if pairs or not term.startswith(PAIR))
    terms = dict.fromkeys([*model.vocabulary, *(t for t, count in counts.most_common(MOST_TERMS) if count >= fewest)])
    by_term = np.pad(model.by_term, ((0, len(terms) - len(model.vocabulary)), (tools, 0)))
    vocabulary = {term: row for row, term in enumerate(terms)}
    return PhraseModel(vocabulary, model.mix, np.pad(model.by_vector, ((0, 0), (tools, 0))), by_term)


def shuffled_batches(examples: Sequence[Example], chance: np.random.Generator) -> list[list[Example]]:
    count = min(max(math.ceil(len(examples) / BATCH), FEWEST_BATCHES), len(examples))
    return [
        [examples[at] for at in part] for part in np.array_split(chance.permutation(len(examples)), count or 1) if count
    ]


def fit_phrases(
    start: PhraseModel,
    batches: Sequence[tuple[Sequence[Example], ToolIndex, NDArray[np.intp]]],
    chance: np.random.Generator,
    stage: str,
    progress: Progress,
) -> tuple[PhraseModel, list[dict[str, float]]]:
    """AdaGrad, on batches that each name their catalog and its tools' columns. Gives the loss at each step too."""
    model = replace(start, **{name: getattr(start, name).copy() for name in RATES})
    squares = {name: np.full_like(getattr(model, name), DAMPING) for name in RATES}
    curves: list[dict[str, float]] = []
    for step, (batch, index, columns) in enumerate(batches):
        posing = chance.random(len(columns)) < (1 if chance.random() < ALL_POSING else POSING)
        loss, gradients = _gradients(model, batch, index, np.where(posing, -1, columns))
        for name, rows, gradient in gradients:
            squares[name][rows] = total = squares[name][rows] + gradient**2
            getattr(model, name)[rows] -= (1 - step / len(batches)) * RATES[name] * gradient / np.sqrt(total)
        if not posing.all():
            curves.append({"step": step + 1, "loss": loss})
        progress(stage, step + 1, len(batches))
    return model, curves


def _gradients(
    model: PhraseModel, batch: Sequence[Example], index: ToolIndex, columns: NDArray[np.intp]
) -> tuple[float, list[tuple[str, Any, Vectors]]]:
    """The mean loss, and the gradient for some rows of each kind of weight."""
    inputs = model.inputs([example.reading for example in batch], index)
    errors = model.probabilities(inputs, columns)
    starts = np.searchsorted(inputs.owners, np.arange(len(batch)))
    loss = 0.0
    for example, rows in zip(batch, np.split(errors, starts[1:]), strict=True):
        for row, answers in zip(rows, _answers(example, rows), strict=True):
            for right, chances in [(right, row[right] + 1e-12) for right in answers]:
                loss -= math.log(chances.sum()) / len(answers)
                row[right] -= chances / chances.sum() / len(answers)

    (seen,) = (columns >= 0).nonzero()
    own = np.zeros((len(errors), model.by_vector.shape[1]), np.float32)
    own[:, columns[seen]], own[:, -1] = errors[:, seen], errors[:, -1]
    own_sums, sums = (np.add.reduceat(part, starts) for part in (own, errors[:, :-1]))
    of_phrases = np.zeros((len(errors), model.mix.shape[1]), np.float32)
    of_phrases[:, :KINDS] = np.einsum("kpt,pt->pk", inputs.matches.of_phrases, errors[:, :-1])
    of_phrases[starts, KINDS : KINDS + len(inputs.matches.of_requests)] = np.einsum(
        "krt,rt->rk", inputs.matches.of_requests, sums
    )
    of_phrases[:, KINDS + REQUEST_KINDS :] = inputs.best * errors[:, -1:]
    by_vector = np.concatenate([inputs.vectors.T @ own, inputs.around.T @ own_sums])
    used, around = np.unique(inputs.terms.indices), np.unique(inputs.around_terms.indices)
    return loss / len(errors), [
        ("mix", slice(None), np.eye(2, dtype=np.float32)[inputs.foreign[inputs.owners]].T @ of_phrases),
        ("by_vector", slice(len(by_vector)), by_vector),
        ("by_term", used, inputs.terms[:, used].T @ own),
        ("by_term", around, inputs.around_terms[:, around].T @ own_sums),
    ]


def _answers(example: Example, p: Vectors) -> list[list[list[int]]]:
    """For each phrase, the needs that it should ask for; -1 is no tool. Each need goes to the phrase that the model
    now finds likeliest, which measures as well as following the teacher's substeps and also works without them."""
    fit = np.log(np.array([p[:, need].sum(axis=1) for need in example.needs]) + 1e-12) - np.log(p[:, -1] + TINY)
    answers: list[list[list[int]]] = [[] for _ in p]
    places = fit.argmax(axis=1)
    needs, own = linear_sum_assignment(fit, maximize=True)
    places[needs] = own
    for need, place in zip(example.needs, places, strict=True):
        answers[place].append(need)
    return [found or [[-1]] for found in answers]


def _blended(start: PhraseModel, models: Sequence[PhraseModel], trust: float) -> PhraseModel:
    means = {name: sum(getattr(model, name) for model in models) / len(models) for name in RATES}
    return replace(start, **{name: (1 - trust) * getattr(start, name) + trust * means[name] for name in RATES})


def _trust(start: PhraseModel, folds: Sequence[_Fold], index: ToolIndex) -> float:
    """The share of what was learned under which the folds find the gold of their unseen instructions likeliest."""
    fits = np.zeros(len(TRUSTS))
    for model, columns, _, held in folds:
        if batch := [example for example in held if example.needs][:BATCH]:
            inputs = model.inputs([example.reading for example in batch], index)
            for at, trust in enumerate(TRUSTS):
                p = _blended(start, [model], trust).probabilities(inputs, columns)
                for owner, example in enumerate(batch):
                    own = p[inputs.owners == owner]
                    fits[at] += sum(np.log(own[:, need].sum(axis=1).max() + TINY) for need in example.needs)
    return TRUSTS[fits.argmax()]


class Judged:
    """What a phrase model made of examples that it was not fitted on, as the other two models see it."""

    def __init__(self) -> None:
        self.subsets: list[Vectors] = []
        self.right: list[NDArray[np.bool_]] = []
        self.requests: list[Vectors] = []
        self.no_tool: list[bool] = []

    def add(
        self,
        examples: Iterable[Example],
        model: PhraseModel,
        index: ToolIndex,
        columns: NDArray[np.intp],
        precedents: Precedents,
    ) -> None:
        for example in examples:
            reading, needs = example.reading, example.needs
            inputs = model.inputs([reading], index)
            options = subsets(reading, inputs.matches, model.probabilities(inputs, columns), columns, index, precedents)
            self.requests.append(abstention_features(reading, inputs.matches, int(options.tools[0]), index))
            self.no_tool.append(not needs)
            if needs:
                met = options.members @ np.array([[tool in need for need in needs] for tool in options.tools], int)
                if (right := (met == 1).all(axis=1) & (options.members.sum(axis=1) == len(needs))).any():
                    self.subsets.append(options.features)
                    self.right.append(right)

    def fit_sets(self, start: Vectors, pull: float) -> Vectors:
        if not self.subsets:
            return start
        features, right, sizes = np.concatenate(self.subsets), np.concatenate(self.right), list(map(len, self.right))
        starts, squashed = np.cumsum([0, *sizes[:-1]]), np.arcsinh(features)

        def loss(weights: Vectors) -> tuple[float, Vectors]:
            logits, hidden = set_scores(features, weights, squashed)
            odds = np.exp((logits - np.repeat(np.maximum.reduceat(logits, starts), sizes)).astype(float)) + 1e-300
            totals, wanted = np.add.reduceat(odds, starts), np.add.reduceat(odds * right, starts)
            errors = (odds / np.repeat(totals, sizes) - odds * right / np.repeat(wanted, sizes)).astype(np.float32)
            gradient = np.zeros_like(weights)
            gradient[:-1, 0], gradient[-1, 1:] = errors @ features, errors @ hidden
            gradient[:-1, 1:] = squashed.T @ (errors[:, None] * (1 - hidden**2)) * weights[-1, 1:]
            return float(np.log(totals / wanted).sum()), gradient

        return _minimized(loss, start, pull)

    def fit_abstention(self, start: Vectors, pull: float, anchors: Sequence[Vectors] = ()) -> Vectors:
        """`anchors` are to stay as `start` judges them, so that data without no-tool turns does not undo abstention."""
        features, labels = np.array([*self.requests, *anchors]), np.array(self.no_tool, np.float32)
        no_tool = np.concatenate([labels, expit(features[len(labels) :] @ start)])
        # Together, the requests that need no tool never outweigh those that need one.
        counts = np.ones_like(no_tool)
        counts[labels.nonzero()] = min((1 - labels).sum() / max(labels.sum(), 1), 1)

        def loss(weights: Vectors) -> tuple[float, Vectors]:
            logits = features @ weights
            losses, errors = np.logaddexp(0, logits) - no_tool * logits, expit(logits) - no_tool
            return float(counts @ losses), (counts * errors) @ features

        return _minimized(loss, start, pull)


def _minimized(loss: Callable[[Vectors], tuple[float, Vectors]], start: Vectors, pull: float) -> Vectors:
    """The weights with the least loss plus `pull` times half their squared distance from `start`."""

    def pulled(change: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        value, gradient = loss(start + change.reshape(start.shape).astype(np.float32))
        return value + pull * float(change @ change) / 2, gradient.ravel() + pull * change

    change = minimize(pulled, np.zeros(start.size), jac=True, method="L-BFGS-B", options={"maxiter": 150}).x
    return start + change.reshape(start.shape).astype(np.float32)
