"""Reads transcripts and contrast pairs, one conversation at a time, into the form that chat templates expect."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from ...cluster.errors import InputError
from ..specs import hint

MAX_LINE = 64_000_000  # characters; a conversation of a million tokens takes about 5 million
ROLES = ("system", "developer", "user", "assistant", "tool")
SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "observation": "tool"}


@dataclass(frozen=True)
class Conversation:
    """Either `messages` or `text`. For a contrast pair, the item is the pair and the sample is the pole."""

    place: str
    id: str
    item: str | None
    sample: str | None
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None
    text: str | None
    template_kwargs: Mapping[str, Any] = field(default_factory=dict)  # laid over the config's


def read_conversations(path: Path, pairs: bool = False) -> Iterator[Conversation]:
    for number, (place, given) in enumerate(_records(path), 1):
        try:
            yield _conversation(f"{path}, {place}", _fields(given, "a conversation"), str(number), pairs)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, {place}: {error}") from None


def _records(path: Path) -> Iterator[tuple[str, Any]]:
    if path.suffix.lower() == ".parquet":
        yield from _parquet_rows(path)
        return
    number = 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
                if line.lstrip().startswith("["):
                    array = json.loads("".join(chain([line], file)))
                    yield from ((f"entry {n}", entry) for n, entry in enumerate(array, 1))
                elif len(line) == MAX_LINE:
                    raise InputError(f"{path}, line {number}: longer than {MAX_LINE:,} characters")
                elif line.strip():
                    yield f"line {number}", json.loads(line.rstrip())
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {number + error.lineno - 1}: not valid JSON ({error.msg}, at column {error.colno}); "
            "give one whole conversation on each line, or one JSON array"
        ) from None
    except RecursionError:
        raise InputError(f"{path}, line {number}: nested too deeply to be a conversation") from None


def _parquet_rows(path: Path) -> Iterator[tuple[str, Any]]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as table:
            rows = chain.from_iterable(batch.to_pylist() for batch in table.iter_batches(256))
            yield from ((f"row {n}", _without_nulls(row)) for n, row in enumerate(rows, 1))
    except pyarrow.ArrowException as error:
        raise InputError(f"{path}: not a Parquet file ({error})") from None


def _without_nulls(value: Any) -> Any:
    """Parquet gives every struct every field that any has, and a template would print the nulls."""
    if isinstance(value, dict):
        return {key: _without_nulls(entry) for key, entry in value.items() if entry is not None}
    return [_without_nulls(entry) for entry in value] if isinstance(value, list) else value


def _fields(given: Any, what: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError(f"{what} must be a JSON object, not {json.dumps(given, default=str)[:40]}")
    return {key.strip().lower(): value for key, value in given.items() if value is not None}


def _entries(given: Mapping[str, Any], key: str) -> list[Any]:
    value = given.get(key) or []
    value = json.loads(value) if isinstance(value, str) and value.lstrip().startswith("[") else value
    if not isinstance(value, list):
        raise ValueError(f"`{key}` must be a list")
    return value


def _label(given: Mapping[str, Any], key: str) -> str | None:
    value = given.get(key)
    if isinstance(value, dict | list):
        raise ValueError(f"`{key}` must be text or a number")
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    missing = value is None or value != value  # NaN is how pandas writes an empty cell
    return None if missing else str(value).strip() or None


def _conversation(place: str, given: dict[str, Any], number: str, pairs: bool) -> Conversation:
    key = next((key for key in ("messages", "conversations", "text") if key in given), None)
    if key is None:
        raise ValueError(f"it needs `messages` or `text`, and has only: {', '.join(given) or 'nothing'}")
    if key == "text" and not (isinstance(given[key], str) and given[key].strip()):
        raise ValueError("`text` must be text, and not empty")
    messages = [] if key == "text" else [_message(entry, i) for i, entry in enumerate(_entries(given, key))]
    if key == "conversations" and given.get("system") and messages and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": _text(given["system"])})
    item, sample = (_label(given, name) for name in (("pair", "pole") if pairs else ("item", "sample")))
    if pairs and (item is None or (sample := (sample or "").lower()) not in ("pos", "neg")):
        raise ValueError('a contrast needs a `pair`, and a `pole` that is "pos" or "neg"')
    tools = [_named(tool, "tools") for tool in _entries(given, "tools")] or None
    # In a file of pairs, one id often stands on both poles.
    name = f"{item}/{sample}" if pairs else _label(given, "id") or f"#{number}"
    conversation = Conversation(place, name, item, sample, messages, tools, given[key] if key == "text" else None)
    try:
        json.dumps(vars(conversation), ensure_ascii=False, default=str).encode()
    except UnicodeEncodeError:
        raise ValueError("it holds half of an emoji (a lone surrogate escape); mend or remove that") from None
    return conversation


def _message(entry: Any, index: int) -> dict[str, Any]:
    message = _fields(entry, f"message {index}")
    role = str(message.pop("role", None) or message.pop("from", "")).strip().lower()
    role = SHAREGPT_ROLES.get(role, role)
    if role not in ROLES:
        raise ValueError(f"message {index} has the role '{role}'; {hint(role, ROLES)}")
    if "function_call" in message:
        message.setdefault("tool_calls", [message.pop("function_call")])
    calls = [_call(call) for call in _entries(message, "tool_calls")]
    message.pop("tool_calls", None)
    content = next((message.pop(key) for key in ("content", "value", "refusal") if key in message), None)
    if content is None and not calls and message and "content" not in entry:
        raise ValueError(f"message {index} has no `content`, only: {', '.join(message)}")
    return {"role": role, "content": _text(content or ""), **message, **({"tool_calls": calls} if calls else {})}


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(map(_text, content))
    if isinstance(content, dict) and isinstance(content.get("text"), str):
        return content["text"]
    if not isinstance(content, str):
        raise ValueError(f"only text can be captured, not {json.dumps(content, default=str)[:60]}")
    return content


def _named(entry: Any, key: str) -> dict[str, Any]:
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError(f'each entry of `{key}` needs a name, as in {{"function": {{"name": ...}}}}')
    return entry


def _call(entry: Any) -> dict[str, Any]:
    """Templates want arguments as an object, and OpenAI's format gives them as JSON text."""
    call = _named(entry, "tool_calls")
    call = call if "function" in call else {"type": "function", "function": call}
    arguments = call["function"].get("arguments") or {}
    if isinstance(arguments, str):
        with suppress(json.JSONDecodeError):  # a model's malformed call is replayed as it was written
            arguments = json.loads(arguments)
    return {**call, "function": {**call["function"], "arguments": arguments}}
