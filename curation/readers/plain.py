"""goldsift's own format: a record is a tool or an instruction."""

from curation.readers.entries import Found, Row, instruction, tool

TOOL_FIELDS = ("id", "name", "service", "category", "description", "parameters", "returns")
INSTRUCTION_FIELDS = ("id", "instruction", "gold", "split", "plan")


def recognises(row: Row) -> bool:
    return "name" in row.fields or {"instruction", "gold"} <= row.fields.keys()


def read(row: Row) -> list[Found]:
    if {"instruction", "gold"} & row.fields.keys():
        return [instruction(row, **{name: row.fields.get(name) for name in INSTRUCTION_FIELDS})]
    return [tool(row, **{name: row.fields.get(name) for name in TOOL_FIELDS})]
