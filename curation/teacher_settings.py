"""The `[teacher]` section of a project's settings."""

from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from curation.importing.secrets import mask_secrets

KEY_VARIABLE = "GOLDSIFT_API_KEY"
_OWN_FIELDS = {"model", "messages", "stream", "n", "max_tokens", "max_completion_tokens", "response_format"}


class TeacherSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    name: Literal["local", "openai"] = "local"
    base_url: str = ""
    model: str = ""
    # `paper` makes one call for each pair, stage and substep, and shows whole documents.
    recipe: Literal["lean", "paper"] = "lean"
    # The lean recipe's share of a prompt for one candidate's documentation.
    doc_tokens: int = Field(default=32, ge=8)
    temperature: float = Field(default=0.2, ge=0, le=2)
    max_tokens: int = Field(default=2048, ge=16)
    # More fields for each request, such as reasoning_effort.
    extra_body: dict[str, Any] = {}

    concurrency: int = Field(default=32, ge=1, le=1000)
    timeout: float = Field(default=300, gt=0)
    # For these limits, 0 is none.
    requests_per_minute: int = Field(default=0, ge=0)
    tokens_per_minute: int = Field(default=0, ge=0)
    budget: float = Field(default=0, ge=0)
    # Dollars for a million tokens.
    input_price: float = Field(default=0, ge=0)
    output_price: float = Field(default=0, ge=0)

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        # No message here repeats the URL, which may hold a key.
        url = url.strip().rstrip("/").removesuffix("/chat/completions")
        if any(mark in url for mark in "@?#") or mask_secrets(url)[1]:
            raise ValueError(f"the URL is saved, so it takes no user, password, query or key. Set {KEY_VARIABLE}.")
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
        except ValueError:
            valid = False
        if url and not valid:
            raise ValueError("give a whole URL, such as http://localhost:8000/v1.")
        return url

    @field_validator("model", "extra_body")
    @classmethod
    def _no_key(cls, value: Any) -> Any:
        if mask_secrets(str(value))[1]:
            raise ValueError(f"this looks like a key, and settings are saved. Set {KEY_VARIABLE}.")
        return value

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.name == "openai" and not (self.base_url and self.model):
            raise ValueError("the openai teacher needs --base-url and --model. There is no default endpoint.")
        if self.budget and not (self.input_price and self.output_price):
            raise ValueError("a budget needs --input-price and --output-price.")
        if clash := _OWN_FIELDS.intersection(self.extra_body):
            raise ValueError(f"extra_body cannot set {min(clash)}.")
        return self

    def sampling(self) -> list[object]:
        """What shapes a valid reply, beside the messages."""
        return [self.model, self.temperature, self.extra_body]

    def identity(self) -> list[object]:
        """The settings that change what the teacher writes."""
        return [self.name] if self.name == "local" else [self.name, self.recipe, self.doc_tokens, *self.sampling()]

    def cost(self, prompt_tokens: float, completion_tokens: float) -> float:
        return (prompt_tokens * self.input_price + completion_tokens * self.output_price) / 1e6
