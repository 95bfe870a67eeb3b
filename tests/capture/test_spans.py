import datetime
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import CHATML, chat, plain_spans, tiny_tokenizer

from rungway.capture import templates
from rungway.capture.errors import Unusable
from rungway.capture.rendering import Renderer
from rungway.capture.spans import tokenize
from rungway.capture.templates import Template

TOKENIZER = tiny_tokenizer()
REAL = [
    *("qwen2_5", "qwen3", "qwen3_instruct_2507", "qwen3_thinking_2507", "llama3", "llama3_2", "gemma3", "gptoss"),
    *("phi3", "phi4", "mistral_7b_v0_3", "deepseek_r1_distill", "smollm2", "smollm3", "glm4moe", "olmo3_think"),
]
TOOLS = [{"type": "function", "function": {"name": "leave", "description": "End the chat.", "parameters": {}}}]
CALL = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "leave", "arguments": {"why": "x"}}}]}
THOUGHT = "<think>\nhmm\n</think>\n\n"
SYSTEM = {"role": "system", "content": "Be brief."}
R1_END = "<\uff5cend\u2581of\u2581sentence\uff5c>"


def real(name):
    """A published model's own template, from trl's wheel."""
    if (trl := find_spec("trl")) is None:
        pytest.skip("needs trl")
    return next(Path(trl.origin).parent.rglob(f"{name}.jinja")).read_text()


def reply(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def traced(arguments=None, content=""):
    function = {"name": "leave", "arguments": arguments or {"why": "é", "now": True}}
    call = reply(content, tool_calls=[{"id": "abc123def", "type": "function", "function": function}])
    return [*chat("q"), call, {"role": "tool", "tool_call_id": "abc123def", "content": "gone"}, reply("bye")]


def prompt(source, messages):
    settings = {"chat_template": source, "tokenize": False, "add_generation_prompt": True}
    return TOKENIZER.apply_chat_template(messages, **settings)


def render(source, messages, tools=None, date=datetime.date(2025, 1, 1), **kwargs):
    return Template(TOKENIZER, source, kwargs, date).render(messages, tools)


def spans(source, messages, tools=None, **kwargs):
    """By message index: the text before each span, and the span's own."""
    texts = render(source, messages, tools, **kwargs)
    return {
        turn.message: (TOKENIZER.decode(replay.tokens[:start]), TOKENIZER.decode(replay.tokens[start:end]))
        for text, replay in zip(texts, tokenize(TOKENIZER, texts, special=False), strict=True)
        for turn, (start, end) in zip(text.turns, replay.spans, strict=True)
    }


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["", "cat", " the cat", "\n", "🙂 猫", "<|im_end|>"]), min_size=2, max_size=60))
def test_spans_are_the_definition(texts):
    messages = chat(*texts)
    (replay,) = tokenize(TOKENIZER, render(None, messages), special=False)
    tokens, expected = plain_spans(TOKENIZER, messages)
    assert (replay.tokens.tolist(), replay.spans) == (tokens, list(expected.values()))


@pytest.mark.parametrize("reasoning", ["", "<think>\nhmm\n</think>\n\n"])
@pytest.mark.parametrize("name", REAL)
def test_the_linear_way_through_a_long_conversation_gives_the_same_spans(name, reasoning, monkeypatch):
    messages = chat(*(reasoning * (i == 13) + "cat" * i for i in range(25)))
    assert_as_defined(real(name), messages, monkeypatch)


def assert_as_defined(source, messages, monkeypatch):
    monkeypatch.setattr(templates, "MANY_TURNS", 8)
    monkeypatch.setattr("rungway.capture.spans.LEAST_SHARED", 0)
    quick = render(source, messages)
    monkeypatch.setattr(templates, "FEW_TURNS", 100)
    monkeypatch.setattr(templates, "MANY_TURNS", 100)
    assert quick == render(source, messages)
    for text, replay in zip(quick, tokenize(TOKENIZER, quick, special=False), strict=True):
        (alone,) = tokenize(TOKENIZER, [text], special=False)
        assert (replay.tokens.tolist(), replay.spans) == (alone.tokens.tolist(), alone.spans)


@pytest.mark.parametrize(
    "extra",
    [
        "'!' if loop.last",
        "loop.index if loop.last",
        "'!' if loop.revindex < 6",
        "'!' if loop.last and loop.length > 12",
        "'!' if loop.last and (messages | selectattr('content', 'in', ['on', 'off']) | list | length) is odd",
    ],
)
def test_a_template_that_looks_far_back_gives_the_same_spans(extra, monkeypatch):
    messages = chat(*({14: "on", 18: "off"}.get(i, f"cat {i}") for i in range(24)))
    assert_as_defined(CHATML.replace("{{ m.content }}", f"{{{{ m.content }}}}{{{{ {extra} }}}}"), messages, monkeypatch)


@pytest.mark.parametrize(
    ("name", "system", "reply"),
    [
        ("qwen3", [], {}),
        ("qwen3", [], {"reasoning_content": "hmm"}),
        ("smollm3", [], {"reasoning_content": "hmm"}),
        ("deepseek_r1_distill", [], {"content": THOUGHT + "one"}),
        ("mistral_7b_v0_3", [{"role": "system", "content": "cats only"}], {}),
    ],
)
def test_a_template_that_rewrites_turns_is_given_linearly_many_messages(name, system, reply, monkeypatch):
    messages = [x | reply if x["role"] == "assistant" else x for x in chat(*(f"cat {i}" for i in range(200)))]
    given, text = [], Renderer.text
    monkeypatch.setattr(Renderer, "text", lambda *a, **k: given.append(len(a[1])) or text(*a, **k))
    assert len(render(real(name), system + messages)) == 100
    assert sum(given) < 25 * 200


@pytest.mark.parametrize("name", REAL)
def test_with_real_templates_a_span_holds_its_own_reply_in_the_context_that_the_model_had(name):
    messages = chat(*(f"{'QA'[i % 2]}{i}x" for i in range(6)))
    found = spans(real(name), messages)
    assert sorted(found) == [1, 3, 5]
    for index, (context, span) in found.items():
        assert [m["content"] for m in messages if m["content"] in span] == [messages[index]["content"]]
        assert "assistant\n" not in span
        assert context + span == render(real(name), messages[: index + 1])[-1].text


def test_a_rewritten_turn_is_captured_from_its_own_render():
    found = spans(real("qwen3"), chat("q", "<think>\nfirst idea\n</think>\n\none", "again", "two"))
    assert found[1][1] == "<think>\nfirst idea\n</think>\n\none<|im_end|>\n"
    assert found[3][1] == "<think>\n\n</think>\n\ntwo<|im_end|>\n"
    assert "first idea" not in found[3][0]


def test_template_kwargs_move_the_empty_reasoning_block_into_the_prompt():
    assert spans(real("qwen3"), chat("q", "one"), enable_thinking=False)[1][1] == "one<|im_end|>\n"


@pytest.mark.parametrize("name", ["qwen3", "smollm2"])
def test_two_assistant_turns_in_a_row(name):
    found = spans(real(name), [*chat("q", "one"), {"role": "assistant", "content": "two"}])
    assert found[1][1].endswith("one<|im_end|>\n")
    assert found[2][0].endswith("one<|im_end|>\n<|im_start|>assistant\n")


def test_a_conversation_that_opens_with_the_assistant():
    assert spans(CHATML, chat("q", "hello")[1:]) == {0: ("<s><|im_start|>assistant\n", "hello<|im_end|>\n")}


def test_one_bos_and_a_reply_that_also_occurs_earlier():
    context, span = spans(CHATML, chat("the cat", "the cat"))[1]
    assert (context, span) == ("<s><|im_start|>user\nthe cat<|im_end|>\n<|im_start|>assistant\n", "the cat<|im_end|>\n")


def test_a_token_that_merges_across_the_header_is_in_the_span():
    source = (
        "{% for m in messages %}{{ m.role }}: {{ m.content }}.{% endfor %}{{ 'assistant: ' * add_generation_prompt }}"
    )
    assert spans(source, chat("q", "cat"))[1] == ("user: q.assistant:", " cat.")


def test_a_tool_call_is_a_turn():
    assert '"name": "leave"' in spans(real("qwen3_instruct_2507"), [*chat("q"), CALL], TOOLS)[1][1]


@pytest.mark.parametrize(
    ("name", "messages", "tools", "lost"),
    [
        ("smollm2", chat("q", "a"), TOOLS, "`tools` 'leave'"),
        ("smollm2", [*chat("q"), CALL], None, "`tool_calls` 'leave'"),
        ("muse_glimmer", [*chat("q"), {**CALL, "content": "Goodbye"}], TOOLS, "the text of assistant message 1"),
        ("gptoss", [*chat("q"), {**CALL, "tool_calls": CALL["tool_calls"] * 2}], TOOLS, "message 1's entry"),
        ("llama3_1", [*chat("q"), reply("a", reasoning_content="a")], None, "the reasoning of assistant message 1"),
        ("deepseek_r1_distill", [SYSTEM, SYSTEM, *chat("q", "a")], None, "the text of system message 0"),
        ("mistral_nemo", [SYSTEM, *traced(), *chat("q", "a")], TOOLS, "system message 0 from the prompt of message 4"),
        ("phi3", [*chat("q", "a"), {"role": "tool", "content": "7"}], None, "the text of tool message 2"),
    ],
)
def test_what_a_template_would_drop_is_refused_by_name(name, messages, tools, lost):
    with pytest.raises(Unusable, match=lost):
        render(real(name), messages, tools)


@pytest.mark.parametrize(
    ("name", "message", "span"),
    [
        ("deepseek_r1_distill", reply(THOUGHT + "one"), "hmm\n</think>\n\none" + R1_END),
        ("deepseek_r1_distill", reply("hmm\n</think>\n\none"), "hmm\n</think>\n\none" + R1_END),
        ("deepseek_r1_distill", reply("one", reasoning_content="hmm"), "hmm\n</think>\n\none" + R1_END),
        ("deepseek_r1_distill", reply("one"), "one" + R1_END),
        ("deepseek_r1_distill_v2", reply("<think>one</think>one"), "<think>one</think>one" + R1_END),
        ("qwen3_8", reply(THOUGHT + "one"), "hmm\n</think>\n\none<|im_end|>\n"),
        ("qwen3", reply("one", reasoning_content="hmm"), THOUGHT + "one<|im_end|>\n"),
        ("qwen3", reply("<think>a</think>b</think>c"), "<think>a</think>b</think>c<|im_end|>\n"),
        ("qwen3", reply("Write <think>, then </think>."), "Write <think>, then </think>.<|im_end|>\n"),
        ("qwen3", reply(" <think>hmm</think>one"), THOUGHT + "one<|im_end|>\n"),
        ("olmo3_think", reply("one", reasoning_content="e"), "\ne\n</think>\n\none<|im_end|>"),
        ("gemma4", reply("one", reasoning_content="hmm"), "<|channel>thought\nhmm\n<channel|>one<turn|>\n"),
    ],
)
def test_a_reply_follows_its_prompt_with_all_of_its_reasoning(name, message, span):
    messages = [*chat("q"), message, *chat("again"), message, *chat("and again")]
    expected = {index: (prompt(real(name), messages[:index]), span) for index in (1, 3)}
    assert spans(real(name), messages) == expected


@pytest.mark.parametrize(
    "last", [reply("bye", reasoning_content="hmm"), reply("<|channel>thought\nhmm\n<channel|>bye")]
)
def test_reasoning_that_gemmas_prompt_has_opened_is_not_opened_again(last):
    context, span = spans(real("gemma4_v10"), [*traced(content="Goodbye.")[:-1], last], enable_thinking=True)[3]
    assert context.endswith("<|channel>thought\n")
    assert span == "hmm\n<channel|>bye<turn|>\n"


@pytest.mark.parametrize("field", ["thinking", "reasoning", "thought"])
def test_reasoning_reaches_a_template_under_its_own_name_for_it(field):
    source = CHATML.replace("{{ m.content }}", f"{{{{ '(' ~ m.{field} ~ ')' if m.{field} }}}}{{{{ m.content }}}}")
    assert spans(source, [*chat("q"), reply("one", reasoning_content="hmm")])[1][1] == "(hmm)one<|im_end|>\n"


@pytest.mark.parametrize("trailing", [[], chat("more")])
@pytest.mark.parametrize(("name", "space"), [("mistral_7b_v0_3", " "), ("mistral_nemo", "")])
def test_each_mistral_turn_has_the_system_prompt_where_the_model_had_it(name, space, trailing):
    found = spans(real(name), [SYSTEM, *chat("q", "one", "again", "two"), *trailing])
    assert found == {
        2: (f"<s>[INST]{space}Be brief.\n\nq[/INST]", f"{space}one<|im_end|>"),
        4: (
            f"<s>[INST]{space}q[/INST]{space}one<|im_end|>[INST]{space}Be brief.\n\nagain[/INST]",
            f"{space}two<|im_end|>",
        ),
    }


@pytest.mark.parametrize("copy", ["m.content + c.function.arguments", "c.function.arguments", None])
def test_arguments_are_json_text_whether_a_template_copies_or_encodes_them(copy):
    calls = (
        f"{{% for c in m.tool_calls %}}{{{{ {copy or 'c.function.arguments | tojson'} }}}} to {{{{ c.function.name }}}}"
    )
    found = spans(CHATML.replace("{{ m.content }}", "{{ m.content }}" + calls + "{% endfor %}"), traced())
    assert found[1][1] == '{"why": "é", "now": true} to leave<|im_end|>\n'
    assert found[1][1] in found[3][0]


def test_deepseeks_calls_are_json_text_and_each_opens_its_own_block():
    found = spans(real("deepseekv3"), traced() + traced())
    assert '```json\n{"why": "é", "now": true}\n```' in found[1][1]
    assert found[5][1] == found[1][1]
    assert found[3][1] == "bye" + R1_END


def test_a_malformed_call_is_not_quoted():
    span = spans(real("qwen2_5"), traced('{"why": "cut'))[1][1]
    assert span == '<tool_call>\n{"name": "leave", "arguments": {"why": "cut}\n</tool_call><|im_end|>\n'


@pytest.mark.parametrize("content", ["Goodbye.", "e"])
def test_text_beside_a_call_is_kept(content):
    source = real("mistral_nemo")
    assert spans(source, traced(content=content))[1][1] == content + spans(source, traced())[1][1]


@pytest.mark.parametrize("written", ["c.function.name", "c.function.name ~ c.function.arguments.why"])
def test_arguments_that_a_template_drops_are_refused(written):
    source = CHATML.replace(
        "{{ m.content }}", f"{{{{ m.content }}}}{{% for c in m.tool_calls %}}{{{{ {written} }}}}{{% endfor %}}"
    )
    with pytest.raises(Unusable, match="the arguments of message 1's"):
        render(source, traced())


def test_a_template_that_raises_is_quoted():
    with pytest.raises(Unusable, match="must alternate"):
        render(real("gemma3"), [*chat("q", "a"), {"role": "assistant", "content": "b"}])


def test_the_date_is_pinned():
    assert "Today Date: 04 Mar 1999" in render(real("llama3_2"), chat("q", "a"), date=datetime.date(1999, 3, 4))[0].text
    with pytest.raises(Unusable, match="date"):
        render("{% set form = '%Y' %}{{ strftime_now(form) }}" + CHATML, chat("q", "a"))
