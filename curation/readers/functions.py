"""MCP tool lists and OpenAI function lists: bare, under `tools` or `functions`, or in a JSON-RPC reply."""

from typing import Any

from curation.readers.entries import Found, Row, ToolEntry, tool

_MCP_SCHEMAS = ("inputSchema", "input_schema")


def recognises(row: Row) -> bool:
    return _listed(row) is not None or any(key in row.raw for key in (*_MCP_SCHEMAS, "function"))


def read(row: Row) -> list[Found]:
    functions = _listed(row)
    result = row.raw.get("result") or row.raw
    info = result.get("server_info") or result.get("serverInfo") or {}
    server = info.get("name") or row.raw.get("server") or row.raw.get("service")
    return [function_entry(row, item, server) for item in ([row.raw] if functions is None else functions)]


def function_entry(row: Row, item: dict[str, Any], server: str | None = None, listing: str = "once") -> ToolEntry:
    function = item.get("function", item)
    name = function["name"]
    if name.startswith("mcp__") and name.count("__") > 1:
        _, server, name = name.split("__", 2)
    elif listing == "once" and not {"function", "parameters"} & item.keys():
        server = server or row.path.stem
    schema = next((function[key] for key in (*_MCP_SCHEMAS, "parameters") if key in function), None)
    return tool(
        row,
        name=name,
        service=server,
        description=function.get("description"),
        parameters={"properties": schema.get("properties")} if isinstance(schema, dict) else schema,
        returns=function.get("outputSchema"),
        listing=listing,
    )


def _listed(row: Row) -> list[dict[str, Any]] | None:
    holder = row.raw.get("result", row.raw)
    items = holder.get("tools", holder.get("functions")) if isinstance(holder, dict) else None
    is_list = isinstance(items, list) and all(isinstance(item, dict) for item in items)
    return items if is_list and "instruction" not in row.fields else None
