"""Messages, from each API's and dataset's form into OpenAI's, which is what chat templates expect."""

import re
from typing import Any, get_args

from ....capture.reasoning import CLOSE
from ....cluster.messages import hint
from .content_parts import CALL_TYPES, REASONING_TYPES, RESULT_TYPES, Content
from .fields import REASONING_KEYS, Fields, Role
from .json_values import as_list, as_object, decoded, first_filled, is_empty
from .tool_formats import read_calls
from .unread import Unread

Message = dict[str, Any]

ROLES = get_args(Role)
ROLE_KEYS = ("role", "from", "speaker", "author", "sender")
_CONTENT_KEYS = ("content", "value", "refusal", "text", "parts", "message")
_CALL_ROLE = "function_call"  # ShareGPT's, whose text is the call as JSON
_ROLE_SPELLINGS = {
    **dict.fromkeys(("human", "prompter"), "user"),
    **dict.fromkeys(("gpt", "model", "ai", "bot", "chatbot", "chatgpt"), "assistant"),
    **dict.fromkeys(("observation", "function", "ipython", "environment"), "tool"),
    **dict.fromkeys(("function_response", "function_result", "tool_response", "tool_result"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), _CALL_ROLE),
}
_LEADING_REASONING = re.compile(r"\s*<think>.*?</think>\s*", re.DOTALL)
_TAGGED_RESULT = re.compile(r"\s*<tool_response>\n?(.*?)\n?</tool_response>\s*", re.DOTALL)


class MessageReader:
    def __init__(self, fields: Fields, unread: Unread, template: str) -> None:
        self._template_tags_results = "<tool_response>" in template
        self._fields = fields
        self._unread = unread
        self._roles = {role: role for role in ROLES} | _ROLE_SPELLINGS | fields.roles
        self._role_keys = (fields.role, *ROLE_KEYS) if fields.role else ROLE_KEYS
        self._content_keys = (fields.content, *_CONTENT_KEYS) if fields.content else _CONTENT_KEYS

    def is_message(self, given: Any) -> bool:
        if isinstance(given, list):  # [role, text]
            return len(given) == 2 and str(given[0]).lower() in self._roles
        if not isinstance(given, dict):
            return False
        entry = as_object(given, "a message")
        return any(key in entry for key in self._role_keys) or str(entry.get("type")) in self._roles

    def spells_messages(self, text: str) -> bool:
        """Whether a text is messages as JSON, and not a prompt or a reply that happens to be JSON."""
        value = decoded(text)
        for entry in value if isinstance(value, list) else [value]:
            if not isinstance(entry, dict) or str(entry.get(first_filled(entry, self._role_keys))) not in self._roles:
                return False
        return bool(value)

    def text(self, given: Any, name: str) -> str:
        """The text of a field that holds one, perhaps in parts."""
        try:
            content = Content(self._unread.ignores_part).add(given)
        except ValueError as error:
            raise ValueError(f"`{name}`: {error}") from None
        if content.calls or content.results:
            raise ValueError(f"`{name}` must be text, and holds a tool call or a result")
        return "".join(content.reasoning + content.text)

    def read(self, given: Any, name: str) -> list[Message]:
        """Some formats give one turn's reasoning, text and calls as separate entries, and these are joined."""
        messages: list[Message] = []
        reasoning_is_open = False
        for index, entry in enumerate(self._from_pairs(_entries(given, name))):
            if not reasoning_is_open and (plain := self._plain(entry)):
                messages.append(plain)
                continue
            found, piece = self._read_entry(entry, f"message {index}")
            same_turn = messages and found and messages[-1]["role"] == found[0]["role"] == "assistant"
            if same_turn and (reasoning_is_open or piece == "call"):
                _join(messages[-1], found.pop(0))
            messages += found
            reasoning_is_open = piece == "reasoning"
        if self._template_tags_results:
            _untag_results(messages)
        return messages

    def _from_pairs(self, entries: list[Any]) -> list[Any]:
        """Each pair is a role and a text, or else a user's text and the reply, which is null until it is written."""
        if not entries or not all(isinstance(entry, list) and len(entry) == 2 for entry in entries):
            return entries
        if not self.is_message(entries[0]):
            entries = [pair for exchange in entries for pair in zip(("user", "assistant"), exchange, strict=True)]
        return [{"role": role, "content": text} for role, text in entries if text is not None]

    def _plain(self, entry: Any) -> Message | None:
        """The short way for the commonest entries, which have only a role and a text."""
        if not isinstance(entry, dict) or len(entry) != 2:
            return None
        role = self._roles.get(str(entry.get("role") or entry.get("from")))
        text = entry.get("content") or entry.get("value")
        return {"role": role, "content": text} if role in ROLES and isinstance(text, str) else None

    def _read_entry(self, given: Any, what: str) -> tuple[list[Message], str | None]:
        """The messages that an entry holds, and whether it is only a "call" or the "reasoning" of a turn."""
        entry = _unwrapped(as_object(given, what))
        for key in self._fields.removed_from_messages:
            if entry.pop(key, None) is not None:
                self._unread.names.add(f"messages.{key}")
        piece = None
        role_key = first_filled(entry, self._role_keys)
        kind = None if role_key else entry.get("type")
        if kind in (*CALL_TYPES, *REASONING_TYPES, *RESULT_TYPES) and "value" not in entry:  # the Responses API's items
            piece = "call" if kind in CALL_TYPES else "reasoning" if kind in REASONING_TYPES else None
            entry = {"role": "tool" if kind in RESULT_TYPES else "assistant", "content": [entry]}
            role_key = "role"
        role = self._role(entry.pop(role_key or "type", ""), what)
        try:
            if role == _CALL_ROLE:
                role = "assistant"
                piece = "call"
                self._parse_calls(entry)
            content = self._content(entry, role, given)
            if role == "assistant" and entry.get("channel") == "analysis":  # OpenAI's Harmony format
                del entry["channel"]
                content.reasoning = content.reasoning + content.text
                content.text = []
                piece = "reasoning"
            return self._messages(role, entry, content), piece
        except ValueError as error:
            raise ValueError(f"{what}: {error}") from None

    def _role(self, given: Any, what: str) -> str:
        name = str(given.get("role", "") if isinstance(given, dict) else given).strip().lower()
        if not name:
            raise ValueError(f"{what} has no `role`; name its fields with `fields: {{role: ..., content: ...}}`")
        if name not in self._roles:
            fix = f"{hint(name, ROLES)} (or map it with `fields: {{roles: {{...}}}}`)"
            raise ValueError(f"{what} has the role {name[:40]!r}; {fix}")
        return self._roles[name]

    def _parse_calls(self, entry: dict[str, Any]) -> None:
        """A call that is not JSON stays in the text, as the model wrote it."""
        key = first_filled(entry, self._content_keys)
        if key is None:
            return
        calls = entry[key]
        reasoning = _LEADING_REASONING.match(calls) if isinstance(calls, str) else None
        calls = decoded(calls[reasoning.end() :] if reasoning else calls)
        if not isinstance(calls, str):
            entry[key] = reasoning[0] if reasoning else ""
            entry["tool_calls"] = calls

    def _content(self, entry: dict[str, Any], role: str, given: dict[str, Any]) -> Content:
        """Takes from the entry all that the model read or wrote."""
        content = Content(self._unread.ignores_part)
        has_content = "content" in entry and not self._fields.content
        key = first_filled(entry, ("content", "refusal", "parts") if has_content else self._content_keys)
        if key is None and role == "tool":
            key = first_filled(entry, ("output", "result"))
        if key is not None:
            value = entry.pop(key)
            if role == "tool":
                content.add_output(value)
            elif value != {}:
                content.add(value)
        calls = read_calls(entry.pop("tool_calls", None)) or read_calls(entry.get("function_call"))
        entry.pop("function_call", None)
        if content.calls and calls and _names(calls) != _names(content.calls):
            raise ValueError("its content and its `tool_calls` hold different calls; remove one")
        content.calls = calls or content.calls
        if role == "assistant":
            self._take_reasoning(entry, content)
        has_nothing = key is None and not content.calls and not content.reasoning
        if has_nothing and entry and not any(name.strip().lower() in self._content_keys for name in given):
            raise ValueError(f"it has no `content`, only: {', '.join(entry)}; name it with `fields: {{content: ...}}`")
        return content

    def _take_reasoning(self, entry: dict[str, Any], content: Content) -> None:
        for key in REASONING_KEYS:
            if key not in entry or is_empty(entry[key]) or not isinstance(entry[key], str | list | dict):
                continue
            value = entry.pop(key)
            if content.reasoning and not isinstance(value, str):  # gateways repeat it as signed blocks
                continue
            reasoning = self.text(value, key)
            if key.startswith("thought") and reasoning.strip() in "".join(content.text):  # parsed out of the reply
                self._unread.names.add(f"messages.{key}")
                continue
            if content.reasoning and "".join(content.reasoning).strip() != reasoning.strip():
                fix = f"give the file `fields: {{ignore: [messages.{key}]}}`, or remove the other"
                raise ValueError(f"it has reasoning twice, and that in `{key}` differs; {fix}")
            content.reasoning = content.reasoning or [reasoning]

    def _messages(self, role: str, entry: dict[str, Any], content: Content) -> list[Message]:
        message: Message = {"role": role, "content": "".join(content.text)}
        if role == "tool":
            _respell_tool_message(entry, message)
        self._unread.check_message(entry, message)
        message |= {name: value for name, value in entry.items() if name not in message}
        if reasoning := "".join(content.reasoning):
            if role != "assistant":
                raise ValueError(f"a {role}'s message cannot hold reasoning")
            set_reasoning(message, reasoning)
        if content.calls:
            message["tool_calls"] = content.calls
        if content.results and role == "assistant":
            raise ValueError("an assistant's message holds a tool's result; give the result a message of its own")
        if content.results and not message["content"] and not content.calls:
            return content.results
        return [*content.results, message]


def set_reasoning(message: Message, reasoning: str) -> None:
    """A log may keep the reasoning both apart and in the text, and the model wrote it once."""
    before, closed, _ = message["content"].partition(CLOSE)
    if not (closed and before.rstrip().endswith(reasoning.strip())):
        message["reasoning_content"] = reasoning


def _entries(given: Any, name: str) -> list[Any]:
    value = decoded(given)
    if isinstance(value, dict) and value and all(isinstance(column, list) for column in value.values()):
        # A Sequence of the datasets library turns a list of objects into an object of lists.
        if len({len(column) for column in value.values()}) > 1:
            raise ValueError(f"the lists in `{name}` differ in length")
        return [dict(zip(value, entry, strict=True)) for entry in zip(*value.values(), strict=True)]
    return as_list(value, name)


def _unwrapped(entry: dict[str, Any]) -> dict[str, Any]:
    """LangChain keeps a message under `data`, and the provider's own fields under `additional_kwargs`."""
    if "role" not in entry and "type" in entry and isinstance(entry.get("data"), dict):
        entry = as_object(entry["data"], "`data`") | {"type": entry["type"]}
    if isinstance(entry.get("additional_kwargs"), dict):
        for key, value in as_object(entry.pop("additional_kwargs"), "`additional_kwargs`").items():
            if is_empty(entry.get(key)):
                entry[key] = value
    return entry


def _respell_tool_message(entry: dict[str, Any], message: Message) -> None:
    for ours, theirs in (("name", ("function", "tool_name")), ("tool_call_id", ("tool_use_id", "call_id"))):
        for key in theirs:
            if isinstance(entry.get(key), str):
                entry.setdefault(ours, entry.pop(key))
    error = entry.get("error")
    if isinstance(error, dict) and isinstance(error.get("message"), str):  # as Inspect shows a failed call
        message["content"] = f"Error: {entry.pop('error')['message']}"


def _untag_results(messages: list[Message]) -> None:
    """Hermes' datasets keep a tool's result in its tags, which the model saw only once."""
    for message in messages:
        if message["role"] == "tool" and (tagged := _TAGGED_RESULT.fullmatch(message["content"])):
            message["content"] = tagged[1]


def _names(calls: list[dict[str, Any]]) -> list[str]:
    return [call["function"]["name"] for call in calls]


def _join(turn: Message, piece: Message) -> None:
    for key, value in piece.items():
        if key in ("content", "reasoning_content", "tool_calls") and key in turn:
            turn[key] += value
        else:
            turn.setdefault(key, value)
