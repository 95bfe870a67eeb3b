"""Reads tool calls out of a reply, in the formats that model families write them."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .records import Message

Call = dict[str, Any]  # {"name": ..., "arguments": {...}}
Offered = Mapping[str, Mapping[str, Any]]  # each tool's parameters, by its name
Reader = Callable[[str, int, Offered], tuple[list[Call], int]]  # gives the end too; ValueError if malformed


def offered(tools: Sequence[Message]) -> Offered:
    functions = [tool.get("function", tool) for tool in tools]
    return {function["name"]: (function.get("parameters") or {}).get("properties") or {} for function in functions}


@dataclass(frozen=True)
class Format:
    name: str
    opener: str  # a regular expression
    read: Reader
    instruction: str | None = None  # how a template that never renders a call asks for this format

    def split(self, text: str, tools: Offered) -> tuple[str, list[Call]]:
        """The text outside the calls, and the calls. A malformed one stays text."""
        outside, calls, done = [], [], 0
        for opening in re.finditer(self.opener, text):
            if opening.start() < done:  # inside the last call's arguments
                continue
            with suppress(ValueError, RecursionError):
                found, end = self.read(text, opening.end(), tools)
                json.dumps(found, allow_nan=False, ensure_ascii=False).encode()  # it must be storable
                outside.append(text[done : opening.start()])
                calls, done = calls + found, end
        return "".join([*outside, text[done:]]), calls


_json_at = json.JSONDecoder(strict=False).raw_decode  # models write raw newlines in strings


def _match(pattern: str, text: str, start: int) -> re.Match[str]:
    if match := re.compile(pattern, re.DOTALL).match(text, start):
        return match
    raise ValueError


def _call(value: Any) -> Call:
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        raise ValueError
    arguments = value.get("arguments", value.get("parameters")) or {}
    arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    if not isinstance(arguments, dict):
        raise ValueError
    return {"name": value["name"], "arguments": arguments}


def _read_json(text: str, start: int, _tools: Offered) -> tuple[list[Call], int]:
    value, end = _json_at(text, start)
    calls = [_call(each) for each in (value if value and isinstance(value, list) else [value])]
    return calls, _match(r"(\s*</tool_call>)?", text, end).end()


def _read_named(text: str, start: int, _tools: Offered) -> tuple[list[Call], int]:
    head = _match(r"([^\s\[]+)(?:\[CALL_ID\]\w+)?\[ARGS\]\s*", text, start)
    arguments, end = _json_at(text, head.end())
    return [_call({"name": head[1], "arguments": arguments})], end


def _read_bare(text: str, start: int, tools: Offered) -> tuple[list[Call], int]:
    value, end = _json_at(text, start)
    if (call := _call(value))["name"] not in tools:  # nothing else tells a call from an answer in JSON
        raise ValueError
    return [call], _match(r"(\s*;)?", text, end).end()


def _read_xml(text: str, start: int, tools: Offered) -> tuple[list[Call], int]:
    parameter = r"\s*<parameter=([^>\n]+)>\n?((?:(?!</parameter>).)*?)\n?</parameter>"
    head = _match(r"([^>\n]+)>", text, start)
    arguments, end = {}, head.end()
    while found := re.compile(parameter, re.DOTALL).match(text, end):
        name, end = found[1], found.end()
        arguments[name] = found[2]
        if tools.get(head[1], {}).get(name, {}).get("type", "string") != "string":
            with suppress(ValueError):
                arguments[name] = json.loads({"True": "true", "False": "false"}.get(found[2], found[2]))
    return [{"name": head[1], "arguments": arguments}], _match(r"\s*</function>(\s*</tool_call>)?", text, end).end()


FORMATS = (
    Format("Hermes", r"<tool_call>\s*", _read_json, r'<tool_call>(\s*\{"name"| followed by a JSON list)'),
    Format("Qwen3-Coder", r"(<tool_call>\s*)?<function=", _read_xml),
    Format("Granite 3", r"<\|tool_call\|>\s*", _read_json, r"<\|tool_call\|> followed by a JSON list"),
    Format("Mistral", r"\[TOOL_CALLS\]\s*", _read_json),
    Format("Mistral with [ARGS]", r"\[TOOL_CALLS\]\s*", _read_named),
    Format("Llama 3", r"(?m)(<\|python_tag\|>|^|(?<=;))[ \t]*(?=\{)", _read_bare),
)
