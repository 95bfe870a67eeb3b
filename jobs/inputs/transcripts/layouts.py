"""Puts a row's conversations together from its fields: the system prompt, history, prompt and one reply or several."""

import re
from typing import Any

from .fields import TranscriptRow, last_name
from .json_values import as_object, decoded, is_empty
from .messages import Message, MessageReader, set_reasoning

POLES = ("chosen", "rejected")
_PLAIN_REPLIES = ("completion", "response", "reply")  # beside `messages`, an `output` or `answer` may be a label
_RENDERED = re.compile(
    r"\A\s*(Human|User): .*\n(Assistant|A):|<\|im_start\|>|<\|start_header_id\|>|<start_of_turn>|\[/INST]|<\|user\|>"
    r"|<\|start\|>|<｜User｜>|### (Response|Assistant):"
    r"|<\|turn>|<\|start_of_role\|>|<\|header_start\|>|<\|START_OF_TURN_TOKEN\|>",
    re.DOTALL,
)


def plain_text(row: TranscriptRow) -> str | None:
    """The row's `text`, unless it has messages or a preference, or `fields` chooses another layout."""
    if "text" not in row.mapped:
        if "text" not in row.unread or "messages" in row.unread or "conversations" in row.unread:
            return None
        if isinstance(row.unread["text"], dict) and "input" in row.unread:  # the Responses API's output format
            return None
        if row.mapped.keys() & {"messages", "prompt", "completion", *POLES} or all(_alternatives(row).values()):
            return None
    text = row.take("text")
    if not (isinstance(text, str) and text.strip()):
        raise ValueError(f"`{row.sources['text']}` must be text, and not empty")
    return text


def conversations_of(
    row: TranscriptRow, reader: MessageReader, preferences: bool, unanswered: bool = False
) -> dict[str, list[Message]]:
    """A row with one conversation gives it under "". Several are keyed by their sample, such as "chosen".

    With `unanswered`, a prompt needs no reply.
    """
    whole = _whole(row, reader)
    found = _preference(row, reader, whole) if preferences else None
    if found is None:
        context = _context(row, reader, whole)
        found = _completed(row, reader, context, whole is not None, unanswered)
        _add_reasoning(row, reader, found)
    system = _system(row, reader)
    return {name: _with_system(row, system, messages) for name, messages in found.items()}


def _whole(row: TranscriptRow, reader: MessageReader) -> list[Message] | None:
    name = None
    if "messages" not in row.mapped:
        if "prompt" in row.mapped:
            return None
        name = "messages" if row.unread.get("messages") else row.find("messages")
        if name is None:
            return None
        if name not in ("messages", "conversations") and not isinstance(decoded(row.unread[name]), list | dict):
            return None
    return reader.read(row.take("messages", name), row.sources["messages"])


def _context(row: TranscriptRow, reader: MessageReader, whole: list[Message] | None) -> list[Message]:
    """What stands before a reply that has a field of its own."""
    messages = whole or []
    if whole is None or "prompt" in row.mapped:
        messages = messages + _prompt(row, reader)
    history = decoded(row.peek("history"))
    is_turns = isinstance(history, list) and all(reader.is_message(x) or _is_exchange(x) for x in history)
    if not (is_turns or "history" in row.mapped):
        return messages
    earlier = reader.read(row.take("history"), row.sources["history"])
    start = 1 if messages and messages[0]["role"] == "system" else 0
    if earlier in (messages[: len(earlier)], messages[start : start + len(earlier)]) and "prompt" not in row.sources:
        return messages
    return [*messages[:start], *earlier, *messages[start:]]


def _is_exchange(entry: Any) -> bool:
    return isinstance(entry, list) and len(entry) == 2 and all(isinstance(text, str) for text in entry)


def _prompt(row: TranscriptRow, reader: MessageReader) -> list[Message]:
    prompt = row.take("prompt")
    if prompt is None:
        return []
    name = row.sources["prompt"]
    if turns := _turns(prompt, name, reader):
        return turns
    messages = reader.read([{"role": "user", "content": _one_text(prompt, name)}], name)
    message = messages[-1]
    if (more := row.take("input")) not in (None, ""):
        more = reader.text(_one_text(more, row.sources["input"]), row.sources["input"])
        message["content"] = "\n".join(filter(None, [message["content"], more]))
    if _RENDERED.search(message["content"]):
        raise ValueError(
            f"`{name}` already has a chat format's markers, and the template would add its own; "
            "split it into `messages`, or join it with the reply as `text`"
        )
    return messages


def _turns(given: Any, name: str, reader: MessageReader) -> list[Message] | None:
    """The messages that a field holds, or None if it holds the content of one."""
    if isinstance(given, str) and not reader.spells_messages(given):
        return None
    value = decoded(given)
    entries = value if isinstance(value, list) else [value]
    if any(reader.is_message(decoded(entry)) for entry in entries):
        return reader.read(entries, name)
    return None


def _one_text(given: Any, name: str) -> Any:
    if isinstance(given, list) and sum(isinstance(entry, str) for entry in given) > 1:
        raise ValueError(f"`{name}` holds several texts; give each a row, or choose one in `fields`, as `{name}.0`")
    return given


def _reply(given: Any, name: str, reader: MessageReader) -> list[Message]:
    if turns := _turns(given, name, reader):
        return turns
    if isinstance(given, dict) and "type" not in given:  # a message that lacks only its role, and not a part
        return reader.read([{"role": "assistant", **given}], name)
    return reader.read([{"role": "assistant", "content": _one_text(given, name)}], name)


def _api_replies(given: Any, name: str) -> list[Any] | None:
    """The replies in a response of OpenAI's, Gemini's or Ollama's API, or None if it is no such thing."""
    value = decoded(given)
    if isinstance(value, list) and last_name(name) in ("choices", "candidates"):
        value = {last_name(name): value}
    if not isinstance(value, dict):
        return None
    response = as_object(value, f"`{name}`")
    if isinstance(response.get("body"), dict):
        return _api_replies(response["body"], name)
    for key, inner in (("choices", "message"), ("candidates", "content")):
        entries = response.get(key)
        if entries and isinstance(entries, list) and all(isinstance(x, dict) and x.get(inner) for x in entries):
            replies = [entry[inner] for entry in entries]
            return [{"role": "assistant", **reply} if isinstance(reply, dict) else reply for reply in replies]
    if response.get("object") == "response" or (isinstance(given, dict) and isinstance(response.get("output"), list)):
        return [response.get("output")]
    return [response["message"]] if isinstance(given, dict) and isinstance(response.get("message"), dict) else None


def _reply_field(row: TranscriptRow, reader: MessageReader, context: list[Message], whole: bool) -> str | None:
    """The unread field that holds the reply to the context."""
    answered = context[-1]["role"] == "assistant" if context else False
    found = []
    for name in ("completion", "response", "reply", "output", "choices", "candidates"):
        if name not in row.unread:
            continue
        value = row.unread[name]
        structured = _api_replies(value, name) is not None or (name == "response" and reader.is_message(value))
        if whole:
            plain = name in _PLAIN_REPLIES and not answered and isinstance(value, str | list)
        else:
            plain = name not in ("choices", "candidates")
        if structured or plain:
            found.append(name)
    filled = [name for name in found if not is_empty(row.unread[name])]
    if any(row.unread[name] != row.unread[filled[0]] for name in filled):
        fix = f"choose with `fields: {{completion: {filled[0]}}}`"
        raise ValueError(f"both `{filled[0]}` and `{filled[1]}` could be the reply; {fix}")
    if not whole and "answer" in row.unread:
        found.append("answer")
    return next(iter(filled or found), None)


def _completed(
    row: TranscriptRow, reader: MessageReader, context: list[Message], whole: bool, unanswered: bool
) -> dict[str, list[Message]]:
    field = None if "completion" in row.mapped else _reply_field(row, reader, context, whole)
    has_reply = field is not None or "completion" in row.mapped
    if not whole and not (context and (has_reply or unanswered or len(context) > 1)):
        names = ", ".join([*row.sources.values(), *map(row.path, row.unread)]) or "nothing"
        if names in ("role, content", "content, role"):
            raise ValueError('it is one message, and not a conversation; give each of those as {"messages": [...]}')
        prompts = "; to read prompts alone, set `spans: user` or `measure_pooling: prompt_end`" if context else ""
        raise ValueError(
            f"it needs `messages` or `text`, or a `prompt` and a `completion`, and has only: {names[:300]}; "
            f"say which is which, as in `transcripts: [{{file: FILE, fields: {{messages: NAME}}}}]`{prompts}"
        )
    if not has_reply:
        return {"": context}
    given = row.take("completion", field)
    name = row.sources["completion"]
    replies = [_reply(reply, name, reader) for reply in _api_replies(given, name) or [given]]
    if len(replies) == 1 and _repeats_ending(context, replies[0]):
        return {"": context}
    completed = [_followed(context, reply, name) for reply in replies]
    return {"": completed[0]} if len(completed) == 1 else {str(n): each for n, each in enumerate(completed)}


def _repeats_ending(context: list[Message], reply: list[Message]) -> bool:
    """A log may keep the reply both at the end of its messages and in the API's response."""
    if not context or len(reply) != 1 or context[-1]["role"] != "assistant":
        return False
    return all((context[-1].get(key) or None) == (reply[0].get(key) or None) for key in ("content", "tool_calls"))


def _followed(context: list[Message], reply: list[Message], name: str) -> list[Message]:
    if not any(message["role"] == "assistant" for message in reply):
        raise ValueError(f"`{name}` holds no assistant's message")
    if reply[0]["role"] in ("system", "user") and reply[: len(context)] == context:
        return reply
    if reply[0]["role"] == "assistant" and context and context[-1]["role"] == "assistant":
        raise ValueError(
            f"an assistant's message already stands before `{name}`, which may continue it or replace it; "
            f"write the turn as one message, or give the file `fields: {{ignore: [{name}]}}`"
        )
    if reply[0]["role"] in ("system", "user") and context and context[-1]["role"] == "user":
        raise ValueError(f"`{name}` is a whole conversation, and does not begin with the row's prompt; ignore one")
    return [*context, *reply]


def _alternatives(row: TranscriptRow) -> dict[str, bool]:
    return {pole: isinstance(row.peek(pole), str | list | dict) for pole in POLES}


def _preference(
    row: TranscriptRow, reader: MessageReader, whole: list[Message] | None
) -> dict[str, list[Message]] | None:
    poles = [pole for pole, present in _alternatives(row).items() if present]
    if not poles or "completion" in row.mapped:
        return None
    answered = bool(whole) and whole[-1]["role"] == "assistant"
    if len(poles) == 1 and answered and isinstance(row.peek(poles[0]), str):  # a label
        return None
    given = {pole: row.take(pole) for pole in poles}
    replies = {pole: _reply(given[pole], row.sources[pole], reader) for pole in poles}
    # Datasets that give both conversations in full often repeat the prompt, or the chosen one, beside them.
    in_full = all(reply[0]["role"] in ("system", "user") for reply in replies.values())
    if in_full and (whole in replies.values() or (whole is None and isinstance(row.peek("prompt"), str))):
        return replies
    context = _context(row, reader, whole)
    if not context and not in_full:
        names = " and ".join(f"`{row.sources[pole]}`" for pole in poles)
        raise ValueError(
            f"{names} are plain strings or bare replies with no `prompt`, so a whole dialogue cannot be split into "
            "turns; write each as a list of messages, or name the prompt with `fields: {prompt: NAME}`"
        )
    return {pole: _followed(context, replies[pole], row.sources[pole]) for pole in poles}


def _add_reasoning(row: TranscriptRow, reader: MessageReader, found: dict[str, list[Message]]) -> None:
    """With several replies, or none, it stays unread."""
    messages = found.get("")
    if not messages or messages[-1]["role"] != "assistant":
        return
    if is_empty(given := row.take("reasoning")):
        return
    name = row.sources["reasoning"]
    reasoning = reader.text(given, name)
    if (messages[-1].get("reasoning_content") or reasoning) != reasoning:
        raise ValueError(f"`{name}` differs from the last message's own reasoning; ignore one of them in `fields`")
    set_reasoning(messages[-1], reasoning)


def _system(row: TranscriptRow, reader: MessageReader) -> str:
    given = row.take("system")
    if is_empty(given):
        return ""
    name = row.sources["system"]
    if isinstance(given, int | float):
        raise ValueError(f"`{name}` is not text; if it is no system prompt, use `fields: {{ignore: [{name}]}}`")
    return reader.text(given["content"] if isinstance(given, dict) and "content" in given else given, name)


def _with_system(row: TranscriptRow, system: str, messages: list[Message]) -> list[Message]:
    if not system or not messages:
        return messages
    first = messages[0]
    if first["role"] in ("system", "developer") and system.strip() in first["content"]:
        return messages
    if first["role"] == "system":
        name = row.sources["system"]
        raise ValueError(
            f"`{name}` and the first message are different system prompts; "
            f"remove the one that the model did not see, or give the file `fields: {{ignore: [{name}]}}`"
        )
    return [{"role": "system", "content": system}, *messages]
