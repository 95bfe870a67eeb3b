"""The fields of a file that were not read. One that may have changed what the model saw is refused by name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .fields import SPELLINGS, TEMPLATE_VARIABLES, Fields, TranscriptRow, last_name
from .json_values import as_object, decoded, is_empty

_WORDS = re.compile("system|tool|function")
_MEDIA = {f"{kind}{ending}" for kind in ("image", "audio", "video") for ending in ("", "s", "_url", "_path")}
# These are refused unless all their text stands in the conversation too.
_SHOWN = {"documents", "prefill", "assistant_prefill", "reasoning_content", "chat_template"}
_HELD_ELSEWHERE = {"previous_response_id", "cachedcontent", "cached_content"}  # the provider keeps the earlier turns
# These may also be mere labels, so only a sentence of theirs that the conversation lacks is refused.
_PERHAPS_SHOWN = {
    *("context", "contexts", "passage", "passages", "document", "instructions", "preamble", "developer", "sys_prompt"),
    *("few_shot", "fewshot", "demonstrations", "reasoning", "thinking", "cot", "chain_of_thought", "attachments"),
    *("completion", "response", "reply"),
    *SPELLINGS["history"],
}
# Beside a whole conversation, these repeat a part of it or tell where it came from. Otherwise it may lack them.
_PROMPT_PARTS = {*SPELLINGS["prompt"], *SPELLINGS["messages"], "choices", "options", "examples", "persona"}
_REPLY = re.compile(
    r"(.*_)?(response|completion|output|answer|reply|generation|generated|solution|prediction|assistant|chosen|rejected)"
    r"s?(_?[ab12]|_text|_message)?"
)
# Beside one of these, `answer` or `output` is likely what a benchmark expects, and not what the model wrote.
_GENERATED = re.compile(
    r"(.*_)?(response|completion|generation|prediction)s?|pred|predict|generated"
    r"|(model|llm|generated|predicted)_(output|answer|reply|solution|text)s?"
)
_READ_IN_MESSAGES = ("tool_call_id", "reasoning_content")
_MESSAGE_FIELD = re.compile(r"""(?:message\w*|msg\w*|\bm|\bturn|messages\[[^]]*])(?:\.get\(|\[|\.)\s*['"]?(\w+)""")
_TAG = re.compile(r"\{[{%].*?[%}]}", re.DOTALL)


class Unread:
    """Gathers `names` over one file. `template` is the chat template's source, which reads some fields itself."""

    def __init__(self, fields: Fields, template: str, names: set[str]) -> None:
        self.names = names
        self._fields = fields
        self._replies_beside_answer: set[str] = set()  # the fields that gave the reply in rows that have an `answer`
        self._left_to_template = {*_READ_IN_MESSAGES, *_MESSAGE_FIELD.findall(template)}
        words = {word for tag in _TAG.findall(template) for word in re.findall(r"\w+", tag)}
        self.template_variables = [name for name in TEMPLATE_VARIABLES if name in words]

    def ignores_part(self, kind: str) -> bool:
        self.names.add(f"parts.{kind}")
        return f"parts.{kind}" in self._fields.ignore

    def check_message(self, others: Mapping[str, Any], message: Mapping[str, Any]) -> None:
        for name, value in others.items():
            if name in self._left_to_template or (name == "name" and message["role"] == "tool"):
                continue
            path = f"messages.{name}"
            self.names.add(path)
            addressed = name == "recipient" and value not in ("all", "user", "assistant")
            if (addressed or _was_shown(name, value, [message], False)) and not self._fields.ignores(path):
                raise ValueError(
                    f"the chat template does not read its {name!r}, which may have changed what the model saw; name "
                    f"a `chat_template` that does, or give the file `fields: {{ignore: [{printable(path)}]}}`"
                )

    def check_row(
        self, row: TranscriptRow, conversations: Sequence[Sequence[Mapping[str, Any]]], variables: Mapping[str, Any]
    ) -> None:
        """`conversations` and template `variables` are those that the row gave, and there are none for plain text."""
        self.names.update(row.ignored)
        self._check_answer(row)
        if not row.unread:
            return
        self.names.update(map(row.path, row.unread))
        messages = [message for conversation in conversations for message in conversation]
        whole = "prompt" not in row.sources and any(message["role"] == "user" for message in messages)
        unanswered = bool(messages) and messages[-1]["role"] != "assistant"
        guessed = "completion" not in row.mapped and row.sources.get("completion") in ("answer", "output")
        refused = {}  # each field, with the key of `fields` that it most likely stands for
        for name, value in row.unread.items():
            last = last_name(name)
            path = row.path(name)
            partial = not whole or last != name  # a nested prompt is no mere copy
            may_be_reply = unanswered and _REPLY.fullmatch(last) and any(_texts(value))
            if _is_named(last, value) or (messages and _was_shown(last, value, messages, partial)):
                refused[path] = _likely_key(last)
            elif may_be_reply or (guessed and _GENERATED.fullmatch(last) and _is_missing(_texts(value), messages)):
                refused[path] = "completion"
            elif messages:
                for inner, entry in self._within(path, value):
                    key = self._unapplied(inner, entry, variables) or _missing_part(inner, entry, row, messages)
                    if key:
                        refused[inner] = key
        if refused:
            raise ValueError(_refusal({printable(path): key for path, key in refused.items()}))

    def _check_answer(self, row: TranscriptRow) -> None:
        """Where a generation failed and left a null, the expected answer must not be replayed in its place."""
        source = row.sources.get("completion")
        if source and (source == "answer" or "answer" in row.unread):
            self._replies_beside_answer.add(source)
        if "answer" in self._replies_beside_answer and len(self._replies_beside_answer) > 1:
            other = min(self._replies_beside_answer - {"answer"})
            raise ValueError(
                f"some rows have both `{other}` and `answer`, and others only `answer`, which may not be the model's; "
                f"remove the rows that have no `{other}`, or give the file `fields: {{completion: answer}}`"
            )

    def _within(self, path: str, value: Any) -> Iterator[tuple[str, Any]]:
        """A field such as `metadata` and all the fields inside it, less those that are ignored."""
        if self._fields.ignores(path):
            return
        value = decoded(value)
        yield path, value
        if isinstance(value, dict):
            for name, entry in as_object(value, path).items():
                yield from self._within(f"{path}.{name}", entry)

    def _unapplied(self, path: str, value: Any, variables: Mapping[str, Any]) -> str | None:
        """The key of `fields` for a setting of the template that the row holds, but not where it is read."""
        name = last_name(path)
        if name in SPELLINGS["chat_template_kwargs"] and isinstance(value, dict):
            differs = any(entry is not None and variables.get(key) != entry for key, entry in value.items())
            return "chat_template_kwargs" if differs else None
        if name in ("enable_thinking", "think", "thinking") and isinstance(value, bool):  # Ollama's is `think`
            key = "enable_thinking"
        elif name == "reasoning_effort" or path.endswith("reasoning.effort"):
            key = "reasoning_effort"
        else:
            return None
        if last_name(path.rpartition(".")[0]) in SPELLINGS["chat_template_kwargs"]:  # named as a whole
            return None
        return key if key in self.template_variables and variables.get(key) != value else None


def check_beside_text(row: TranscriptRow, text: str) -> None:
    """A `text` may be only the reply to a prompt beside it, or only the prompt."""
    if "text" in row.mapped:
        return
    for name in ("prompt", "instruction", "completion", "response", "reply"):
        if _is_missing(_sentences(row.unread.get(name)), [{"content": text}]):
            prompt, reply = (name, "text") if name in SPELLINGS["prompt"] else ("text", name)
            raise ValueError(
                f"`{name}` is not in `text`, which alone would be replayed; give the file "
                f"`fields: {{prompt: {prompt}, completion: {reply}}}`, or `fields: {{ignore: [{name}]}}`"
            )


def _missing_part(path: str, value: Any, row: TranscriptRow, messages: Sequence[Mapping[str, Any]]) -> str | None:
    """The key of `fields` for a system prompt or tool definitions that the conversation lacks."""
    name = last_name(path)
    key = _likely_key(name) if _WORDS.search(name) else None
    if key is None or (key == "tools" and "tools" in row.sources):
        return None
    return key if _is_missing(_sentences(value), messages) else None


def printable(name: str) -> str:
    return name[:100] if name.isprintable() else ascii(name[:100])


def _is_named(name: str, value: Any) -> bool:
    return _WORDS.search(name) is not None and not is_empty(value)


def _was_shown(name: str, value: Any, messages: Sequence[Mapping[str, Any]], partial: bool) -> bool:
    if is_empty(value):
        return False
    if _is_named(name, value) or name in _HELD_ELSEWHERE or name in SPELLINGS["chat_template_kwargs"]:
        return True
    if name in _MEDIA:
        return not isinstance(value, int | float)
    if name in _SHOWN or (partial and name in ("input", "choices", "options")):
        return _is_missing(_texts(value), messages)
    if name in _PERHAPS_SHOWN or (partial and name in _PROMPT_PARTS):
        return _is_missing(_sentences(value), messages)
    return False


def _sentences(value: Any) -> Iterator[str]:
    return (text for text in _texts(value) if len(text) > 80 or len(text.split()) > 3)


def _is_missing(texts: Iterator[str], messages: Sequence[Mapping[str, Any]]) -> bool:
    replayed = "\n".join(f"{message.get('reasoning_content', '')}\n{message['content']}" for message in messages)
    return any(text not in replayed for text in texts)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value.strip()
    elif isinstance(value, list | dict):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _texts(entry)


def _likely_key(name: str) -> str | None:
    if re.fullmatch(r"(.*_)?sys(tem)?_?(prompt|message|msg|instructions?|text)?|instructions|preamble", name):
        return "system"
    if re.fullmatch(r"(.*_)?(tools|functions)|(tool|function)_(def|spec|schema|list).*", name):
        return "tools"
    if re.fullmatch(r"reasoning.*|thinking|cot|chain_of_thought", name):
        return "reasoning"
    return name if name in SPELLINGS else None


def _refusal(refused: Mapping[str, str | None]) -> str:
    names = list(refused)[:12]
    ignoring = f"`fields: {{ignore: [{', '.join(names)}]}}`"
    mapping = next((f"`fields: {{{key}: {name}}}`" for name, key in refused.items() if key), None)
    fix = f"give the file {mapping}, or" if mapping else "move it into the messages, or give the file"
    quoted = ", ".join(f"`{name}`" for name in names)
    return f"{quoted} may have changed what the model saw or wrote, and would not be replayed; {fix} {ignoring}"
