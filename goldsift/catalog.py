"""The tools of a project or an export, and their documentation as text."""

from collections.abc import Iterable, Iterator

from goldsift.records import Tool


class Catalog:
    """Tools in id order, so that ties break alike however the tools were imported."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools = sorted(tools, key=lambda tool: tool.id)
        self.positions = {tool.id: position for position, tool in enumerate(self.tools)}
        self._originals = {tool.id: tool.version_of for tool in self.tools if tool.version_of}

    def canonical(self, tool_id: str) -> str:
        """One id for all versions of a function, which count as each other."""
        return self._originals.get(tool_id, tool_id)

    def __getitem__(self, tool_id: str) -> Tool:
        return self.tools[self.positions[tool_id]]

    def __contains__(self, tool_id: object) -> bool:
        return tool_id in self.positions

    def __iter__(self) -> Iterator[Tool]:
        return iter(self.tools)

    def __len__(self) -> int:
        return len(self.tools)


def searchable_text(tool: Tool) -> str:
    """What the paper indexes: service name, API name, description and parameters."""
    parameters = (f"{parameter.name} {parameter.description}" for parameter in tool.parameters)
    return " ".join([tool.service, tool.name, tool.description, *parameters])


def summary(tool: Tool) -> str:
    """What a tool is for, as an encoder reads it."""
    return f"{tool.service} {tool.name}. {tool.description}".strip()
