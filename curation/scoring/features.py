"""The features of a pair: how its tool fares against the other gold tools, against the tools that could have been
called instead, and against the project's habits."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from goldsift.curation.scoring.matching import (
    STYLE_FIGURES,
    TEXT_WEIGHTS,
    USE_FIGURES,
    Batch,
    Usage,
    meaning_by_keywords,
    pick,
    use_figures,
)
from goldsift.curation.scoring.model import Features
from goldsift.curation.scoring.texts import LINKS, WRITES

# How many tools outside the gold are looked at: the best by text, then the best by the neighbours' votes.
TEXT_RIVALS, VOTED_RIVALS = 3, 2
# A fit below this is no match.
NO_MATCH = 0.15
# A tool's averages start from this many uses like the present one.
PRIOR_USES = 2


class Comparison:
    """A batch's gold tools, followed by their rivals, each matched with every piece. These are the candidates."""

    def __init__(self, batch: Batch, usage: Usage, project: dict[str, float]) -> None:
        self.batch, self.usage, self.tools, self._project = batch, usage, batch.tools, project
        self.size = batch.gold.shape[1]
        self._rows = np.arange(len(batch))[:, None]
        self.neighbours, self.nearest = usage.neighbours(batch)
        self._vote_sums = self.neighbours.sum(axis=1)[:, None]
        self._catalog_fit = self._fit_catalog()
        self._allowed = self._offered()
        votes = (self.neighbours @ usage.gold).toarray()[:, self.tools.family]
        rivals, self.real = self._rivals(votes)
        self.candidates = np.hstack([batch.gold, rivals])
        self._family = self.tools.family[self.candidates]
        self.votes = votes[self._rows, self.candidates] / (self._vote_sums + 0.3)
        self.matches, self.weights = batch.match(self.candidates)
        self._own_use = pick(usage.use_numbers, usage.own_rows(batch)[:, None], self._family)
        self.uses = usage.counts[self._family] - (self._own_use > 0)
        self.matches |= self._match_uses()
        self.matches["fit"] = 0.6 * self.matches["text"] + 0.4 * self.matches["use"] + 0.1 * self.votes[:, :, None]
        # A place that no tool could fill matches nothing.
        for match in self.matches.values():
            match[:, self.size :] *= self.real[:, :, None]
        self.votes[:, self.size :] *= self.real
        self.fit = self.matches["fit"] - batch.discount

    def _fit_catalog(self) -> np.ndarray:
        """A quick fit of every piece with every tool. Its axes are instructions, pieces and tools."""
        batch, tools = self.batch, self.tools
        count, pieces, dimensions = batch.vectors.shape
        fit = (batch.vectors.reshape(-1, dimensions) @ tools.vectors.T).reshape(count, pieces, -1)
        rows, places, columns = np.nonzero(batch.holds)
        ids = batch.term_ids[rows, 0, places]
        shape = count * pieces, len(tools.rarity)
        said = csr_array((tools.rarity[ids].astype(np.float32), (rows * pieces + columns, ids)), shape=shape)
        keyword = (said @ tools.postings).toarray().reshape(fit.shape)
        keyword /= batch.lengths.transpose(0, 2, 1).astype(np.float32)
        if batch.foreign.any():
            blind = batch.blind(np.arange(len(tools.catalog))[None])[:, None]
            fit = np.where(blind, meaning_by_keywords(fit, keyword), fit)
        keyword *= TEXT_WEIGHTS["keyword"] / TEXT_WEIGHTS["meaning"]
        fit += keyword
        fit -= batch.discount.transpose(0, 2, 1).astype(np.float32)
        return fit

    def _offered(self) -> np.ndarray:
        positions = self.tools.catalog.positions
        allowed = np.ones((len(self.batch), len(positions)), dtype=bool)
        for row, instruction in zip(allowed, self.batch.instructions, strict=True):
            if instruction.offered is not None:
                row[:] = False
                row[[positions[tool] for tool in instruction.offered if tool in positions]] = True
        allowed[:, self.usage.scratchpads] = False
        return allowed

    def _rivals(self, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tools on offer that are no version of a gold tool, and whether there was one for each place."""
        family, fit = self.tools.family, self._catalog_fit
        taken = np.zeros(self._allowed.shape, dtype=bool)
        taken[self._rows, family[self.batch.gold]] = True
        free = self._allowed & ~taken[:, family]
        # A rival matters most where the gold fits least.
        served = np.take_along_axis(fit, self.batch.gold[:, None], axis=2).max(axis=2, keepdims=True, initial=0)
        by_text = (fit - 0.5 * served).max(axis=1)
        rivals, real = [], []
        for merit in [by_text] * TEXT_RIVALS + [votes + 0.2 * by_text] * VOTED_RIVALS:
            rivals.append(np.where(free, merit, -np.inf).argmax(axis=1))
            real.append(free.any(axis=1))
            free &= family != family[rivals[-1]][:, None]
        return np.stack(rivals, axis=1), np.stack(real, axis=1)

    def _match_uses(self) -> dict[str, np.ndarray]:
        """The match with the requests that each tool serves elsewhere. Its documentation counts as one of them."""
        usage, own = self.usage, self._own_use
        sums = usage.served_sums[self._family] - usage.weights[own, None] * usage.served[own]
        total = sums @ self.batch.vectors.transpose(0, 2, 1) + self.matches["meaning"]
        sums += self.tools.vectors[self.candidates]
        length = np.sqrt(np.einsum("ijk,ijk->ij", sums, sums) + 1e-9)[:, :, None]
        weight = (usage.weight_sums[self._family] - usage.weights[own] + 1)[:, :, None]
        return {"use": total / length, "mean_use": total / weight}

    @cached_property
    def served(self) -> np.ndarray:
        return self.batch.served(self.fit[:, : self.size])

    @cached_property
    def swap_gains(self) -> np.ndarray:
        """For each gold tool and rival, how much better the pieces would be served with the rival in its place."""
        gold, rivals = np.split(self.fit, [self.size], axis=1)
        others = self.batch.best_other(gold, NO_MATCH)
        return (rivals[:, None] - others[:, :, None]).max(axis=3) - (gold - others).max(axis=2, keepdims=True)

    @cached_property
    def features(self) -> Features:
        """Each has a row for each instruction and a column for each gold tool."""
        features = self._contests() | self._in_catalog() | self._words() | self._gold_set() | self._habits()
        features |= self._links() | self._conversation()
        features |= {name: np.array(share) for name, share in self._project.items()}
        features |= {name: trait[self.batch.gold] for name, trait in self.tools.traits.items()}
        tools = self.tools.vectors[self.batch.gold]
        vectors = np.concatenate([tools, self.served, 1.5 * np.abs(tools - self.served)], axis=2)
        return _alike(features, self.batch.gold.shape) | {"vectors": vectors}

    def table(self) -> Features:
        """The features with a row for each pair."""
        return {name: column.reshape(-1, *column.shape[2:]) for name, column in self.features.items()}

    @cached_property
    def rival_features(self) -> Features:
        """Whether a rival should stand in a gold tool's place. The axes are instructions, gold tools and rivals."""
        gains, size = self.swap_gains, self.size
        features = {"gain": gains, "gain_behind": gains - gains.max(axis=2, keepdims=True)}
        for kind in ("meaning", "keyword", "name", "use", "fit"):
            gold, rivals = np.split(self.matches[kind] - self.batch.discount, [size], axis=1)
            lead = (rivals[:, None] - self.batch.best_other(gold, NO_MATCH)[:, :, None]).max(axis=3)
            features |= {f"{kind}_lead": lead, f"{kind}_behind": lead - lead.max(axis=2, keepdims=True)}
        votes, vectors = self.votes[:, None, size:], self.tools.vectors[self.candidates]
        service = self.tools.service[self.candidates]
        features |= {
            "votes": votes,
            "votes_behind": votes - votes.max(axis=2, keepdims=True),
            "uses": np.log1p(self.uses[:, None, size:].clip(max=30)),
            "action": self.matches["action"][:, None, size:].max(axis=3),
            "likeness": vectors[:, :size] @ vectors[:, size:].transpose(0, 2, 1),
            "same_service": service[:, :size, None] == service[:, None, size:],
        }
        features |= {name: self.features[name][:, :, None] for name in ("alone", "surplus", "choices", "worst_other")}
        return _alike(features, gains.shape)

    def _at_best(self, values: np.ndarray) -> np.ndarray:
        """Each gold tool's value at the piece that it fits best."""
        return values[self._rows, np.arange(self.size), self._best_piece]

    @cached_property
    def _best_piece(self) -> np.ndarray:
        return self.fit[:, : self.size].argmax(axis=2)

    def _contests(self) -> Features:
        """For each kind of match: the tool's best, and its leads over the other gold tools and over the rivals."""
        features: Features = {}
        for kind in ("meaning", "name_meaning", "keyword", "name", "cover", "use", "mean_use", "text", "fit"):
            gold, rivals = np.split(self.matches[kind] - self.batch.discount, [self.size], axis=1)
            others, rival = self.batch.best_other(gold), rivals.max(axis=1, keepdims=True).clip(0)
            features |= {
                f"{kind}_best": gold.max(axis=2),
                f"{kind}_margin": self._at_best(gold - others).clip(-0.3, 0.3),
                f"{kind}_lead": (gold - np.maximum(others, NO_MATCH)).max(axis=2),
                f"{kind}_rival_margin": self._at_best(gold - rival).clip(-0.4, 0.3),
                f"{kind}_rival_lead": (gold - np.maximum(np.maximum(others, rival), NO_MATCH)).max(axis=2),
            }
            if kind in ("keyword", "use", "fit"):
                best = gold.max(axis=1, keepdims=True).clip(NO_MATCH)
                features[f"{kind}_missing"] = (rival - best).max(axis=2).clip(-0.3)
        # Where even the best rival matches poorly, a weak match says little against the gold.
        features["rival_fit"] = self.matches["text"][:, self.size :].max(axis=(1, 2))[:, None]
        features["rival_name"] = self.matches["name"][:, self.size :].max(axis=(1, 2))[:, None]
        features["swap_gain"] = self.swap_gains.max(axis=2).clip(-0.4, 0.6)
        whole = (self.tools.vectors[self.candidates] @ self.batch.whole[:, :, None]).astype(float)
        whole = np.where(self.batch.blind(self.candidates), self.matches["meaning"].max(axis=2), whole[:, :, 0])
        whole[:, self.size :] *= self.real
        action = self.matches["action"].max(axis=2)
        for name, values in {"whole": whole, "votes": self.votes}.items():
            gold, rivals = np.split(values, [self.size], axis=1)
            features |= {
                name: gold,
                f"{name}_lead": gold - self.batch.best_other(gold[:, :, None])[:, :, 0],
                f"{name}_rival_lead": gold - rivals.max(axis=1, keepdims=True),
            }
        best_rival = self.swap_gains.argmax(axis=2) + self.size
        vectors = self.tools.vectors[self.candidates]
        return features | {
            "action": self._at_best(self.matches["action"][:, : self.size]),
            "action_anywhere": action[:, : self.size],
            "rival_action": np.take_along_axis(action, best_rival, axis=1),
            "rival_likeness": (vectors[:, : self.size] * vectors[self._rows, best_rival]).sum(axis=2),
            "rival_uses": np.log1p(np.take_along_axis(self.uses, best_rival, axis=1).clip(max=30)),
            "asks_change": self.batch.all_actions & WRITES > 0,
        }

    def _in_catalog(self) -> Features:
        """How the tool compares, for its best piece, with the catalog, the tools on offer and its own service."""
        gold, tools = self.batch.gold, self.tools
        fits = self._catalog_fit[self._rows, self._best_piece]
        ahead = fits - np.take_along_axis(fits, gold[:, :, None], axis=2)
        better = (ahead > 0) & (tools.family != tools.family[gold][:, :, None])
        offered = better & self._allowed[:, None]
        rank, choices = np.count_nonzero(better, axis=2), np.count_nonzero(self._allowed, axis=1).clip(1)[:, None]
        # How much likelier the tool is to be picked by its fit than by chance.
        odds = (np.exp(ahead / np.float32(0.08)) * self._allowed[:, None]).sum(axis=2, dtype=float).clip(1)
        return {
            "catalog_rank": np.log1p(rank.clip(max=200)),
            "catalog_margin": ahead.max(axis=2),
            "sibling_margin": (ahead * (offered & (tools.service == tools.service[gold][:, :, None]))).max(axis=2),
            "choices": np.log(choices.clip(max=1000)),
            "offered_share": np.sqrt(np.count_nonzero(offered, axis=2) / choices),
            "pick": np.log(odds).clip(max=10),
            "pick_over_chance": np.log(choices / odds).clip(-4, 5),
        }

    def _words(self) -> Features:
        batch, gold = self.batch, self.batch.gold
        weights = {field: values[:, : self.size] for field, values in self.weights.items()}
        said = batch.rarity * batch.holds.max(axis=2)[:, None]
        asked = batch.rarity * (batch.holds * (batch.discount < 0.1)).max(axis=2)[:, None]
        features: Features = {
            "name_said": weights["name"].sum(axis=2),
            "purpose_said": (weights["purpose"] * said).sum(axis=2) / (self.tools.purpose_size[gold] + 1),
            "parameters_said": np.log1p((weights["parameter"] * said).sum(axis=2)),
            "name_unsaid": self.tools.name_size[gold] - ((weights["name"] > 0) * said).sum(axis=2),
            "foreign": batch.foreign,
            "other_language": batch.language != self.tools.language[gold],
        }
        for field in ("purpose", "anywhere"):
            has, rivals_have = weights[field], self.weights[field][:, self.size :] * self.real[:, :, None]
            only = has * (batch.others @ has == 0)
            features[f"{field}_shared"] = np.log1p((has * asked).sum(axis=2))
            features[f"{field}_unique"] = np.log1p((only * asked).sum(axis=2))
            alone = only * (rivals_have.max(axis=1, keepdims=True) == 0)
            features[f"{field}_unrivalled"] = np.log1p((alone * asked).sum(axis=2))
            unexplained = rivals_have * (has.max(axis=1, keepdims=True) == 0)
            features[f"{field}_missing"] = np.log1p((unexplained * asked).sum(axis=2).max(axis=1, keepdims=True))
        return features

    def _gold_set(self) -> Features:
        """Counts are capped near the largest that the labels hold, so that no size of gold set decides alone."""
        batch, others, piece = self.batch, self.batch.others, self._best_piece
        best = self.fit[:, : self.size].max(axis=2)
        vectors, service = self.tools.vectors[batch.gold], self.tools.service[batch.gold]
        likeness = (vectors @ vectors.transpose(0, 2, 1)).clip(0) * others * ~batch.blind(batch.gold)[:, :, None]
        overlap = (2 * self.served @ self.served.transpose(0, 2, 1) - 1).clip(0) * others
        same_piece, stronger = (piece[:, :, None] == piece[:, None]) & others, best[:, None] > best[:, :, None]
        requests = np.array([[sum(s.whole and s.role == "request" for s in r.segments)] for r in batch.requests])
        company, same_service = others.sum(axis=2), (service[:, :, None] == service[:, None]) & others
        return {
            "twin": likeness.max(axis=2),
            "better_twin": (likeness * (same_piece & stronger)).max(axis=2),
            "overlap": overlap.max(axis=2),
            "stronger_overlap": (overlap * stronger).max(axis=2),
            "stronger": np.minimum((stronger & others).sum(axis=2), 3),
            "same_piece": np.minimum(same_piece.sum(axis=2), 3),
            "same_service": np.minimum(same_service.sum(axis=2), 3),
            "service_fit": (same_service * best[:, None]).max(axis=2),
            "fit_behind": best.max(axis=1, keepdims=True) - best,
            "others_fit": ((others * best[:, None]).sum(axis=2) + 0.5 * (company == 0)) / company.clip(1),
            "worst_other": np.where(others, best[:, None], 0.5).min(axis=2),
            "alone": company == 0,
            "company": np.log1p(np.minimum(company, 5)),
            "surplus": (company + 1 - requests).clip(-2, 3),
            "pieces": np.log(batch.own.sum(axis=2).clip(max=12)),
            "length": np.log1p(batch.holds.any(axis=2).sum(axis=1, keepdims=True).clip(max=60)),
        }

    def _habits(self) -> Features:
        usage, family, own = self.usage, self._family[:, : self.size], self._own_use[:, : self.size]
        uses, figures = self.uses[:, : self.size], use_figures(self.batch, self.matches)
        usual = (usage.figure_sums[family] - usage.figures[own] + PRIOR_USES * figures) / (uses + PRIOR_USES)[..., None]
        features = {f"usual_{name}": usual[:, :, at] - figures[:, :, at] for at, name in enumerate(USE_FIGURES)}
        counted = own > 0
        together = pick(usage.together, family[:, :, None], family[:, None]) - (counted[:, :, None] & counted[:, None])
        together *= self.batch.others
        asked = (self.neighbours @ usage.asked).toarray()[self._rows, family] / (self._vote_sums + 0.3)
        frequency = uses / (len(usage.rows) + 10)
        follows = together / (uses[:, None] + 1)
        near = (self.neighbours @ usage.styles + 0.5 * usage.style) / (self._vote_sums + 0.5)
        features |= {
            "asked": figures[:, :, 0],
            "uses": np.log1p(uses.clip(max=50)),
            "frequency": np.sqrt(frequency),
            "relative_uses": np.log((uses + 1) / (usage.counts @ usage.counts / (usage.counts.sum() + 1) + 1)),
            "together": np.log1p(together.max(axis=2).clip(max=20)),
            "follows": follows.max(axis=2),
            "mean_follows": follows.sum(axis=2) / self.batch.others.sum(axis=2).clip(1),
            "accompanies": together.max(axis=2) / (uses + 1),
            "others_uses": np.log1p((uses[:, None] * self.batch.others).max(axis=2).clip(max=30)),
            "asked_votes": asked,
            "voters": np.log1p(((self.neighbours > 0) @ usage.gold).toarray()[self._rows, family]),
            "nearest": self.nearest[:, None],
            "vote_mass": np.log1p(self._vote_sums),
            "implied_steps": np.array([[instruction.implied_steps] for instruction in self.batch.instructions]),
        }
        features |= {f"near_{name}": near[:, at, None] for at, name in enumerate(STYLE_FIGURES)}
        return features | {f"project_{name}": usage.style[at] for at, name in enumerate(STYLE_FIGURES)}

    def _links(self) -> Features:
        """Whether the tool gives what another gold tool needs."""
        gold, (gives, needs, kinds) = self.batch.gold, self.tools.links
        rows, tools, partners = np.nonzero(self.batch.others)
        shared = np.zeros((*self.batch.others.shape, len(LINKS)))
        shared[rows, tools, partners] = (gives[gold[rows, tools]] * needs[gold[rows, partners]]) @ kinds
        features = dict(zip(LINKS, np.log1p(shared.max(axis=2)).transpose(2, 0, 1), strict=True))
        writes = self.tools.traits["writes"][gold]
        return features | {"others_write": (self.batch.others & writes[:, None]).any(axis=2)}

    def _conversation(self) -> Features:
        batch, fit = self.batch, self.fit[:, : self.size]
        called = np.zeros(batch.gold.shape, dtype=bool)
        for row, instruction in enumerate(batch.instructions):
            if names := {m.content.partition("(")[0] for m in instruction.context if m.role == "tool"}:
                called[row] = [self.tools.catalog[tool].name in names for tool in instruction.known_gold]
        return {
            "has_context": np.array([[len(r.vectors) > len(r.segments)] for r in batch.requests]),
            "from_context": fit.max(axis=2) - fit.max(axis=2, where=batch.own, initial=-1),
            "called_before": called,
            "logged": np.array([[bool(instruction.calls)] for instruction in batch.instructions]),
        }


def _alike(features: Features, shape: tuple[int, ...]) -> Features:
    """Columns of one shape and type."""
    block = np.empty((len(features), *shape), dtype=np.float32)
    for place, column in enumerate(features.values()):
        block[place] = column
    return dict(zip(features, block, strict=True))
