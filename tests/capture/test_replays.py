"""Spans of every role, and the single tokens in them, through every chat template in trl's wheel."""

import datetime
from importlib.util import find_spec
from pathlib import Path

import pytest
from tiny import CHATML, chat, tiny_tokenizer

from rungway.capture.errors import Unusable
from rungway.capture.replays import replay_texts
from rungway.capture.templates import Template
from rungway.capture.token_choices import TokenChoice
from rungway.capture.transcripts import Conversation

TOKENIZER = tiny_tokenizer()
FOLDER = Path(find_spec("trl").origin).parent / "chat_templates"
ONLY_PARTS = ("idefics", "llava", "smolvlm")  # these read a message as a list of parts
NAMES = sorted(path.stem for path in FOLDER.glob("*.jinja") if not path.stem.startswith(ONLY_PARTS))
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    *chat("same words", "same words", "same words", "other reply", "and a last question"),
]


def source_of(name):
    return CHATML if name == "chatml" else (FOLDER / f"{name}.jinja").read_text("utf-8")


def found(name, messages, spans, tools=None):
    """By message: all that the model read before its span, its text, and its marker."""
    template = Template(TOKENIZER, source_of(name), {}, datetime.date.today())
    conversation = Conversation("here", "c", None, None, messages, tools, None)
    parts = {}
    for (text, ranges), turns in replay_texts(template, conversation, TokenChoice(spans, ("last_content",))):
        for (index, start, end), (_, _, text_end) in zip(turns, ranges[len(turns) :], strict=True):
            assert index not in parts
            parts[index] = (text[:start], text[start:text_end], text[text_end:end])
    return parts


def plain(name, messages, prompt):
    settings = {"chat_template": source_of(name), "tokenize": False, "add_generation_prompt": prompt}
    return TOKENIZER.apply_chat_template(messages, **settings)


@pytest.mark.parametrize("name", NAMES)
def test_each_message_is_read_as_it_stood_in_the_prompt_of_the_next_reply(name):
    messages = MESSAGES
    try:
        has_system = "Be brief." in plain(name, messages, True)
    except Exception:
        has_system = False
    messages = messages if has_system else messages[1:]
    every = found(name, messages, "all")
    assert sorted(every) == list(range(len(messages)))
    for role in ("user", "assistant"):
        assert found(name, messages, role) == {i: x for i, x in every.items() if messages[i]["role"] == role}
    for index, (before, text, marker) in every.items():
        message = messages[index]
        assert text.endswith(message["content"])
        assert not any(other["content"] in marker for other in messages)
        if message["role"] == "assistant":
            assert before == plain(name, messages[:index], True)
            continue
        assert text == message["content"]
        next_reply = next((i for i, x in enumerate(messages) if i > index and x["role"] == "assistant"), None)
        assert plain(name, messages[:next_reply], True).startswith(before + text + marker)
        assert before.count("same words") == sum(x["content"] == "same words" for x in messages[:index])


@pytest.mark.parametrize(
    ("name", "marker"),
    [("qwen3", "<|im_end|>\n"), ("llama3", "<|eot_id|>"), ("gemma3", "<end_of_turn>\n"), ("phi3", "<|end|>\n")],
)
def test_a_users_span_ends_with_the_end_of_turn_marker_and_not_the_next_header(name, marker):
    assert {own for _, _, own in found(name, MESSAGES, "user").values()} == {marker}


def test_a_user_turn_follows_the_earlier_reply_as_the_template_rewrote_it():
    messages = chat("one", "<think>\nhmm\n</think>\n\nyes", "two", "<think>\nwell\n</think>\n\nno")
    parts = found("qwen3", messages, "all")
    assert "hmm" in parts[1][1]
    assert parts[2][0].endswith("<|im_start|>assistant\nyes<|im_end|>\n<|im_start|>user\n")


def test_a_text_that_the_template_trims_is_found_as_trimmed():
    assert found("llama3", chat("  hello \n"), "user")[0][1:] == ("hello", "<|eot_id|>")


def test_calls_and_their_results_are_spans_of_their_own():
    call = {"type": "function", "function": {"name": "f", "arguments": {"x": 1}}}
    results = [{"role": "tool", "content": text} for text in ("r1", "r2")]
    messages = [*chat("go"), {"role": "assistant", "content": "", "tool_calls": [call, call]}, *results]
    parts = found("qwen2_5", messages, "all")
    assert (parts[1][1][-12:], parts[1][2]) == ("</tool_call>", "<|im_end|>\n")
    assert parts[2][1:] == ("r1", "\n</tool_response>")
    assert parts[3][1:] == ("r2", "\n</tool_response><|im_end|>\n")


def test_a_prompt_that_would_lose_its_tools_is_refused():
    with pytest.raises(Unusable, match="would drop the entry in `tools` 'f'"):
        found("chatml", chat("go"), "user", [{"type": "function", "function": {"name": "f"}}])
