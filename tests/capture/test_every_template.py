"""Random conversations through every chat template in trl's wheel, against plain `apply_chat_template`."""

import datetime
import json
import random
import re
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest
from tiny import tiny_tokenizer

from rungway.capture import message_spans
from rungway.capture.errors import Unusable
from rungway.capture.rendering import Renderer
from rungway.capture.templates import FEW_TURNS, MANY_TURNS, Template

TOKENIZER = tiny_tokenizer()
TRL = find_spec("trl")
FILES = sorted((Path(TRL.origin).parent / "chat_templates").glob("*.jinja")) if TRL else []
ONLY_PARTS = ("idefics", "llava", "smolvlm")  # these read a message as a list of parts, and may drop a string
FEATURES = ("system", "tags", "field", "calls", "tools", "beside", "trailing")
WORD = re.compile(r"w\d+w")  # each text is made of words that occur nowhere else


def conversation(rng, turns, features):
    numbers = count()

    def word():
        return f"w{next(numbers)}w"

    def text():
        return rng.choice(["", "", " ", "\n"]) + rng.choice([" ", "\n\n", ' "é" ']).join([word(), word(), word()])

    def call():
        arguments = {word(): text(), word(): [word(), 7]}
        function = {"name": rng.choice(names), "arguments": arguments}
        return {"id": f"c{next(numbers):08d}", "type": "function", "function": function}

    def reply(calls):
        message = {"role": "assistant", "content": text() if not calls or happens("beside") else ""}
        if happens("field"):
            message["reasoning_content"] = text()
        elif happens("tags"):
            forms = ["<think>\n{}\n</think>\n\n"] * 4 + ["{}</think>", "<think>{}", "{}<think>{}</think>{}</think>"]
            message["content"] = rng.choice(forms).format(text(), text(), text()) + message["content"]
        return {**message, "tool_calls": calls} if calls else message

    def happens(feature, chance=0.6):
        return feature in features and rng.random() < chance

    names = [word(), word()]
    parameters = {"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}}
    tools = [
        {"type": "function", "function": {"name": x, "description": "F.", "parameters": parameters}} for x in names
    ]
    messages = [{"role": "system", "content": text()}] if "system" in features else []
    calls = []
    for _ in range(turns):
        results = [
            {"role": "tool", "content": text(), "tool_call_id": x["id"], "name": x["function"]["name"]} for x in calls
        ]
        calls = [call() for _ in range(rng.choice([1, 1, 1, 2]))] if happens("calls", 0.4) else []
        messages += [*(results or [{"role": "user", "content": text()}]), reply(calls)]
    if "trailing" in features and not calls:
        messages.append({"role": "user", "content": text()})
    return messages, tools if "tools" in features else None


def words(*values):
    return WORD.findall(json.dumps(values))


def said(reply):
    return words(reply.get("reasoning_content"), reply["content"])


def holds(text, wanted):
    return set(wanted) <= set(WORD.findall(text))


def plain(source, messages, tools, kwargs, prompt=False):
    """The render with arguments as objects or, for a template that takes none, as JSON text. None if it raises."""
    for form in (dict, lambda arguments: json.dumps(arguments, ensure_ascii=False)):
        given = [{**x, "thinking": x["reasoning_content"]} if "reasoning_content" in x else dict(x) for x in messages]
        for message in (message for message in given if "tool_calls" in message):
            message["tool_calls"] = [
                {**x, "function": {**x["function"], "arguments": form(x["function"]["arguments"])}}
                for x in message["tool_calls"]
            ]
        settings = {"chat_template": source, "tokenize": False, "add_generation_prompt": prompt, **kwargs}
        try:
            return TOKENIZER.apply_chat_template(given, tools, **settings)
        except Exception:
            continue
    return None


def must_be_seen(messages, tools):
    return words(tools, [message["content"] for message in messages if message["role"] != "assistant"])


def has_cause_to_refuse(source, messages, tools, kwargs):
    if plain(source, messages, tools, kwargs) is None:
        return True
    for index, reply in enumerate(messages):
        if reply["role"] != "assistant":
            continue
        prompt = plain(source, messages[:index], tools, kwargs, prompt=True)
        through = plain(source, messages[: index + 1], tools, kwargs)
        if prompt is None or through is None or not holds(prompt, must_be_seen(messages[:index], tools)):
            return True
        if not holds(through, words(reply.get("tool_calls"))):
            return True
        is_rendered = through.startswith(prompt) and holds(through, said(reply))
        if "reasoning_content" in reply and not is_rendered and "think>" not in source:
            return True
        has_header_for_text = "<|message|>" in through  # so a text cannot simply stand before a call
        if "tool_calls" in reply and has_header_for_text and not holds(through, said(reply)):
            return True
    return False


def check(source, messages, tools, kwargs):
    """Whether the conversation is replayed. Fails if that is done wrongly, or if it is refused without cause."""
    try:
        texts = Template(TOKENIZER, source, kwargs, datetime.date.min).render(messages, tools)
    except Unusable as error:
        assert has_cause_to_refuse(source, messages, tools, kwargs), error
        return False
    turns = sorted((turn, text) for text, turns in texts for turn in turns)
    assert [turn.message for turn, _ in turns] == [i for i, x in enumerate(messages) if x["role"] == "assistant"]
    example = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "w0w"}]
    end_of_turn = plain(source, example, None, kwargs).partition("w0w")[2]
    for (index, start, end), text in turns:
        reply, span = messages[index], text[start:end]
        prompt = plain(source, messages[:index], tools, kwargs, prompt=True)
        assert text[:start] == prompt
        assert holds(prompt, must_be_seen(messages[:index], tools))
        assert [word for word in WORD.findall(span) if word in said(reply)] == said(reply)
        assert set(WORD.findall(span)) == set(words(reply))
        assert "tool_calls" in reply or span.endswith(end_of_turn)
        opens = prompt.rstrip().endswith("<think>")
        if opens:
            assert "<think>" not in span or not reply["content"].startswith("<think>")
            assert span.count("</think>") <= max(1, reply["content"].count("</think>"))
        through = plain(source, messages[: index + 1], tools, kwargs)
        is_right = through.startswith(prompt) and holds(through[start:], words(reply))
        if is_right and not (opens and "think>" in reply["content"]):
            assert text[:end] == through
    return True


def cases(rng):
    for turns in (1, 2, 2, 3, 3, 4, 4, FEW_TURNS + 1, MANY_TURNS + 1):
        features = {feature for feature in FEATURES if rng.random() < (0.5 if turns < FEW_TURNS else 0.3)}
        kwargs = rng.choice([{}, {}, {"enable_thinking": False}, {"enable_thinking": True, "thinking": True}])
        yield *conversation(rng, turns, features), kwargs


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_turn_is_replayed_whole_behind_its_own_prompt_or_refused_for_cause(file):
    source = re.sub(r"strftime_now\([^)]*\)", '"today"', file.read_text())
    rng = random.Random(file.stem)
    ordinary = check(source, *conversation(rng, 3, {"tags", "trailing"}), {})
    assert ordinary or file.stem.startswith(ONLY_PARTS)
    for case in cases(rng):
        check(source, *case)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_messages_found_in_excerpts_lie_where_whole_prompts_have_them(file, monkeypatch):
    renderer = Template(TOKENIZER, file.read_text(), {}, datetime.date.min).chat
    rng = random.Random(file.stem)

    def found(messages, tools, few):
        monkeypatch.setattr(message_spans, "FEW_TURNS", few)
        wanted = [index for index, message in enumerate(messages) if message["role"] != "assistant"]
        try:
            return message_spans.with_messages(renderer(tools), messages, wanted, [])
        except Unusable as error:
            return str(error)

    for features in ({"system"}, {"tags", "trailing"}, {"calls", "tools"}, {"calls", "field", "system"}):
        given = conversation(rng, 7, features)
        assert found(*given, few=0) == found(*given, few=1000)


def test_a_long_conversation_renders_each_message_only_a_few_times(monkeypatch):
    messages, _ = conversation(random.Random(0), 200, {"system"})
    rendered, text = [], Renderer.text
    monkeypatch.setattr(Renderer, "text", lambda *given, **how: rendered.extend(given[1]) or text(*given, **how))
    renderer = Template(TOKENIZER, None, {}, datetime.date.min).chat(None)
    message_spans.with_messages(renderer, messages, range(1, len(messages), 2), [])
    assert len(rendered) < 20 * len(messages)
