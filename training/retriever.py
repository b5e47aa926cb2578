"""Fits a retriever to an export, without torch: `goldsift train retriever EXPORT --out DIR`.

The phrase model is fitted twice: first without a part of the instructions, on which the set model then learns how
far to trust it, and then on all of them. The threshold comes from the validation split.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize

from curation.export.folder import ExportFolder
from curation.files import refuse_other_files, replacing_folder
from curation.progress import Progress, silent
from curation.retrieval.learned.phrases import Documents, PhraseModel, read_phrases
from curation.retrieval.learned.sets import Company, subsets
from curation.retrieval.trained import FACTS, WEIGHTS, Fitted, Trained, identity
from curation.settings import RetrieverSettings
from curation.text.encoder import Vectors
from store.errors import GoldsiftError
from training.phrase_fitting import Lesson, columns_of, fit_phrases, lesson
from training.runs import CURVES, RUN, Run, earlier_run, save_curves

HELD_OUT, MOST_HELD_OUT = 0.25, 1000
# The set model's first feature is the log-probability of its tools, and its second that of their absence.
PLAIN_SET_WEIGHTS = (1, -1)
PULL_TO_PLAIN = 1.0
THRESHOLDS = (0.0, 0.001, 0.003, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2)
# The share of the gold within reach that the threshold may cost.
RECALL_GIVEN_UP = 0.02
CHUNK = 256


def train_retriever(
    export: ExportFolder,
    out: Path,
    encoder: str | None = None,
    max_steps: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Run:
    _check_replaceable(out)
    encoder = encoder or export.settings.encoder
    encoder = str(Path(encoder).resolve()) if Path(encoder).is_dir() else encoder
    rows = [row for row in export.rows("eval/train") if row["substeps"]]
    if not rows:
        raise GoldsiftError(f"{export.path} has no training instruction with substeps.")
    lessons = _lessons(export, rows, encoder, progress)
    documents, random = Documents(export.catalog, encoder), np.random.default_rng(seed)
    lessons = [lessons[index] for index in random.permutation(len(lessons))]

    held = min(int(len(lessons) * HELD_OUT), MOST_HELD_OUT)
    trial, _ = fit_phrases(lessons[held:], documents, random, max_steps, "Fitting on a part", progress)
    set_weights = _fit_sets(trial, lessons[held:], lessons[:held] or lessons, documents, export)
    phrases, curves = fit_phrases(lessons, documents, random, max_steps, "Fitting on all", progress)

    columns = columns_of(lessons, len(export.catalog))
    tools = [identity(tool) for tool, column in zip(export.catalog, columns, strict=True) if column >= 0]
    fitted = Fitted(encoder, 0.0, tools, [columns[item.gold].tolist() for item in lessons], phrases, set_weights)
    settings = {"model": encoder, "max_steps": max_steps, "seed": seed}
    run = Run.on(export, method="retriever", settings=settings, rows={"used": len(rows)}, finished=True)
    with replacing_folder(out.resolve()) as folder:
        fitted.save(folder)
        run.results = _validate(export, Trained(export.catalog, RetrieverSettings(name=str(folder)), encoder))
        fitted.tau = run.results["threshold"]
        fitted.save(folder)
        save_curves(folder, curves)
        run.save(folder)
        _check_replaceable(out)
    return run


def _check_replaceable(out: Path) -> None:
    if (earlier := earlier_run(out)) and earlier.method != "retriever":
        raise GoldsiftError(f"{out} holds a language model. Give --out a new folder.")
    refuse_other_files(out, {RUN, CURVES, FACTS, WEIGHTS})


def _lessons(export: ExportFolder, rows: list[dict[str, Any]], encoder: str, progress: Progress) -> list[Lesson]:
    lessons: list[Lesson] = []
    for start in range(0, len(rows), CHUNK):
        chunk = rows[start : start + CHUNK]
        read = read_phrases(encoder, [(row["instruction"], [s["text"] for s in row["substeps"]]) for row in chunk])
        for row, phrases in zip(chunk, read, strict=True):
            lessons.append(lesson(phrases, [(s["text"], export.catalog.positions[s["tool"]]) for s in row["substeps"]]))
        progress("Reading instructions", len(lessons), len(rows))
    return lessons


def _fit_sets(
    model: PhraseModel, taught: Sequence[Lesson], held: Sequence[Lesson], documents: Documents, export: ExportFolder
) -> Vectors:
    columns, services = columns_of(taught, len(export.catalog)), [tool.service for tool in export.catalog]
    company = Company(columns[item.gold].tolist() for item in taught)
    tables, answers = [], []
    for index, item in enumerate(held):
        inputs = model.inputs([item.phrases], documents)
        # Every fourth instruction is also judged as if no tool had been seen, for the sake of other catalogs.
        for known in [columns] if index % 4 else [columns, np.full_like(columns, -1)]:
            options = subsets(model.probabilities(inputs, known)[: item.own], known, services, company)
            (right,) = (options.members == np.isin(options.tools, item.gold)).all(axis=1).nonzero()
            if len(right):
                tables.append(options.features)
                answers.append(options.features[right[0]])
    plain = np.zeros(options.features.shape[1])
    plain[: len(PLAIN_SET_WEIGHTS)] = PLAIN_SET_WEIGHTS
    if not tables:
        return plain.astype(np.float32)
    features, sizes, wanted = np.concatenate(tables, dtype=float), list(map(len, tables)), np.sum(answers, 0, float)
    starts = np.cumsum([0, *sizes[:-1]])

    def loss(weights: Any) -> tuple[float, Any]:
        scores = features @ weights
        tops = np.maximum.reduceat(scores, starts)
        odds = np.exp(scores - np.repeat(tops, sizes))
        totals, pull = np.add.reduceat(odds, starts), PULL_TO_PLAIN * (weights - plain)
        value = (np.log(totals) + tops).sum() - wanted @ weights + pull @ (weights - plain) / 2
        return value, odds / np.repeat(totals, sizes) @ features - wanted + pull

    return minimize(loss, plain, jac=True, method="L-BFGS-B", options={"maxiter": 100}).x.astype(np.float32)


def _validate(export: ExportFolder, retriever: Trained) -> dict[str, float]:
    """The highest threshold that keeps nearly all the gold of the teacher's substeps among the candidates."""
    gold_scores, exact = [], []
    for row in export.rows("eval/validation"):
        instruction, substeps = row["instruction"], row["substeps"]
        found = retriever.search_plan(instruction, [step["text"] for step in substeps])
        gold_scores += [dict(zip(*c, strict=True)).get(s["tool"], 0) for s, c in zip(substeps, found, strict=True)]
        if row["gold"]:
            own = retriever.search_plan(instruction, retriever.plan(instruction))
            exact.append({candidates.ids[0] for candidates in own} == set(row["gold"]))
    if not any(gold_scores):
        return {"threshold": 0.0}
    recall = {tau: float(np.mean(np.array(gold_scores) > tau)) for tau in THRESHOLDS}
    tau = max(tau for tau in THRESHOLDS if recall[tau] >= recall[0.0] * (1 - RECALL_GIVEN_UP))
    return {"threshold": tau, "validation_recall": recall[tau], "validation_exact_match": float(np.mean(exact))}
