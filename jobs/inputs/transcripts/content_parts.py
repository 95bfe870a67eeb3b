"""A message's content, which may be a list of parts, sorted into text, reasoning, tool calls and tool results."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .arrow_nulls import without_nulls
from .json_values import as_json, as_object, excerpt, first_filled
from .tool_formats import read_calls

TEXT_TYPES = ("", "text", "input_text", "output_text", "refusal")
REASONING_TYPES = ("reasoning", "thinking", "think", "reasoning_text", "reasoning.text")
CALL_TYPES = ("tool_use", "tool_call", "function_call")
RESULT_TYPES = ("tool_result", "function_call_output")
_MEDIA_WORDS = ("image", "audio", "video", "file", "document")


@dataclass
class Content:
    """`ignores` is asked about each type of part that cannot be read, which is otherwise refused."""

    ignores: Callable[[str], bool]
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[dict[str, Any]] = field(default_factory=list)
    results: list[dict[str, Any]] = field(default_factory=list)

    def add(self, given: Any) -> "Content":
        if isinstance(given, str):
            self.text.append(given)
        elif isinstance(given, list):
            for part in given:
                self.add(part)
        elif isinstance(given, dict):
            self._add_part(without_nulls(given) if given.get("text", "") is None else given)
        elif type(given) is int:
            self.text.append(str(given))
        else:
            raise ValueError(f"only text can be captured, not {excerpt(given)}")
        return self

    def add_output(self, given: Any) -> "Content":
        """A tool may return any JSON value, which a model is shown as JSON text."""
        parts = given if isinstance(given, list) else [given]
        is_content = isinstance(given, str) or all(map(_is_part, parts))
        return self.add(given if is_content else as_json(given))

    def _add_part(self, given: dict[str, Any]) -> None:
        part = as_object(given, "a part")
        kind = str(part.get("type", "")).strip().lower()
        call = first_filled(part, ("functioncall", "function_call"))  # Gemini's parts have no type
        result = first_filled(part, ("functionresponse", "function_response"))
        text = first_filled(part, ("text", "content", "value", "refusal", "parts") if kind else ("text", "parts"))
        if kind in REASONING_TYPES or part.get("thought") is True:
            self._add_reasoning(kind, part)
        elif kind in CALL_TYPES or call:
            self.calls += read_calls([part[call] if call else part])
        elif kind in RESULT_TYPES or result:
            self.results.append(self._result(as_object(part[result], f"`{result}`") if result else part))
        elif kind in TEXT_TYPES and text:
            self.add(part[text])
        elif kind != "text" or len(part) > 1:
            self._refuse(kind or next(iter(part), "{}"), f"only text can be captured, not {excerpt(given)}")

    def _add_reasoning(self, kind: str, part: dict[str, Any]) -> None:
        key = first_filled(part, ("thinking", "reasoning", "think", "text", "content", "value"))
        if key and part[key] and not part.get("redacted"):
            inner = Content(self.ignores).add(part[key])
            self.reasoning += inner.text + inner.reasoning
        elif any(part.get(name) for name in ("redacted", "summary", "encrypted_content")):
            self._refuse(kind, "its reasoning is encrypted or only summarized, so it cannot be replayed")

    def _result(self, part: dict[str, Any]) -> dict[str, Any]:
        key = first_filled(part, ("content", "output", "response", "result", "text"))
        output = Content(self.ignores).add_output(part[key] if key else "")
        message = {"role": "tool", "content": "".join(output.text)}
        if call_id := first_filled(part, ("tool_use_id", "tool_call_id", "call_id", "id")):
            message["tool_call_id"] = part[call_id]
        return message | {name: part[name] for name in ("name", "is_error") if part.get(name)}

    def _refuse(self, kind: str, problem: str) -> None:
        if not self.ignores(kind):
            raise ValueError(f"{problem}; to do without such parts, give the file `fields: {{ignore: [parts.{kind}]}}`")


def _is_part(given: Any) -> bool:
    if not isinstance(given, dict):
        return False
    part = {key.lower(): value for key, value in given.items() if value is not None}
    kind = str(part.get("type", "")).lower()
    if not kind:
        return part.keys() == {"text"} or "functionresponse" in part or "function_response" in part
    return kind in TEXT_TYPES or kind in RESULT_TYPES or (any(word in kind for word in _MEDIA_WORDS) and len(part) <= 3)
