"""What is wrong with a project's data, beside its gold labels."""

from dataclasses import dataclass

from store import health as checks
from store.project import Project

_HELD_OUT = "They stay out of training exports."
_AUDIT = "Their instructions stay out of exports until the audit settles them."
DESCRIPTIONS = {
    "unknown_gold": ("Gold that names no single tool of the catalog", f"Import the tools. {_AUDIT}"),
    "contested_gold": ("Gold that repeats of an instruction disagree on", _AUDIT),
    "exact_overlap": ("Instructions that repeat a validation or test instruction", _HELD_OUT),
    "near_overlap": ("Instructions that nearly repeat a validation or test instruction", _HELD_OUT),
    "repeated_instructions": ("Instructions that repeat another", "Each copy is exported, and weighs in training."),
    "repeated_tools": ("Tools that repeat another", "No student can tell them apart. Merge them at the source."),
    "similar_tools": ("Tools nearly identical to another", "Check that the difference shows in the description."),
    "blank_descriptions": ("Tools with no description", "They are judged and retrieved by name and parameters."),
    "huge_descriptions": (
        f"Tools with a description of over {checks.HUGE_DESCRIPTION:,} characters",
        "Select prompts show only the start.",
    ),
    "unreached_gold": (
        "Substeps whose gold tool the retriever does not reach",
        "They give no Select row. See `goldsift list unreached`, and try a larger --k or another retriever.",
    ),
}


@dataclass(frozen=True)
class Finding:
    key: str
    title: str
    advice: str
    count: int
    examples: list[str]


def health(project: Project) -> list[Finding]:
    with project.read():
        findings = [Finding(key, *texts, *checks.check(project, key)) for key, texts in DESCRIPTIONS.items()]
    return [finding for finding in findings if finding.count]
