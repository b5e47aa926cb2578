"""The model-labelled gold pairs, and filter models fitted to them.

`python -m benchmarks.gold_labels` refits the coefficients that ship.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.data import DATA
from curation.catalog import Catalog
from curation.importing.importer import import_paths
from curation.progress import silent
from curation.scoring import fitting
from curation.scoring.assessor import assess
from curation.scoring.model import Model, Predictor
from curation.scoring.reading import Reading
from curation.scoring.recipe import SHIPPED_MODEL
from curation.scoring.scorer import Scorer
from curation.scoring.space import Space
from curation.settings import DEFAULT_ENCODER
from store import sources
from store.project import Project
from store.records import Assessment

PATHS = {"toolbench-g3": "toolbench-g3", "toolbench/G2_instruction": "toolbench/G2_instruction.json"}


class Labelled(NamedTuple):
    dataset: str
    scorer: Scorer
    reading: Reading
    # In the order of the gold: needed, not_asked or redundant.
    labels: list[str]


@contextmanager
def imported(path: str) -> Iterator[Project]:
    with TemporaryDirectory() as folder:
        import_paths(Path(folder), [DATA / path])
        yield Project(Path(folder))


@cache
def labelled() -> list[Labelled]:
    """Each data set is a project of its own, imported whole."""
    labels = defaultdict(lambda: defaultdict(dict))
    for row in map(json.loads, (DATA / "labels" / "gold.jsonl").read_text(encoding="utf-8").splitlines()):
        tool = row["tool"] if isinstance(row["tool"], str) else "::".join(part.strip() for part in row["tool"])
        labels[row["dataset"]][row["instruction"]][tool] = row["label"]
    found = []
    for dataset, path in PATHS.items():
        with imported(path) as project:
            scorer = Scorer(project, Catalog(sources.tools(project)), Space(DEFAULT_ENCODER, []), silent)
            readings = scorer.read(sources.instructions(project, list(labels[dataset])))
        for key, reading in sorted(readings.items()):
            found.append(
                Labelled(dataset, scorer, reading, [labels[dataset][key][t] for t in reading.instruction.gold])
            )
    return found


def fit_model(items: Sequence[Labelled]) -> Model:
    labels = np.array([label for item in items for label in item.labels])
    needed = labels == "needed"
    text = fitting.stack([item.reading.features for item in items])
    first = fitting.fit(fitting.untrained(text), text, needed)
    fingerprint = fitting.rounded(items[0].scorer.space.fingerprint)
    predictor = Predictor(first)
    plainness = round(float(np.median([predictor.logits(item.reading.features).max() for item in items])), 4)
    model = Model(fingerprint=fingerprint, first=first, plainness=plainness, needed=first, redundant=first)
    _use(model)
    features = fitting.stack([item.scorer.features(item.reading)[0] for item in items])
    bad = fitting.take(features, ~needed)
    del bad["allowance"]
    model.needed = fitting.fit(fitting.untrained(features, directions=True), features, needed)
    model.redundant = fitting.fit(fitting.untrained(bad), bad, labels[~needed] == "redundant")
    return model


def held_out(seed: int = 0) -> list[tuple[Labelled, Assessment]]:
    """Each labelled instruction, assessed by a model that was fitted without it. Pairs are in the labels' order."""
    items = labelled()
    folds = fitting.folds(np.arange(len(items)), seed)
    assessments = {}
    for fold in range(fitting.FOLDS):
        _use(fit_model([item for item, its in zip(items, folds, strict=True) if its != fold]))
        assessments |= {at: assess(items[at].reading, items[at].scorer) for at in np.flatnonzero(folds == fold)}
    return [(item, assessments[at]) for at, item in enumerate(items)]


def _use(model: Model) -> None:
    for scorer in {item.scorer for item in labelled()}:
        scorer.use(model)


if __name__ == "__main__":
    fit_model(labelled()).save(SHIPPED_MODEL)
    print(f"Wrote {SHIPPED_MODEL}")
