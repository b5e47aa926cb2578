"""Gives each gold tool a request of the instruction, or a step that it implies, or says that it cannot."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from goldsift.curation.retrieval.bm25 import search_terms
from goldsift.curation.student.prompts import fit_context
from goldsift.curation.teachers.base import Outline
from goldsift.curation.teachers.local import requests, wording
from goldsift.curation.teachers.local.capabilities import subject_of
from goldsift.curation.teachers.local.listings import Listing, listings
from goldsift.curation.teachers.local.requests import Ask
from goldsift.curation.teachers.local.tools import Tools
from goldsift.curation.text.clauses import sentences
from goldsift.curation.text.words import stem
from goldsift.records import LOCAL, Evidence, Instruction, Substep

# A request fits a tool by the words that they share, up to 1, and by being the one that the filter matched with it.
FILTERS_CHOICE = 0.5
LEAST_FIT, SURE_FIT = 0.12, 0.4
# What it costs to take a wish where a plain request fits too, and to take a list apart.
WISH_COST, LIST_COST = 0.4, 0.1
# A request that is longer is no longer put behind an implied step as its purpose.
PURPOSE_WORDS = 16
MOST_READINGS = 64
# A request is a better quote than a statement that fits a little more.
ASKS = 0.2
RECENT_MESSAGES = 3
# Stems that add nothing to a request.
NO_NEWS = {"inform", "detail", "data", "one", "list"}


class _Place(NamedTuple):
    """A request, or one item of the list that it is read as."""

    ask: int
    listing: Listing | None = None
    item: int = 0


class Planner:
    def __init__(
        self, tools: Tools, instruction: Instruction, gold: Sequence[str], evidence: Sequence[Evidence]
    ) -> None:
        self.tools, self.instruction, self.gold = tools, instruction, list(gold)
        self.pairs = {pair.tool_id: pair for pair in evidence}
        found = requests.asks(instruction.instruction)
        self.asks = [ask for ask in found if ask.form != "unread"]
        self.unread = found[len(self.asks) :]
        # The wordings that come from documentation.
        self._described: set[str] = set()
        self._fits: dict[tuple[str, str], float] = {}
        self._goals = [self._is_goal(at) for at in range(len(self.asks))]
        self.is_turn = bool(instruction.context or instruction.conversation)

    def outline(self, may_drop: bool) -> Outline:
        needs = {*self.instruction.known_gold, *self.gold} - {*self.instruction.scratchpads}
        if len(needs) == 1 and self._acts_unasked(self.gold[0]):
            unsound = "The instruction only asks a question, and this tool does something."
            return Outline(
                [Substep(text=self._nearest(self.gold[0]), tool=self.gold[0], author=LOCAL, unsound=unsound)]
            )
        if (
            len(self.gold) == 1
            and not self.is_turn
            and (len(needs) == 1 or not self.asks or self._is_lone_group(needs))
        ):
            return self._for_lone_tool()
        places = self._places() or self._lone_request(needs)
        dropped = [tool for tool in self.gold if tool not in places] if may_drop and places else []
        self.gold = [tool for tool in self.gold if tool not in dropped]
        texts, lost = self._texts(places)
        implied = [tool for tool in self.gold if tool not in places]
        if not (implied and self.instruction.implied_steps):
            self.gold.sort(key=lambda tool: (places[tool].ask, places[tool].item) if tool in places else (math.inf, 0))
        substeps, wordings = [], {}
        for tool in self.gold:
            unsound = ""
            if tool in places:
                found = [*texts[tool], *self._in_other_words(tool, texts[tool][0])]
            elif not (found := self._implied(tool, places) if self.instruction.implied_steps else []):
                found = [self._nearest(tool)]
                unsound = "No request of the instruction is this tool's own."
            unsound = unsound or ("" if wording.is_readable(found[0]) else "The request breaks off or is too long.")
            substeps.append(Substep(text=found[0], tool=tool, author=LOCAL, unsound=unsound))
            wordings[tool] = [] if unsound else [text for text in found if wording.is_readable(text)]
        lost += self.unread
        return Outline(
            substeps, unsound=_uncovered(lost), dropped=dropped, wordings=wordings, described=self._described
        )

    def _acts_unasked(self, tool: str) -> bool:
        """As when "Where is my order?" has a tool that cancels it. An earlier turn, though, may have asked for it."""
        does = self.tools.capabilities(tool)[:1] if self.instruction.implied_steps else []
        is_question = self.asks and all(re.match("(?:Where|When|Who|Which|Why) ", ask.text) for ask in self.asks)
        return bool(is_question and not self.instruction.context and does and wording.changes_things(does[0]))

    def _lone_request(self, needs: set[str]) -> dict[str, _Place]:
        """A turn's only tool takes the turn's request in the user's words, unless it is a lookup before an action."""
        if not (len(needs) == len(self.gold) == 1 and self.is_turn):
            return {}
        (tool,), found = self.gold, []
        does = self.tools.capabilities(tool)
        for at, ask in enumerate(self.asks):
            if not (does and requests.is_english(does[0])):
                agrees = ask.form == "other" and self.tools.shared(tool, ask.text) > 0
            elif wording.only_reads(does[0]):
                agrees = wording.only_reads(ask.text)
            else:
                named = set(search_terms(self.tools.catalog[tool].name))
                agrees = not (wording.only_reads(ask.text) or named.isdisjoint(search_terms(ask.text)))
            is_specific = len(_subject(ask) - NO_NEWS) > 1 or any(map(str.isdigit, ask.text))
            leans = ask.follows if ask.form == "command" else re.match("Is (?:this|that|it) ", ask.text)
            found += [at] if agrees and not leans and is_specific else []
        return {tool: _Place(max(found, key=lambda at: self._fit(tool, self.asks[at].text)))} if found else {}

    def _is_lone_group(self, needs: set[str]) -> bool:
        return any(needs <= set(group) for group in self.instruction.either)

    def _for_lone_tool(self) -> Outline:
        """A lone tool serves the whole instruction, whose other sentences may be what finds it."""
        asked = [requests.joined([ask.text for ask in self.asks])] if not all(map(wording.is_vague, self.asks)) else []
        whole, (tool,) = wording.whole(self.instruction.instruction), self.gold
        found = [*filter(wording.is_readable, [*asked, whole]), *self._in_other_words(tool, whole)]
        if not found and self.instruction.implied_steps:
            found = self._with_purpose(tool, [])
        unsound = "" if found else "The request breaks off or is too long."
        step = Substep(text=found[0] if found else whole, tool=tool, author=LOCAL, unsound=unsound)
        return Outline([step], unsound=_uncovered(self.unread), wordings={tool: found}, described=self._described)

    def _fit(self, tool: str, text: str) -> float:
        if (tool, text) not in self._fits:
            matched = set(search_terms(self.pairs[tool].clause)) if tool in self.pairs else set()
            said = set(search_terms(text))
            agreement = len(matched & said) / len(matched | said) if matched else 0
            self._fits[tool, text] = self.tools.shared(tool, text) + FILTERS_CHOICE * agreement
        return self._fits[tool, text]

    def _places(self) -> dict[str, _Place]:
        """The best assignment of tools to requests, over the ways of reading those as lists."""
        tools = [tool for tool in self.gold if not self._is_implied(tool)]
        whole = [[_Place(at)] for at, ask in enumerate(self.asks)]
        best, value = self._assigned(tools, whole)
        favourites = Counter(
            max(range(len(whole)), key=lambda at: self._fit(t, self.asks[at].text)) for t in tools if whole
        )
        readings = [
            [whole[at], *(self._items(at) if favourites[at] > 1 or len(best) < len(tools) else [])]
            for at in range(len(whole))
        ]
        for reading, _ in zip(product(*readings), range(MOST_READINGS), strict=False):
            places, worth = self._assigned(tools, reading)
            # A list is taken apart only for several tools.
            parts = Counter(place.ask for place in places.values() if place.listing)
            if worth > value and all(count > 1 for count in parts.values()):
                best, value = places, worth
        return {tool: place for tool, place in best.items() if self._is_sure(tool, place, best)}

    def _items(self, at: int) -> list[list[_Place]]:
        found = listings(self.asks[at])
        return [[_Place(at, listing, item) for item in range(len(listing.items))] for listing in found]

    def _assigned(self, tools: list[str], reading: Sequence[list[_Place]]) -> tuple[dict[str, _Place], float]:
        places = [place for group in reading for place in group]
        if not (tools and places):
            return {}, 0
        fit = np.array([[self._worth(tool, place) for place in places] for tool in tools]).clip(0)
        pairs = [at for at in zip(*linear_sum_assignment(fit, maximize=True), strict=True) if fit[at] > 0]
        return {tools[row]: places[column] for row, column in pairs}, sum(fit[at] for at in pairs)

    def _worth(self, tool: str, place: _Place) -> float:
        ask = self.asks[place.ask]
        fit = self._fit(tool, place.listing.text([place.listing.items[place.item]]) if place.listing else ask.text)
        if place.listing:
            # The item itself must speak of the tool, and not only the words that all items share.
            own = self._fit(tool, place.listing.items[place.item])
            fit = min(fit - LIST_COST, 4 * own)
        return fit * (1 - WISH_COST * self._goals[place.ask]) - LEAST_FIT

    def _is_goal(self, at: int) -> bool:
        """A wish that a later request, which adds nothing to it, spells out."""
        opens = all(ask.is_wish for ask in self.asks[: at + 1])
        return (opens and any(not ask.adds for ask in self.asks[at + 1 :])) or self._spells_out(at + 1)

    def _spells_out(self, at: int) -> bool:
        """Whether the request is about the same as the wish just before it."""
        if not (0 < at < len(self.asks) and self.asks[at - 1].is_wish and not self.asks[at].adds):
            return False
        wish, ask = map(_subject, self.asks[at - 1 : at + 1])
        return not self.asks[at].is_wish and (bool(wish & ask) or len(ask) <= 2)

    def _elaborates(self, at: int) -> bool:
        """Whether the request only says more about the one before it."""
        ask, before = self.asks[at], self.asks[at - 1]
        # A shared name, such as that of a city, makes no shared subject.
        common = set(search_terms(re.sub(r"\b[A-Z]\w*", "", ask.text))) & _subject(before)
        return ask.follows or self._spells_out(at) or (ask.continues and bool(common))

    def _replaces_goal(self, at: int, text: str) -> bool:
        """Whether the text is only a goal, such as "Entertain my guests", and this request says how to reach it."""
        is_goal = self._spells_out(at) and text == self.asks[at - 1].text and not wording.only_reads(text)
        return is_goal and not (self.asks[at].follows or self.instruction.implied_steps)

    def _is_implied(self, tool: str) -> bool:
        return self.instruction.implied_steps and tool in self.instruction.prerequisites

    def _is_sure(self, tool: str, place: _Place, places: dict[str, _Place]) -> bool:
        """Where steps can be implied, a request that is not clearly the tool's own is better left to all of them."""
        ask, does = self.asks[place.ask], self.tools.catalog[tool]
        if not (self.instruction.implied_steps and (capabilities := self.tools.capabilities(tool))):
            return True
        if wording.is_vague(ask) or re.match(r"What(?:'s| is) its |Is (?:this|that) ", ask.text):
            return False
        text = place.listing.text([place.listing.items[place.item]]) if place.listing else ask.text
        said, shared = set(search_terms(text)), self.tools.shared(tool, text)
        others = {other: self.tools.shared(other, text) for other in self.gold if other != tool}
        acts = stem(text.partition(" ")[0].lower()) in search_terms(f"{does.name} {capabilities[0].partition(' ')[0]}")
        reads = wording.only_reads(text), wording.only_reads(capabilities[0])
        is_english = ask.form == "command" or requests.is_english(text)
        if self.is_turn and is_english and not acts and reads[0] != reads[1]:
            return False
        if (
            self.is_turn
            and text.startswith(("Ensure ", "Make sure "))
            and (place.ask or not any(map(str.isdigit, text)))
        ):
            return False
        if (all(reads) or acts) and any(terms and terms <= said for terms in map(subject_of, capabilities)):
            return True
        objects = [set(search_terms(capability.partition(" ")[2])) for capability in capabilities]
        names_object = any(len(terms) > 1 and terms <= said for terms in objects)
        if names_object or (acts and shared > SURE_FIT and not text.startswith("Get ")):
            return True
        if self.is_turn or any(self._fit(other, text) > LEAST_FIT for other in others if other not in places):
            return shared - max(others.values(), default=0) > SURE_FIT
        is_implied = tool in self.pairs and self.pairs[tool].implied
        return shared >= 0.8 * max(others.values(), default=0) and (shared > 0 or not is_implied)

    def _texts(self, places: dict[str, _Place]) -> tuple[dict[str, list[str]], list[Ask]]:
        """The wordings of each tool's request, and the requests that none of them covers."""
        texts = {tool: [self._text(place, places)] for tool, place in places.items()}
        owners = {place.ask: tool for tool, place in sorted(places.items(), key=lambda each: each[1].item)}
        # An agent's implied steps serve its requests together, and a turn may leave some for later.
        implies = self.instruction.implied_steps and len(places) < len(self.gold)
        lost, last = [], None
        for at, ask in enumerate(self.asks):
            if at in owners:
                last = owners[at]
            elif last and not implies and self._elaborates(at) and len(texts[last][0] + ask.text) < 300:
                # "Can you fetch the messages?" adds nothing.
                has_news = _subject(ask) - set(search_terms(texts[last][0])) - NO_NEWS
                if has_news and self._replaces_goal(at, texts[last][0]):
                    texts[last] = [ask.text]
                elif has_news or not (wording.only_reads(ask.text) or ask.text.endswith((" that", " this"))):
                    texts[last] = [requests.joined([texts[last][0], ask.text])]
            elif not (implies or self._goals[at] or self._is_repeat(at, owners) or wording.is_vague(ask)):
                lost.append(ask)
                last = None
            elif not wording.is_vague(ask):
                last = None
        for tool, place in places.items():
            if texts[tool][0].startswith("Get "):
                texts[tool] += [verb + texts[tool][0].removeprefix("Get") for verb in ("Find", "Look up")]
            # "I need the forecast for Oslo. Can you fetch the data?" finds its tool only with the wish.
            before = place.ask - 1
            follows_goal = before >= 0 and before not in owners and self._goals[before] and not place.listing
            if follows_goal and _subject(self.asks[place.ask]) - NO_NEWS <= _subject(self.asks[before]):
                texts[tool].insert(0, self.asks[before].text)
            elif follows_goal and wording.only_reads(self.asks[before].text):
                texts[tool].append(requests.joined([self.asks[before].text, texts[tool][0]]))
        return texts, lost

    def _text(self, place: _Place, places: dict[str, _Place]) -> str:
        """An item that no tool takes stays with the one before it, so that nothing is lost."""
        if not place.listing:
            before = self.asks[place.ask - 1].text if place.ask else ""
            return wording.standing_alone(self.asks[place.ask].text, before)
        taken = sorted(other.item for other in places.values() if other.ask == place.ask)
        start = 0 if place.item == taken[0] else place.item
        end = next((item for item in taken if item > place.item), None)
        before = place.listing.text(place.listing.items[start - 1 : start]) if start else ""
        return wording.standing_alone(place.listing.text(place.listing.items[start:end]), before)

    def _is_repeat(self, at: int, owners: dict[int, str]) -> bool:
        """Whether a neighbouring request that has a substep says most of the same."""
        said = _subject(self.asks[at])
        neighbours = [other for other in (at - 1, at + 1) if other in owners and not self.asks[max(at, other)].adds]
        return any(len(said.intersection(search_terms(self.asks[other].text))) >= len(said) / 2 for other in neighbours)

    def _implied(self, tool: str, places: dict[str, _Place]) -> list[str]:
        """What the tool does, and what the user said that it is for."""
        taken = {place.ask for place in places.values()}
        free = [at for at, ask in enumerate(self.asks) if at not in taken and not wording.is_vague(ask)]
        position = self.gold.index(tool)
        later = [places[other].ask for other in self.gold[position:] if other in places]
        is_first = free == list(range(len(free))) and places.keys().isdisjoint(self.gold[:position])
        served = [self.asks[at] for at in (free if free and is_first else [] if free else later[:1])]
        # "Commit it" asks for the commit itself.
        is_asked = any(wording.is_vague(ask) and self.tools.shared(tool, ask.text) for ask in self.asks)
        # In a conversation, a step often serves an earlier turn, or words that were not read as a request.
        is_plain = not self.is_turn or (
            not self.instruction.context and len(sentences(self.instruction.instruction)) == 1
        )
        return self._with_purpose(tool, served if served and is_plain and not (is_asked or served[0].follows) else [])

    def _in_other_words(self, tool: str, request: str) -> list[str]:
        """In case the request does not find its tool, as "Install the dependencies" does not find a shell."""
        if not self.instruction.implied_steps:
            return []
        return self._with_purpose(tool, [ask for ask in self.asks if ask.text == request.removesuffix(".")])

    def _with_purpose(self, tool: str, served: list[Ask]) -> list[str]:
        """Documentation alone would teach the student to match strings, so the user's words always come with it."""
        purpose, quoted = wording.purpose(served), self._quoted(tool)
        # "Start the engine, to start the engine" would say nothing more.
        verb = search_terms(served[0].text)[:1] if purpose and len(purpose.split()) <= PURPOSE_WORDS else None
        found = []
        for does in self.tools.capabilities(tool):
            if not requests.is_english(does):
                found += [f"{does}{'：' if requests.UNSPACED.search(does) else ': '}“{quoted}”"] if quoted else []
            elif verb is not None and search_terms(does)[:1] != verb:
                found.append(does + purpose)
            elif quoted:
                found.append(f"{does}, for “{quoted}”")
        self._described.update(found)
        return found

    def _quoted(self, tool: str) -> str:
        """What was said that this step is for, in the turn or else in the context that the student is shown."""
        own = wording.quotable(self.instruction.instruction)
        if len(own) == 1 and not self.instruction.context:
            return own[0]
        # A step that nothing names is for the request that the next step serves.
        for step in self.gold[self.gold.index(tool) :]:
            fits = {piece: self.tools.shared(step, piece) for piece in own}
            asking = {piece: fit + ASKS * bool(requests.asks(piece)) for piece, fit in fits.items() if fit > LEAST_FIT}
            if asking:
                return max(asking, key=asking.__getitem__)
        # "Yes" and "the second one" mean what the last messages were about.
        said = [message for message in fit_context(self.instruction.context) if message.role in ("user", "assistant")]
        has_details = len(own) == 1 and len(own[0].split()) > 3 and any(map(str.isdigit, own[0]))
        for message in () if len(own) == 1 and (self.asks or has_details) else reversed(said[-RECENT_MESSAGES:]):
            pieces = [p for p in wording.quotable(message.content) if message.role == "user" or p.endswith(("?", "？"))]
            fits = {piece: self.tools.shared(tool, piece) for piece in pieces}
            if max(fits.values(), default=0) > SURE_FIT * (message.role == "user") + LEAST_FIT:
                return max(fits, key=fits.__getitem__)
        return own[0] if len(own) == 1 else next((piece for piece in own if requests.asks(piece)), "")

    def _nearest(self, tool: str) -> str:
        texts = [ask.text for ask in self.asks] or [wording.whole(self.instruction.instruction)]
        return max(texts, key=lambda text: self._fit(tool, text))


def _uncovered(lost: list[Ask]) -> str:
    return f"No substep covers “{lost[0].text}”." if lost else ""


def _subject(ask: Ask) -> set[str]:
    return set(search_terms(ask.text.partition(" ")[2]))
