"""Matches an instruction's requests to its gold tools, and scores each pair."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from curation.catalog import Catalog, searchable_text, summary
from curation.progress import Progress
from curation.scoring.alignment import align
from curation.settings import Settings
from curation.text.clauses import Segment, segments
from curation.text.encoder import Vectors, load_encoder
from curation.text.words import content_words
from store.project import Project
from store.records import Assessment, Evidence, Instruction

PARAPHRASE_COSINE = 0.2


class Assessor:
    def __init__(self, project: Project, catalog: Catalog, settings: Settings, progress: Progress) -> None:
        self.catalog = catalog
        self.encoder = load_encoder(settings.encoder)
        self.tool_vectors = self.encoder.encode([summary(tool) for tool in catalog])

    def assess(self, instructions: Sequence[Instruction]) -> list[Assessment]:
        requests = [segments(instruction.instruction) for instruction in instructions]
        vectors = self.encoder.encode([clause.text for found in requests for clause in found])
        ends = np.cumsum([len(found) for found in requests])
        return list(map(self._assess, instructions, requests, np.split(vectors, ends[:-1])))

    def _assess(self, instruction: Instruction, requests: list[Segment], vectors: Vectors) -> Assessment:
        gold = [tool for tool in instruction.gold if tool not in instruction.unknown]
        cosines = self.tool_vectors[[self.catalog.positions[tool] for tool in gold]] @ vectors.T
        assigned = align(cosines, requests, list(cosines.max(axis=1) > PARAPHRASE_COSINE))
        said = set(content_words(instruction.instruction))
        pairs = []
        for row, tool_id in enumerate(gold):
            column, own = assigned[row]
            cosine = float(cosines[row, column])
            shared = sorted(said.intersection(content_words(searchable_text(self.catalog[tool_id]))))
            answer = f"The nearest request is “{requests[column].text}” (cosine {cosine:.2f})."
            pairs.append(
                Evidence(
                    tool_id=tool_id,
                    shared_words=shared,
                    paraphrase=cosine >= PARAPHRASE_COSINE,
                    answer=answer,
                    clause=requests[column].text,
                    own_clause=own,
                    score=float(expit(8 * cosine + 0.5 * min(len(shared), 3) - 2)),
                    explanation=answer,
                )
            )
        return Assessment(instruction_id=instruction.id, pairs=pairs)
