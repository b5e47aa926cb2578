"""Gathers the evidence on each gold tool of an instruction, and puts its score into words."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.special import expit

from goldsift.catalog import Catalog
from goldsift.curation.filters import UNJUDGED_SCORE
from goldsift.curation.scoring.features import Comparison
from goldsift.curation.scoring.matching import failed_tools
from goldsift.curation.scoring.model import Linear, Model
from goldsift.curation.scoring.recipe import REFITTED_MODEL, SAMPLE, SHIPPED_MODEL, refitted_text, stand_ins
from goldsift.curation.scoring.scorer import Scorer
from goldsift.curation.scoring.texts import Embedder, Tools
from goldsift.curation.text.alignment import align
from goldsift.curation.text.words import distinct_words
from goldsift.errors import GoldsiftError
from goldsift.progress import Progress
from goldsift.records import Assessment, Evidence, Instruction, Unserved
from goldsift.settings import DEFAULT_THRESHOLD, Settings
from goldsift.store import datasets
from goldsift.store.database import Store

QUOTED_CHARACTERS = 120
CITED_WORDS = 5
SURE = 0.75
# Between these scores the machine is in doubt.
DOUBT = 0.1, 0.92
# The least score of a step that the source vouches for.
VOUCHED = 0.95
# From this probability, a rival is named as the tool that should have been called.
REPLACED = 0.3
# The local teacher's paraphrase verdict, for the filters that ask for one.
PARAPHRASE_COSINE = 0.25
# A tool that this many other instructions use is known, with or without a description.
KNOWN_USES = 3
# In another language than the tool's, that holds only for a request this like one of the project's others.
KNOWN_WORDING = 0.5
# A gold tool with this fit serves a request, however the tools are matched.
SERVING_FIT = 0.4
# Two tools are rivals only if both fit the request this well.
RIVAL_FIT = 0.3
# A tool whose cosine is within this of another's may be as good.
AS_GOOD = 0.1
# A rival whose fit is within this of the gold tool's is a near one.
NEAR_RIVAL = 0.2
# Missing gold must fit its request this much better than any gold tool does, and have this much of its name in it.
MISSING_LEAD, MISSING_NAME = 0.33, 0.6
# A tool that is kept though the text asks for it with less than this chance is an implied step.
UNASKED = 0.2
# From this probability, a tool clearly fits a turn that has no gold.
CLEARLY_FITS = 0.85

_GAPS = {
    "blank": "The tool has no description to judge by.",
    "wordless": "The instruction has no words to judge by.",
    "language": "The instruction and the tool's description are in different languages.",
}


class Assessor:
    """Judges instructions in the light of the project's training split."""

    def __init__(
        self, store: Store, catalog: Catalog, settings: Settings, progress: Progress, dry: bool = False
    ) -> None:
        self.model = Model.load(SHIPPED_MODEL)._replace(refitted=refitted(store))
        self.tools = Tools(catalog, Embedder(settings.encoder, store.folder, save=not dry), progress)
        training = datasets.instructions(store, datasets.training_sample(store, SAMPLE))
        self._scorer = self._held_out_scorer = Scorer(training, self.tools, progress)
        if others := stand_ins(store):
            self._held_out_scorer = Scorer([*training, *others], self.tools, progress)

    def assess(self, instructions: Sequence[Instruction]) -> list[Assessment]:
        found: dict[int, Assessment] = {}
        for scorer, part in self.scorers(instructions):
            found |= dict(zip(map(id, part), assess(part, scorer, self.model), strict=True))
        return [found[id(instruction)] for instruction in instructions]

    def scorers(self, instructions: Sequence[Instruction]) -> Iterator[tuple[Scorer, list[Instruction]]]:
        for scorer in dict.fromkeys([self._scorer, self._held_out_scorer]):
            yield scorer, [i for i in instructions if scorer is self._scorer_of(i)]

    def _scorer_of(self, instruction: Instruction) -> Scorer:
        return self._scorer if instruction.split == "train" else self._held_out_scorer


def refitted(store: Store) -> Linear | None:
    """Version 0.1 wrote a model of other features. That one is passed over, and the self-check says so."""
    if (text := refitted_text(store)) is None:
        return None
    try:
        return None if "plainness" in (values := json.loads(text)) else Linear.model_validate(values)
    except (ValueError, TypeError) as error:
        path = store.folder / REFITTED_MODEL
        raise GoldsiftError(f"{path} is damaged. Remove it with `goldsift refit --reset`.") from error


def assess(instructions: Sequence[Instruction], scorer: Scorer, model: Model) -> list[Assessment]:
    found = [Assessment(instruction_id=instruction.id, pairs=[]) for instruction in instructions]
    for places, assessments in scorer.map(lambda comparison: Scores(comparison, model).assessments(), instructions):
        for place, assessment in zip(places, assessments, strict=True):
            found[place] = assessment
    for places, comparison in scorer.compare(scorer.supposed(instructions)):
        chances = expit(model.fits.logits(comparison.features))[:, 0].round(3)
        for row in np.flatnonzero((chances >= CLEARLY_FITS) & (comparison.features["text_best"][:, 0] >= RIVAL_FIT)):
            segments, (tool,) = comparison.batch.requests[row].segments, comparison.batch.instructions[row].gold
            clause = segments[comparison.fit[row, 0, : len(segments)].argmax()].text
            found[places[row]].unserved.append(Unserved(clause=clause, tool_id=tool, score=chances[row]))
    return found


class Scores:
    """What the model says of a batch. Arrays have a row for each instruction and a column for each gold tool."""

    def __init__(self, comparison: Comparison, model: Model) -> None:
        self.comparison, self.features = comparison, comparison.features
        self.needed = expit(model.logits(self.features, comparison.tools.embedder.name)).round(3)
        self.replaces = expit(model.replaces.logits(comparison.rival_features)) * comparison.real[:, None]
        # An only tool that changes something unasked, where a rival would do what was asked, is worth a second look.
        unasked = (self.features["alone"] > 0) & (self.features["action_anywhere"] < 0)
        self.rash = unasked & (comparison.matches["action"][:, comparison.size :].max(axis=(1, 2))[:, None] > 0)
        self.rash &= self.features["swap_gain"] > -NEAR_RIVAL
        # For each rival and piece, whether the rival clearly serves it and no gold tool does.
        gold, rivals = np.split(comparison.matches["text"], [comparison.size], axis=1)
        named = comparison.matches["name"][:, comparison.size :] >= MISSING_NAME
        self.missing = (rivals - gold.max(axis=1, keepdims=True) >= MISSING_LEAD) & named

    def assessments(self) -> list[Assessment]:
        return [_Judgement(self, row).assessment() for row in range(len(self.needed))]


class _Judgement:
    """One instruction. Matrices have a row for each gold tool and a column for each segment."""

    def __init__(self, scores: Scores, row: int) -> None:
        comparison, batch = scores.comparison, scores.comparison.batch
        self.scores, self.comparison, self.row, self.tools = scores, comparison, row, batch.tools
        self.instruction, self.request = batch.instructions[row], batch.requests[row]
        self.gold, self.positions = self.instruction.known_gold, batch.gold[row].tolist()
        self.segments = self.request.segments
        cells = row, slice(len(self.gold)), slice(len(self.segments))
        self.fit, self.cosines = comparison.matches["fit"][cells], comparison.matches["meaning"][cells]
        self.nearest = comparison.fit[cells].argmax(axis=1).tolist()
        self.said = distinct_words(self.instruction.instruction)
        self.asked = scores.features["asked"][row]
        self.needed = scores.needed[row] * [tool not in self.instruction.scratchpads for tool in self.gold]
        self.believed = self.needed >= DEFAULT_THRESHOLD
        self.matches = align(self.fit, self.segments, self.believed.tolist())

    def assessment(self) -> Assessment:
        pairs = [self._evidence(column) for column in range(len(self.gold))]
        unserved = [] if any(pair.undocumented for pair in pairs) else self._unserved(pairs)
        return Assessment(instruction_id=self.instruction.id, pairs=pairs, unserved=unserved)

    @cached_property
    def _open_requests(self) -> list[int]:
        """The requests, and the things that they list, which no believed tool serves."""
        taken = {match.segment for match, believed in zip(self.matches, self.believed, strict=True) if believed}
        taken_clauses = {self.segments[index].clause for index in taken}
        served = self.fit[self.believed].max(axis=0, initial=0) >= SERVING_FIT
        return [
            index
            for index, segment in enumerate(self.segments)
            if segment.role == "request" and not served[index] and index not in taken
            if not (segment.whole and segment.clause in taken_clauses)
        ]

    def _evidence(self, column: int) -> Evidence:
        tool, match = self.gold[column], self.matches[column]
        closest = self.cosines[column].argmax()
        cosine, gap = float(self.cosines[column, closest]), self._gap(column)
        finding = self._finding(column, gap)
        failed = tool in failed_tools(self.instruction)
        doubted = bool(gap or failed or self.scores.rash[self.row, column])
        doubted |= DOUBT[0] < finding["score"] < DOUBT[1] or "better" in finding
        return Evidence(
            tool_id=tool,
            shared_words=sorted(self.said & self.tools.words(self.positions[column])),
            paraphrase=cosine >= PARAPHRASE_COSINE,
            answer=f"The nearest request is {_quoted(self.segments[closest].text)} (cosine {cosine:.2f}).",
            clause=self.segments[match.segment].text,
            own_clause=match.own,
            undocumented=bool(gap),
            uncertain=doubted and tool not in self.instruction.scratchpads,
            **finding,
        )

    def _finding(self, column: int, gap: str) -> dict:
        """The score, the reason in words, and the fields that name the fault."""
        tool, score = self.gold[column], float(self.needed[column])
        clause = self.segments[self.matches[column].segment].text
        if tool in self.instruction.scratchpads:
            return {"score": 0.0, "explanation": "This tool is a scratchpad: it only holds the agent's thoughts."}
        if reason := self._vouched(tool):
            implied = tool in self.instruction.prerequisites or self._unasked(column)
            return {"score": max(score, VOUCHED), "explanation": reason, "implied": implied}
        if gap and score < UNJUDGED_SCORE and not self._judged_anyway(column, gap):
            explanation = f"{_GAPS[gap]} That is no reason to drop it, and it may serve {_quoted(clause)}."
            return {"score": UNJUDGED_SCORE, "explanation": explanation}
        if not self.believed[column]:
            return {"score": score} | self._fault(column)
        if self.instruction.implied_steps and not gap and self._unasked(column):
            main, how = self.gold[(self.asked * self.believed).argmax()], "likely" if score >= SURE else "perhaps"
            explanation = f"Not asked for in so many words, but {how} a step that goes with {self._title(main)}."
            return {"score": score, "explanation": explanation, "implied": True}
        shared = sorted(self.tools.words(self.positions[column]) & distinct_words(clause))
        how = f"shared words: {', '.join(shared[:CITED_WORDS])}" if shared else "in other words"
        if self.scores.features["from_context"][self.row, column] > 0:
            how = "going by the conversation before it"
        explanation = f"{'Serves' if score >= SURE else 'May serve'} {_quoted(clause)} ({how})."
        # With a higher threshold it is dropped, and then for this fault.
        rival = self._stronger_gold(column) if score < SURE else ""
        if rival:
            explanation += f" {self._title(rival)} may cover that too."
        return {
            "score": score,
            "explanation": explanation,
            "doubt": "redundant" if rival else "not_asked",
            "rival": rival,
        }

    def _fault(self, column: int) -> dict:
        request = _quoted(self.segments[self.nearest[column]].text)
        chances = self.scores.replaces[self.row, column]
        if chances.max() >= REPLACED:
            place = self.comparison.size + chances.argmax()
            better = self.tools.catalog.tools[self.comparison.candidates[self.row, place]]
            request = _quoted(self.segments[self.comparison.fit[self.row, place, : len(self.segments)].argmax()].text)
            if self._as_good(column, place):
                explanation = f"May serve {request}. Another service's {better.title} would do too."
                return {"explanation": explanation, "score": UNJUDGED_SCORE}
            explanation = f"Wrong tool: {better.title} fits {request} better."
            return {"explanation": explanation, "doubt": "wrong_tool", "better": better.id}
        if rival := self._stronger_gold(column):
            explanation = f"Redundant with {self._title(rival)}, which serves {request} as well or better."
            return {"explanation": explanation, "doubt": "redundant", "rival": rival}
        sure = self.needed[column] <= 1 - SURE
        return {"explanation": f"{'Not' if sure else 'Probably not'} asked for: the nearest request is {request}."}

    def _as_good(self, column: int, place: int) -> bool:
        """Two services can offer the same thing, and to choose the less usual one is no error."""
        tools, meaning = self.tools.catalog.tools, self.comparison.matches["meaning"][self.row]
        own, other = (tools[self.comparison.candidates[self.row, at]].service for at in (column, place))
        piece = self.comparison.fit[self.row, place].argmax()
        close = meaning[column, piece] >= max(meaning[place, piece] - AS_GOOD, RIVAL_FIT)
        return bool(own and other and own != other and close and not self._stronger_gold(column))

    def _vouched(self, tool: str) -> str:
        """What the source itself shows of a step's use."""
        if tool in self.instruction.prerequisites:
            return "The source marks this tool as a prerequisite."
        calls = (call for call in self.instruction.calls if call.tool == tool and not call.error)
        fed = next((other for call in calls for other in call.feeds if other != tool and other in self.gold), "")
        return f"Its result fed the call of {self._title(fed)}." if fed and self.instruction.implied_steps else ""

    def _unasked(self, column: int) -> bool:
        """Whether the words of the request point to other gold tools, and not to this one."""
        return bool(self.asked[column] < UNASKED and self.asked[self.believed].max(initial=0) > 2 * UNASKED)

    def _gap(self, column: int) -> str:
        """What keeps the machine from reading the pair, if anything."""
        position = self.positions[column]
        if self.tools.blank[position]:
            return "blank"
        if not self.request.term_ids:
            return "wordless"
        # A multilingual encoder can find a match, but the shared words that the model also counts on are missing.
        found = self.tools.embedder.multilingual and self.believed[column]
        return "language" if self.request.language != self.tools.language[position] and not found else ""

    def _judged_anyway(self, column: int, gap: str) -> bool:
        """Without a description to read, a tool is known by its uses, or by its name when the rest of the gold leaves
        it nothing to do. A description in another language still has names and loan words."""
        multilingual = self.tools.embedder.multilingual
        known = self.comparison.uses[self.row, column] >= KNOWN_USES
        if not self.request.term_ids:
            return False
        if self.request.language and not multilingual:
            return bool(known and self.comparison.nearest[self.row] >= KNOWN_WORDING)
        hopeless = gap == "language" and self.needed[column] < 1 - SURE
        idle = self.believed.any() and (hopeless or not self._open_requests)
        return bool(known or (idle and (multilingual or self.tools.named[self.positions[column]])))

    def _stronger_gold(self, column: int) -> str:
        """The likelier gold tool that makes this one redundant, if any does."""
        likelier = self.believed & (self.needed > self.needed[column]) & self.comparison.batch.others[self.row, column]
        fit = self.fit[:, self.nearest[column]]
        rivals = np.where(likelier, fit, 0)
        least = min(rivals.max(), fit[column], self.cosines[column, self.nearest[column]])
        return self.gold[rivals.argmax()] if least >= RIVAL_FIT else ""

    def _unserved(self, pairs: list[Evidence]) -> list[Unserved]:
        comparison, size = self.comparison, self.comparison.size
        fit, clear = comparison.matches["text"][self.row], self.scores.missing[self.row]
        found: dict[str, Unserved] = {}
        for index in self._open_requests if clear.any() else []:
            best = fit[size:, index].argmax()
            tool = self.tools.catalog.tools[comparison.candidates[self.row, size + best]].id
            if clear[best, index] and self.request.holds[index].sum() > 1 and all(p.better != tool for p in pairs):
                score = min(round(float(fit[size + best, index]), 3), 1.0)
                found.setdefault(tool, Unserved(clause=self.segments[index].text, tool_id=tool, score=score))
        return list(found.values())

    def _title(self, tool: str) -> str:
        return self.tools.catalog[tool].title


def _quoted(clause: str) -> str:
    return f"“{clause}”" if len(clause) <= QUOTED_CHARACTERS else f"“{clause[:QUOTED_CHARACTERS].rstrip()}…”"
