"""The shapes of valid answers, for validation here and as JSON Schema for servers that enforce one."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, StringConstraints, ValidationError

from curation.settings import first_problem
from curation.teachers.llm.parsing import Invalid, json_object

Schema = dict[str, Any]
Finding = Literal["needed", "not_asked", "redundant"]


def _has_words(text: str) -> str:
    if not any(character.isalpha() for character in text):
        raise ValueError("Input should be a sentence")
    return text


Loose = Annotated[str, StringConstraints(strip_whitespace=True, max_length=20_000)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000), AfterValidator(_has_words)]


class Judgement(BaseModel):
    tool: Loose
    reason: Text
    verdict: Annotated[Finding, BeforeValidator(lambda word: str(word).strip().lower().replace(" ", "_"))]


class PlannedStep(BaseModel):
    tool: Loose
    text: Text


class Judged(BaseModel):
    verdicts: list[Judgement] = []


class Planned(Judged):
    reasoning: Loose = ""
    substeps: list[PlannedStep]


class Reworded(BaseModel):
    substep: Text


class Reasoned(BaseModel):
    reasoning: Text


class Explained(BaseModel):
    reasonings: list[Text]


class Opined(BaseModel):
    reason: Text
    quotes: list[Loose] = []
    leaks: bool


Shape = TypeVar("Shape", bound=BaseModel)


def validated(shape: type[Shape], text: str) -> Shape:
    try:
        return shape.model_validate(json_object(text))
    except ValidationError as error:
        raise Invalid("wrong shape", f"The JSON had the wrong shape ({first_problem(error)}).") from error


STRING: Schema = {"type": "string"}


def record(**fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def array(items: Schema, least: int, most: int) -> Schema:
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


def one_of(words: Sequence[str]) -> Schema:
    return {"type": "string", "enum": list(words)}


def verdicts(labels: Sequence[str]) -> Schema:
    verdict = record(tool=one_of(labels), reason=STRING, verdict=one_of(get_args(Finding)))
    return array(verdict, len(labels), len(labels))
