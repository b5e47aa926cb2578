"""Fits the gold filter that ships: `python -m fitting.gold_filter`."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import lightgbm
import numpy as np

from fitting import sources
from fitting.sources import Labelled
from goldsift.catalog import Catalog
from goldsift.curation.scoring.features import Comparison
from goldsift.curation.scoring.model import Features, Linear, Model, Trees, matrix, stack, take
from goldsift.curation.scoring.recipe import SHIPPED_MODEL
from goldsift.curation.scoring.scorer import Scorer
from goldsift.curation.scoring.texts import Tools
from goldsift.progress import silent
from goldsift.records import Instruction
from goldsift.settings import DEFAULT_ENCODER

# Each source's weight in the fit, however many pairs it has.
WEIGHTS = {
    "toolbench": 0.7,
    "own labels": 1.0,
    "alternatives": 0.5,
    "cleaned": 1.5,
    "cipher": 1.0,
    "bfcl-live": 1.5,
    "seal": 2.0,
    "metatool": 2.0,
    "ace-zh": 0.6,
    "bfcl-agent": 0.8,
    "bfcl-turns": 0.7,
    "own tasks": 2.0,
    "tau-airline": 0.4,
    "glaive": 0.3,
    "bfcl-other": 0.5,
    "toollinkos": 1.0,
    "ultratool": 1.0,
    "toollens": 0.4,
}
# goldsift's own labels all come from one catalog, and at full weight they fit it at the cost of others.
OWN_TRUST = 0.4
TREES, DEPTH = 400, 6
BOOSTING = {
    "objective": "binary",
    "learning_rate": 0.08,
    "num_leaves": 24,
    "max_depth": DEPTH,
    "min_data_in_leaf": 60,
    "feature_fraction": 0.2,
    "bagging_fraction": 0.5,
    "bagging_freq": 1,
    "lambda_l2": 20,
    "max_bin": 31,
    "use_missing": False,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}
# The direction in which each feature may move a score, by the first pattern that fits its name. A better match never
# lowers a score, and neither a better rival nor a more plainly worded project raises it. That holds on unseen data.
SIGNS = {
    "^(project|near)_.*(wins|fit)$": -1,
    "^(project|near)_unasked": 1,
    "^(project|near|usual)_": 0,
    "catalog_|offered_|sibling_|^pick$|swap_gain|_missing|stronger|better_twin|_behind|_unsaid": -1,
    "_best$|_margin|_lead|voter?s$|_said|_shared|_unique|_unrivalled|^asked|follows|^together|accompanies": 1,
    "^pick_over|^whole|^action|^names_|^returns_|implied_steps": 1,
    "": 0,
}


class Examples(NamedTuple):
    """Features, with each row's label and its `source`, `set` and `task`."""

    features: Features
    about: Features

    def only(self, chosen: np.ndarray) -> "Examples":
        return Examples(take(self.features, chosen), take(self.about, chosen))


class Data(NamedTuple):
    # A row for each pair; for each bad pair and rival; and for each turn with the likeliest tool as its gold.
    pairs: Examples
    rivals: Examples
    turns: Examples
    # ToolBench's labelled pairs, with their vectors.
    literal: Examples

    def without(self, left_out: Callable[[Features], np.ndarray]) -> "Data":
        return Data(*(examples.only(~left_out(examples.about)) for examples in self))


@cache
def _tools(catalog: Catalog) -> Tools:
    return Tools(catalog, sources.embedder(), silent)


def scorer_for(project: Labelled) -> Scorer:
    training = [i for i in project.instructions if i.split == "train"]
    return Scorer(training or project.instructions, _tools(project.catalog), silent)


def projects() -> Iterator[Labelled]:
    """The labelled sets, and the others' true gold with planted errors, at several sizes and rates of error."""
    yield from map(sources.toolbench, sources.TOOLBENCH)
    yield from (sources.own_labels(), sources.alternatives(sources.own_labels()))
    yield from (published := list(map(sources.planted, sources.PLANTED)))
    others = *map(sources.clean, sources.CLEAN), *map(sources.logged, sources.LOGS), *sources.agent_tasks()
    cleaned = sources.cleaned(sources.own_labels(), 700), sources.cleaned(sources.toolbench(sources.G2), 200)
    for project in (*published, *others, *cleaned):
        count = len(project.instructions)
        yield sources.replanted(project, 0, (0, 0), 800)
        for seed in range(1, 7 if count < 150 else 4 if count < 550 else 2):
            yield sources.replanted(project, seed)
        for seed, size in enumerate([12, 20, 20, 40, 60, 100], 10):
            yield sources.replanted(project, seed, [(0.25, 0.1), (0.1, 0.05), (0.3, 0.15)][seed % 3], size)
        if project.instructions[0].offered and project.name != "glaive":
            yield sources.replanted(project, 20, offered=None)
        if project.name in ("seal", "metatool", "ultratool", "cleaned"):
            for seed, size in enumerate([700, 300, 100], 30):
                yield sources.replanted(sources.with_offers(project, seed), seed, size=size)
        elif project.set_name.startswith("own "):
            yield sources.replanted(sources.with_offers(project, 30), 30)
            yield sources.replanted(sources.with_offers(project, 31, whole_services=True), 31)
        if project.name in ("metatool", "bfcl-live", "bfcl-agent", "ultratool", "cleaned", "research", "teamwork"):
            for seed, (requests, tools) in enumerate([(1, 1), (1, 0), (0.2, 0.2)], 40):
                yield sources.in_cipher(sources.replanted(project, seed, size=300), requests, tools)
        if project.name in ("seal", "metatool", "bfcl-live", "bfcl-other"):
            yield sources.replanted(project, 21, size=300, implied_steps=False)


def gather() -> Data:
    pairs, rivals, literal, turns = [], [], [], []
    for project in projects():
        labelled = [i for i in project.instructions if i.id in project.labels]
        for _, found in scorer_for(project).compare(labelled):
            rows = [(i, tool) for i in found.batch.instructions for tool in i.known_gold]
            about = _about(project, [i for i, _ in rows], [project.labels[i.id][tool] for i, tool in rows])
            examples = Examples(found.table(), about)
            if project.name in (*sources.TOOLBENCH, "own labels"):
                literal.append(Examples(found.table(), about))
            del examples.features["vectors"]
            pairs.append(examples)
            if project.true_gold:
                rivals.append(_rivals(project, found, about))
    for project in map(sources.without_tools, sources.NO_TOOL_LOGS):
        scorer = scorer_for(project)
        for _, found in scorer.compare(
            scorer.supposed([i.model_copy(update={"gold": []}) for i in project.instructions])
        ):
            rows = found.batch.instructions
            labels = ["needed" if project.true_gold[i.id] else "no_tool" for i in rows]
            turns.append(
                Examples({k: v for k, v in found.table().items() if k != "vectors"}, _about(project, rows, labels))
            )
    return Data(*(Examples(*map(stack, zip(*parts, strict=True))) for parts in (pairs, rivals, turns, literal)))


def _about(project: Labelled, rows: list[Instruction], labels: list[str]) -> Features:
    source = (
        "own tasks" if project.set_name == f"own {project.name}" else project.name.split("/")[0].removesuffix("-g3")
    )
    return {
        "label": np.array(labels),
        "source": np.full(len(rows), source),
        "set": np.full(len(rows), project.set_name),
        "task": np.array([sources.task(instruction) for instruction in rows]),
    }


def _rivals(project: Labelled, found: Comparison, about: Features) -> Examples:
    catalog, shape = project.catalog, found.swap_gains.shape
    missing = [
        [
            catalog.canonical(catalog.tools[rival].id) in map(catalog.canonical, project.true_gold[i.id])
            for rival in rivals
        ]
        for i, rivals in zip(found.batch.instructions, found.candidates[:, found.size :], strict=True)
    ]
    about = {name: np.broadcast_to(column.reshape(*shape[:2], 1), shape) for name, column in about.items()}
    about["missing"] = np.broadcast_to(np.array(missing)[:, None], shape)
    return Examples(found.rival_features, about).only((about["label"] != "needed") & found.real[:, None])


def weights(about: Features) -> np.ndarray:
    names, places, counts = np.unique(about["source"], return_inverse=True, return_counts=True)
    found = (np.array([WEIGHTS.get(name, 1) for name in names]) / counts)[places]
    return found / found.mean()


def fit(data: Data) -> Model:
    needed = boost(data.pairs.features, data.pairs.about["label"] == "needed", weights(data.pairs.about))
    return Model(
        needed=needed,
        literal=_literal(data.literal) if len(data.literal.about["label"]) else None,
        replaces=Linear.fit(data.rivals.features, data.rivals.about["missing"], trust=weights(data.rivals.about)),
        fits=Linear.fit(_local(data.turns.features), data.turns.about["label"] == "needed"),
    )


def _literal(examples: Examples) -> Linear:
    """goldsift's own labels are more lenient. They get an intercept of their own, which the model then leaves out."""
    features, about = examples
    own = about["source"] == "own labels"
    trust = np.where(own, OWN_TRUST, 1)
    model = Linear.fit(_local(features) | {"own": own}, about["label"] == "needed", 0.0, trust, DEFAULT_ENCODER)
    at = model.names.index("own")
    _, mean, scale, weight = (column.pop(at) for column in (model.names, model.means, model.scales, model.weights))
    model.bias = round(model.bias - weight * mean / scale, 4)
    return model


def _local(features: Features) -> Features:
    """Without the figures of the whole project, which a fit on few projects would learn by heart."""
    return {name: column for name, column in features.items() if not re.match("project_|implied_steps|logged", name)}


def boost(features: Features, truth: np.ndarray, trust: np.ndarray) -> Trees:
    names = [name for name in features if name != "logged"]
    signs = [next(sign for pattern, sign in SIGNS.items() if re.search(pattern, name)) for name in names]
    data = lightgbm.Dataset(matrix(features, names), truth, weight=trust)
    booster = lightgbm.train(BOOSTING | {"monotone_constraints": signs}, data, TREES)
    shape = booster.num_trees(), 2**DEPTH
    trees = Trees(names, np.zeros(shape, np.uint8), np.zeros(shape, np.float32), np.zeros(shape, np.float32))

    def fill(tree: int, place: int, node: dict) -> None:
        if place >= 2**DEPTH:
            trees.leaves[tree, place - 2**DEPTH] = node["leaf_value"]
            return
        # A leaf above the last level stands for both of its children.
        trees.columns[tree, place], trees.thresholds[tree, place] = (
            node.get("split_feature", 0),
            node.get("threshold", 0),
        )
        fill(tree, 2 * place, node.get("left_child", node))
        fill(tree, 2 * place + 1, node.get("right_child", node))

    for tree, info in enumerate(booster.dump_model()["tree_info"]):
        fill(tree, 1, info["tree_structure"])
    return trees


if __name__ == "__main__":
    fit(gather()).save(SHIPPED_MODEL)
    print(f"Wrote {SHIPPED_MODEL}")
