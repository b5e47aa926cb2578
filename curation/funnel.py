"""The funnel's counts in words."""

from collections.abc import Mapping

# A label's leading spaces set it under the count that it is part of. Those marked True show even at zero.
_STEPS = [
    ("tools", "Tools", True),
    ("pairs", "Gold pairs", True),
    ("dropped_content_word", "  dropped by the content-word check", True),
    ("dropped_paraphrase", "  dropped by the paraphrase check", True),
    ("dropped_decomposition", "  dropped by the decomposition", True),
    ("dropped_person", "  dropped by people", False),
    ("pending_pairs", "  pending", False),
    ("kept_pairs", "  kept", True),
    ("added_pairs", "Gold pairs added by people", False),
    ("instructions", "Instructions", True),
    ("discarded", "  discarded", True),
    ("failed", "  failed, with no valid answer from the teacher", False),
    ("pending", "  pending", False),
    ("ready", "  with a trajectory", True),
    ("substeps", "Substeps", True),
    ("gold_among_candidates", "  with their gold among the candidates", True),
    ("leaky_drafts", "Drafts that leak (never exported)", False),
    ("leaky_rewrites", "Rewrites that leak", True),
    ("leaky_substeps", "Substeps that leak", True),
    ("leaky_selects", "Select reasonings that leak", True),
]


def funnel_steps(counts: Mapping[str, int]) -> list[tuple[str, int]]:
    return [(label, counts[key]) for key, label, always in _STEPS if always or counts[key]]
