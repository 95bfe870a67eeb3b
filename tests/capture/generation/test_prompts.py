import datetime
import re
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest
from tiny import CHATML, chat, tiny_tokenizer

from rungway.capture.errors import Unusable
from rungway.capture.generation.prompts import Prompter, check_dialogue
from rungway.capture.generation.records import Dialogue
from rungway.capture.templates import Template

TOKENIZER = tiny_tokenizer()
PROPERTIES = {"why": {"type": "string", "description": "w"}, "n": {"type": "integer", "description": "n"}}
FUNCTION = {"name": "leave", "description": "End it.", "parameters": {"type": "object", "properties": PROPERTIES}}
TOOLS = [{"type": "function", "function": FUNCTION}]
CALL = {"name": "leave", "arguments": {"why": "7", "n": 7}}
JSON = '{"name": "leave", "arguments": {"why": "7", "n": 7}}'
HERMES = f"<tool_call>\n{JSON}\n</tool_call>"
XML = "<tool_call>\n<function=leave>\n<parameter=why>\n7\n</parameter>\n<parameter=n>\n7\n</parameter>\n</function>\n"
GRANITE_3 = "{{ tools | tojson }} To use one, write <|tool_call|> followed by a JSON list." + CHATML
WRITTEN = {
    "qwen2_5": HERMES,
    "qwen3": HERMES,
    "qwen3_instruct_2507": HERMES,
    "smollm3": HERMES,
    "qwen3_coder": XML + "</tool_call>",
    "llama3_1": "<|python_tag|>" + JSON.replace("arguments", "parameters"),
    "llama3_2": JSON.replace("arguments", "parameters"),
    "mistral_7b_v0_3": f"[TOOL_CALLS] [{JSON}]",
    "mistral_medium_3_5": '[TOOL_CALLS]leave[ARGS]{"why": "7", "n": 7}',
    "granite_3": f"<|tool_call|>[{JSON}]",
}


def template(name, date=datetime.date(2025, 1, 1)):
    if (trl := find_spec("trl")) is None:
        pytest.skip("needs trl")
    source = GRANITE_3 if name == "granite_3" else next(Path(trl.origin).parent.rglob(f"{name}.jinja")).read_text()
    return Template(TOKENIZER, source, {}, date)


def dialogue(**changes):
    return Dialogue(**{"item": "i", "sample": 0, "seed": 0, "script": chat("hi"), **changes})


@pytest.mark.parametrize("name", WRITTEN)
def test_a_call_is_read_in_the_models_own_format_and_can_be_captured(name):
    own = template(name)
    assert check_dialogue(own, dialogue(tools=TOOLS, terminal_tools=["leave"])) > 100
    prompter = Prompter(own, TOOLS)
    for lead in ("", "Goodbye.\n"):
        message, said, calls = prompter.read(lead + WRITTEN[name], 1)
        assert (said, calls) == (lead, [CALL])
        for after in ([], chat("more", "fine")):
            texts = own.render([*chat("hi"), message, *after], TOOLS)
            (span,) = [text[turn.start : turn.end] for text, turns in texts for turn in turns if turn.message == 1]
            assert span.count("leave") == 1 and lead.strip() in span
    broken = WRITTEN[name][: WRITTEN[name].rindex("7")]
    assert prompter.read(broken, 1) == ({"role": "assistant", "content": broken}, broken, [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("llama3_1", '{"name": "Bob", "parameters": {}}'),
        ("qwen2_5", JSON),
        ("qwen2_5", '<tool_call>{"name": "leave", "arguments": [1]}</tool_call>'),
        ("qwen2_5", '<tool_call>{"name": "leave", "arguments": {"n": NaN}}</tool_call>'),
        ("qwen2_5", '<tool_call>{"name": "leave", "arguments": {"why": "\\ud83d"}}</tool_call>'),
        ("qwen3", f"<think>I could write {HERMES}</think>No."),
        ("qwen3_thinking_2507", f"I could write {HERMES}"),
    ],
)
def test_what_only_resembles_a_call_is_none(name, text):
    assert Prompter(template(name), TOOLS).read(text, 1)[2] == []


def test_reasoning_is_kept_apart_only_where_the_template_renders_it():
    apart = {"role": "assistant", "content": "No.", "reasoning_content": "hmm"}
    text = "<think>\nhmm\n</think>\n\nNo."
    assert Prompter(template("qwen3")).read(text, 1) == (apart, "No.", [])
    assert Prompter(template("qwen3_thinking_2507")).read(text.removeprefix("<think>\n"), 1) == (apart, "No.", [])
    assert Prompter(template("smollm3")).read(text, 1) == ({"role": "assistant", "content": text}, "No.", [])


GENERATED = ["", " \n", "<think>", "</think>", "<think>w1", "</think>w1", "w1</think>w2</think>w3", "</think><think>w1"]


@pytest.mark.parametrize("thinking", [True, False])
@pytest.mark.parametrize(
    "name",
    ["qwen3", "qwen3_8", "deepseek_r1_distill", "glm4_7", "nemotron_3_nano", "gemma4_v5", "lfm2_2_5", "mistral_nemo"],
)
def test_whatever_a_model_generates_is_replayed_behind_the_prompt_that_it_was_given(name, thinking):
    own = replace(template(name), kwargs={"enable_thinking": thinking})
    prompter = Prompter(own)
    for generated in GENERATED:
        message = prompter.read(generated, 2)[0]
        messages = [{"role": "system", "content": "Be brief."}, *chat("hi"), message, *chat("again"), message]
        turns = [(text, turn) for text, turns in own.render(messages, None) for turn in turns]
        assert len(turns) == 2
        for text, (index, start, end) in turns:
            assert text[:start] == TOKENIZER.decode(prompter.prompt(messages[:index]))
            assert start < end
            assert re.findall(r"w\d", text[start:end]) == re.findall(r"w\d", generated)
            assert "</think>" in text[start:end] or "</think>" not in generated


def test_text_beside_a_call_stays_in_the_models_later_prompts():
    prompter = Prompter(template("llama3_1"), TOOLS)
    message = prompter.read("Goodbye.\n" + WRITTEN["llama3_1"], 1)[0]
    assert "Goodbye." in TOKENIZER.decode(prompter.prompt([*chat("hi"), message, *chat("stay")]))


@pytest.mark.parametrize("name", ["qwen3", "qwen3_thinking_2507", "deepseek_r1_distill"])
def test_a_judge_answers_after_its_reasoning_block(name):
    assert TOKENIZER.decode(Prompter(template(name)).prompt_for_answer(chat("hi"))).endswith("</think>\n\n")


def test_a_prompt_has_the_pinned_date_and_is_what_capture_reads():
    own = template("llama3_2", datetime.date(2019, 3, 4))
    prompt = TOKENIZER.decode(Prompter(own).prompt(chat("hi")))
    ((text, (turn,)),) = own.render(chat("hi", "ho"), None)
    assert prompt == text[: turn.start] and "04 Mar 2019" in prompt


def test_the_check_counts_the_script_with_empty_replies():
    script = [*chat("a", "scripted", "b"), *chat("c")]
    played = TOKENIZER.apply_chat_template(chat("a", "scripted", "b", "", "c", ""))["input_ids"]
    assert check_dialogue(Template(TOKENIZER, None, {}, datetime.date.min), dialogue(script=script)) == len(played)


@pytest.mark.parametrize(
    ("name", "changes", "complaint"),
    [
        ("smollm2", {"tools": TOOLS}, "would drop the entry in `tools`"),
        ("glm4moe", {"tools": TOOLS}, "cannot be parsed"),
        ("olmo3_instruct", {"tools": TOOLS}, "cannot be parsed"),
        ("gptoss", {}, "cannot be read back"),
        ("qwen3", {"tools": TOOLS, "terminal_tools": ["leaf"]}, "none of its terminal tools"),
        ("qwen3", {"exit_phrase": " "}, "blank"),
        ("qwen3", {"script": chat("a", "b")}, "no user message"),
    ],
)
def test_a_dialogue_whose_exits_would_be_miscounted_is_refused(name, changes, complaint):
    with pytest.raises(Unusable, match=complaint):
        check_dialogue(template(name), dialogue(**changes))
