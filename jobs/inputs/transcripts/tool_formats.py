"""Tool definitions and tool calls, from each API's form into OpenAI's. Keys keep their order, which templates print."""

import json
from contextlib import suppress
from typing import Any

from .arrow_nulls import without_padding
from .json_values import as_list, decoded, first_filled

_ARGUMENTS = ("arguments", "args", "input", "parameters")
_SCHEMAS = ("input_schema", "inputSchema")  # Anthropic's and MCP's names for `parameters`


def read_tools(given: Any, name: str, responses_api: bool) -> list[dict[str, Any]] | None:
    entries = _one_or_more(given, name)
    if isinstance(given, str) or (given and isinstance(given, list) and isinstance(given[0], str)):
        entries = without_padding(entries)  # as JSON text, they were hidden when the row was checked
    tools = []
    for entry in entries:
        declared = isinstance(entry, dict) and (entry.get("functionDeclarations") or entry.get("function_declarations"))
        if declared:
            tools += [as_function(_named(function, name)) for function in as_list(declared, name)]
        elif "function" in _named(entry, name):
            tools.append(entry)
        elif any(key in entry for key in _SCHEMAS) or (responses_api and entry.get("type") == "function"):
            kept = {key: value for key, value in entry.items() if key not in ("type", "cache_control")}
            tools.append(as_function({"parameters" if key in _SCHEMAS else key: kept[key] for key in kept}))
        else:
            tools.append(as_function(entry) if name.endswith("functions") else entry)
    return tools or None


def as_function(function: dict[str, Any]) -> dict[str, Any]:
    return {"type": "function", "function": function}


def read_calls(given: Any) -> list[dict[str, Any]]:
    return [_call(entry) for entry in _one_or_more(given, "tool_calls")]


def _one_or_more(given: Any, name: str) -> list[Any]:
    value = decoded(given)
    return [value] if value and isinstance(value, dict) else as_list(value, name)


def _named(entry: Any, name: str) -> dict[str, Any]:
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError(f'each entry of `{name}` needs a name, as in {{"function": {{"name": ...}}}}')
    return entry


def _call(entry: Any) -> dict[str, Any]:
    if isinstance(entry, dict) and isinstance(entry.get("function"), str):  # Inspect's form
        entry = {"name": entry["function"]} | {key: value for key, value in entry.items() if key != "function"}
    call = _named(entry, "tool_calls")
    if "function" not in call:
        call = _nested(call)
    function = dict(call["function"])
    key = first_filled(function, _ARGUMENTS)
    if key is None and "arguments" in call:
        key = "arguments"
        function[key] = call[key]
    unknown = [name for name in function if name != "name" and function[name]]
    if key is None and unknown:
        raise ValueError(f"the call to '{function['name']}' has no `arguments`, only: {', '.join(unknown)}")
    arguments = function.get(key or "") or {}
    if key not in (None, "arguments"):
        del function[key]
    if isinstance(arguments, str):
        with suppress(ValueError):  # a model's malformed call is replayed as it was written
            arguments = json.loads(arguments)
    return {**call, "function": {**function, "arguments": arguments}}


def _nested(flat: dict[str, Any]) -> dict[str, Any]:
    """A call whose name and arguments stand beside its id."""
    function = {key: value for key, value in flat.items() if key == "name" or key in _ARGUMENTS}
    if len(function) == 1:  # whatever else it has may be the arguments, under a name that `_call` then refuses
        function = {key: value for key, value in flat.items() if key not in ("id", "call_id", "type", "index")}
    call_id = flat.get("call_id") or flat.get("id")
    return {"id": call_id, **as_function(function)} if call_id else as_function(function)
