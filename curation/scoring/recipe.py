"""What an assessment depends on, beside its own instruction. Light to import: every run asks."""

from pathlib import Path

from curation.settings import Settings
from store import samples, sources
from store.project import Project
from store.records import Instruction, digest

# Raise it when a change to the code changes assessments.
VERSION = 11
SHIPPED_MODEL = Path(__file__).with_name("model.json")
REFITTED_MODEL = "goldsift-filter.json"
# The most training instructions to learn from, which bounds memory and the wait for the first verdict.
SAMPLE = 5000
FEW_TRAINING, STAND_INS = 30, 300


def model_path(project: Project) -> Path:
    refitted = project.folder / REFITTED_MODEL
    return refitted if refitted.exists() else SHIPPED_MODEL


def stand_ins(project: Project) -> list[Instruction]:
    """Instructions of other splits, which show how plainly a project words its requests if it has next to no
    training split. Nothing about a tool is learnt from them."""
    if len(sources.training_sample(project, FEW_TRAINING)) == FEW_TRAINING:
        return []
    return [i for i in sources.instructions(project, samples.instruction_ids(project, STAND_INS)) if i.split != "train"]


def assessment_recipe(project: Project, settings: Settings) -> str:
    model = model_path(project).read_text(encoding="utf-8", errors="replace")
    data = sources.catalog_digest(project), sources.training_digest(project, SAMPLE)
    others = [(instruction.instruction, instruction.gold, instruction.unknown) for instruction in stand_ins(project)]
    return digest(VERSION, model, settings.encoder, *data, others)
