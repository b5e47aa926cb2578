"""The `[teacher]` section of a project's settings."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class TeacherSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Literal["local", "openai"] = "local"
    base_url: str = ""
    model: str = ""

    def identity(self) -> list[object]:
        """The settings that change what the teacher writes."""
        return [self.name] if self.name == "local" else [self.name, self.model]
