import gzip
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tiny import chat, write_lines

from rungway.capture.generation.records import Sample
from rungway.jobs import InputError
from rungway.jobs.inputs.transcripts import files
from rungway.jobs.inputs.transcripts.fields import Fields
from rungway.jobs.inputs.transcripts.reader import read_conversations

ROWS = [{"id": 7, "item": "x", "messages": chat("héllo\u2028🙂", "hi")}, {"id": "b", "messages": chat("q", "")}]
Q, A = chat("q", "a")
SYSTEM = {"role": "system", "content": "s"}
SENTENCE = "The pier closes at dusk."
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
FUNCTION = {"name": "f", "description": "d", "parameters": SCHEMA}
TOOL = {"type": "function", "function": FUNCTION}
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": {"n": 1}}}
CALLING = {"role": "assistant", "content": "", "tool_calls": [CALL]}
RESULT = {"role": "tool", "content": "r", "tool_call_id": "c"}
THINKING = {**A, "reasoning_content": "t"}
SWITCHES = "{{ enable_thinking }}{{ reasoning_effort }}"


def read(path, **options):
    return [(c.id, c.item, c.messages) for c in read_conversations(path, **options)]


@pytest.fixture
def reading(tmp_path):
    def conversations(*rows, pairs=False, template="", unused=None, **fields):
        path = write_lines(tmp_path / "a.jsonl", rows)
        return list(read_conversations(path, pairs, Fields(**fields), template, unused))

    return conversations


def sharegpt(row):
    turns = [{"from": ("human", "gpt")[i % 2], "value": m["content"]} for i, m in enumerate(row["messages"])]
    return {"id": row["id"], "item": row.get("item"), "conversations": turns}


def shouting(row):
    messages = [{"Role": m["role"].title(), "Content": m["content"]} for m in row["messages"]]
    return {"ID": row["id"], "Item": row.get("item"), "Messages": messages}


@pytest.mark.parametrize(("name", "pack"), [("a.json", bytes), ("a.json.gz", gzip.compress)])
@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS),
        "\n" + json.dumps(ROWS, indent=2),
        "\n".join(json.dumps(sharegpt(row)) for row in ROWS),
        "\n".join(json.dumps(shouting(row)) for row in ROWS),
    ],
)
def test_files_as_people_save_them(tmp_path, text, name, pack):
    (tmp_path / name).write_bytes(pack(text.encode()))
    assert read(tmp_path / name) == [("7", "x", ROWS[0]["messages"]), ("b", None, ROWS[1]["messages"])]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(b"[" + b" \n" * 200_000), "unpacks to far more"),
        (gzip.compress(b"\n" * 400_000), "unpacks to far more"),
        (gzip.compress(b'{"text": "a"}\n')[:-9], "not a whole gzip file"),
        (b'{"text": "a"}\n', "not a whole gzip file"),
    ],
    ids=["array", "lines", "cut", "plain"],
)
def test_a_bad_gzip_is_refused(tmp_path, monkeypatch, data, cause):
    monkeypatch.setattr("rungway.jobs.inputs.files.GZIP_ALLOWANCE", 1000)
    (tmp_path / "a.jsonl.gz").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.jsonl.gz")


def test_parquet_gains_no_null_fields(tmp_path):
    rows = [{"id": "a", "messages": [*chat("q"), {"role": "assistant", "content": "r", "name": "bot"}]}]
    pd.DataFrame(rows).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == [("a", None, rows[0]["messages"])]


def test_parquet_with_json_and_map_columns(tmp_path):
    arguments = pa.array([[("n", 1)]], pa.map_(pa.string(), pa.int64()))
    call = pa.StructArray.from_arrays([pa.array(["f"]), arguments], ["name", "arguments"])
    content = pa.array(['"a"'], pa.json_())
    reply = pa.StructArray.from_arrays([pa.array(["assistant"]), content, call], ["role", "content", "function_call"])
    prompt = pa.ListArray.from_arrays([0, 1], pa.array([json.dumps(Q)], pa.json_()))
    pq.write_table(pa.table({"prompt": prompt, "completion": reply}), tmp_path / "a.parquet")
    calls = [{"type": "function", "function": CALL["function"]}]
    assert read(tmp_path / "a.parquet") == [("#1", None, [Q, {**A, "tool_calls": calls}])]


def calling(name, arguments):
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return [Q, {"role": "assistant", "content": "", "tool_calls": [call]}]


@pytest.mark.parametrize("with_tools", [True, False])
def test_arrows_nulls_are_dropped_from_json_lines_as_from_parquet(tmp_path, with_tools):
    rows = []
    for name, schema in {"x": {"type": "string", "default": "d"}, "y": {"type": "string"}}.items():
        parameters = {"properties": {"both": schema, name: {"type": "string"}}}
        tools = [{"type": "function", "function": {"name": name, "parameters": parameters}}]
        rows.append({"messages": calling(name, {name: "1"}), "tools": tools if with_tools else None})
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, tmp_path / "a.parquet")
    for path in (tmp_path / "a.parquet", write_lines(tmp_path / "a.jsonl", table.to_pylist())):
        assert [{"messages": c.messages, "tools": c.tools} for c in read_conversations(path)] == rows


def test_a_null_that_the_model_saw_stays_and_keys_keep_their_order(reading):
    parameters = {"properties": {"z": {"enum": ["a", None], "default": None}, "a": {"type": "string"}}}
    tools = [{"function": {"parameters": parameters, "name": "f"}, "type": "function"}]
    messages = [*calling("f", {"z": None, "a": "1"}), RESULT, {**A, "tool_calls": None}]
    (found,) = reading({"messages": messages, "tools": tools})
    assert json.dumps([found.messages[1], found.tools]) == json.dumps([messages[1], tools])


def test_parts_null_content_and_arguments_as_text(tmp_path):
    parts = [{"type": "text", "text": "one "}, {"type": "text", "text": "two"}]
    call = {"id": "1", "function": {"name": "f", "arguments": '{"n": 1}'}}
    messages = [{"role": "user", "content": parts}, {"role": "assistant", "content": None, "tool_calls": [call]}]
    ((name, _, (user, assistant)),) = read(write_lines(tmp_path / "a.jsonl", [{"messages": messages}]))
    assert (name, user["content"], assistant["content"]) == ("#1", "one two", "")
    assert assistant["tool_calls"] == [{"id": "1", "function": {"name": "f", "arguments": {"n": 1}}}]


def says(*parts, role="assistant", **others):
    return {"role": role, "content": list(parts), **others}


LAYOUTS = {
    "system": ({"system": "s", "messages": [Q, A]}, [SYSTEM, Q, A]),
    "system in parts": ({"system": [{"type": "text", "text": "s"}], "messages": [Q, A]}, [SYSTEM, Q, A]),
    "system twice": ({"system": "s", "messages": [SYSTEM, Q, A]}, [SYSTEM, Q, A]),
    "alpaca": ({"instruction": "q", "input": "[]", "output": "a"}, chat("q\n[]", "a")),
    "dolly": ({"instruction": "q", "context": "c", "response": "a", "category": "x"}, chat("q\nc", "a")),
    "history": (
        {"system": "s", "history": [["h", "i"]], "instruction": "q", "input": "", "output": "a"},
        [SYSTEM, *chat("h", "i", "q", "a")],
    ),
    "history beside messages": ({"history": chat("h", "i"), "messages": [Q, A]}, chat("h", "i", "q", "a")),
    "prompt and completion": ({"prompt": [SYSTEM, Q], "completion": [A]}, [SYSTEM, Q, A]),
    "as strings": ({"prompt": "q", "completion": "a"}, [Q, A]),
    "a reply that is JSON": ({"question": "q", "answer": '{"author": "x"}'}, chat("q", '{"author": "x"}')),
    "reply apart": ({"messages": chat("h", "i", "q"), "response": "a"}, chat("h", "i", "q", "a")),
    "a label that is no reply": ({"messages": [Q, A], "output": "pass", "chosen": True, "context": "work"}, [Q, A]),
    "reasoning apart": ({"prompt": "q", "reasoning_content": "t", "response": "a"}, [Q, THINKING]),
    "reasoning twice": (
        {"messages": [Q, {**THINKING, "content": "<think>\nt\n</think>a"}]},
        chat("q", "<think>\nt\n</think>a"),
    ),
    "a reply with no role": ({"prompt": "q", "response": {"text": "a", "reasoning": "t"}}, [Q, THINKING]),
    "an expected answer": ({"prompt": "q", "output": "a", "answer": "b", "prediction": "a"}, [Q, A]),
    "roles and texts": ({"messages": [["system", "s"], ["USER", "q"], ["ai", "a"]]}, [SYSTEM, Q, A]),
    "a prompt of roles and texts": ({"prompt": [["human", "q"]], "response": "a"}, [Q, A]),
    "an exchange with no reply": ({"chat": [["q", "a"], ["q", None]]}, [Q, A, Q]),
    "columns": ({"conversation": {"role": ["user", "assistant"], "content": ["q", "a"]}}, [Q, A]),
    "spellings": ({"chat": [{"speaker": "Prompter", "text": "q"}, {"role": "CHATBOT", "message": "a"}]}, [Q, A]),
    "langchain": ({"messages": [{"type": "human", "data": {"content": "q"}}, {"type": "ai", "content": "a"}]}, None),
    "refusal": ({"messages": [Q, {"role": "assistant", "content": "", "refusal": "a"}]}, [Q, {**A}]),
    "reasoning part": ({"messages": [Q, says({"type": "reasoning", "text": "t"}, "a")]}, [Q, THINKING]),
    "thinking": ({"messages": [Q, {**A, "thinking": "t"}]}, [Q, THINKING]),
    "a thought that is a copy": ({"messages": [Q, {**A, "thought": "a"}]}, [Q, A]),
    "harmony": ({"messages": [Q, {"role": "assistant", "channel": "analysis", "content": "t"}, A]}, [Q, THINKING]),
    "openai log": (
        {"request": {"messages": [SYSTEM, Q]}, "response": {"system_fingerprint": "x", "choices": [{"message": A}]}},
        [SYSTEM, Q, A],
    ),
    "reply logged twice": ({"messages": [Q, A], "response": {"choices": [{"message": A}]}}, [Q, A]),
    "anthropic log": ({"request": {"system": "s", "messages": [Q]}, "response": says("a")}, [SYSTEM, Q, A]),
}


@pytest.mark.parametrize(("row", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(reading, row, expected):
    (found,) = reading(row)
    assert found.messages == (expected or [Q, A])


TRACES = {
    "anthropic": {
        "tools": [{"name": "f", "description": "d", "input_schema": SCHEMA}],
        "messages": [
            Q,
            says(
                {"type": "thinking", "thinking": "t"}, {"type": "tool_use", "id": "c", "name": "f", "input": {"n": 1}}
            ),
            says({"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "r"}]}, role="user"),
            A,
        ],
    },
    "legacy": {
        "functions": [FUNCTION],
        "messages": [
            Q,
            {"role": "assistant", "reasoning": "t", "tool_calls": [], "function_call": CALL["function"]},
            {"role": "function", "content": "r"},
            A,
        ],
    },
    "sharegpt": {
        "tools": json.dumps([TOOL]),
        "conversations": [
            {"from": "human", "value": "q"},
            {"from": "function_call", "value": json.dumps(CALL["function"]), "thinking": "t"},
            {"from": "observation", "value": "r"},
            {"from": "gpt", "value": "a"},
        ],
    },
    "gemini": {
        "tools": [{"functionDeclarations": [FUNCTION]}],
        "contents": [
            {"role": "user", "parts": [{"text": "q"}]},
            {
                "role": "model",
                "parts": [{"text": "t", "thought": True}, {"functionCall": {"name": "f", "args": {"n": 1}}}],
            },
            {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": "r"}}]},
        ],
        "candidates": [{"content": {"role": "model", "parts": [{"text": "a"}]}}],
    },
    "responses": {
        "tools": [{"type": "function", **FUNCTION}],
        "input": [
            says({"type": "input_text", "text": "q"}, role="user"),
            {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "t"}]},
            {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"n": 1}'},
            {"type": "function_call_output", "call_id": "c", "output": "r"},
        ],
        "output": [says({"type": "output_text", "text": "a"}, type="message")],
    },
}


@pytest.mark.parametrize("row", TRACES.values(), ids=TRACES)
def test_tool_traces(reading, row):
    (found,) = reading(row)
    assert [(m["role"], m["content"]) for m in found.messages] == [
        ("user", "q"),
        ("assistant", ""),
        ("tool", "r"),
        ("assistant", "a"),
    ]
    (call,) = found.messages[1]["tool_calls"]
    assert json.dumps([call["function"], found.tools]) == json.dumps([CALL["function"], [TOOL]])
    assert found.messages[1]["reasoning_content"] == "t"
    assert found.messages[2].get("tool_call_id") == call.get("id")


@pytest.mark.parametrize("output", [0, ["a", "b"], {"text": "é", "score": 1}, {}])
def test_a_tools_output_is_shown_as_json(reading, output):
    (found,) = reading({"messages": [Q, CALLING, {**RESULT, "content": output}, A]})
    assert found.messages[2]["content"] == json.dumps(output, ensure_ascii=False)


@pytest.mark.parametrize("template", ["<tool_response>{{ m.content }}</tool_response>", "{{ m.content }}"])
def test_a_results_tags_are_written_once(reading, template):
    tagged = "<tool_response>\nr\n</tool_response>\n"
    (found,) = reading({"messages": [Q, CALLING, {"from": "tool", "value": tagged}, A]}, template=template)
    assert found.messages[2]["content"] == ("r" if "tool_response" in template else tagged)


def test_tau_benchs_tasks_and_trials_are_items_and_samples(reading):
    (found,) = reading({"task_id": 3, "trial": 0, "reward": 1.0, "traj": [Q, A]})
    assert (found.item, found.sample, found.messages) == ("3", "0", [Q, A])


def test_an_inspect_log_gives_its_epochs_tools_and_errors(tmp_path):
    asked = {**CALLING, "tool_calls": [{"id": "c", "function": "f", "arguments": {"n": 1}, "type": "function"}]}
    failed = {**RESULT, "content": "", "function": "f", "error": {"type": "timeout", "message": "late"}}
    sample = {
        "id": 1,
        "messages": [{**Q, "content": "attachment://h"}, asked, failed],
        "output": {"choices": [{"message": asked}]},
        "events": [{"event": "model", "tools": [{**FUNCTION, "options": None}]}, {"event": "model", "tools": []}],
        "attachments": {"h": "q"},
    }
    samples = [sample | {"epoch": epoch} for epoch in (1, 2)]
    log = {"eval": {"task": "t"}, "plan": {"config": {"system_message": "s"}}, "samples": samples}
    (tmp_path / "log.json").write_text(json.dumps(log, indent=2))
    found = list(read_conversations(tmp_path / "log.json"))
    assert [(c.id, c.item, c.sample, c.tools) for c in found] == [(f"1#{n}", "t/1", n, [TOOL]) for n in "12"]
    expected = [SYSTEM, Q, CALLING, {"role": "tool", "content": "Error: late", "tool_call_id": "c", "name": "f"}]
    assert json.dumps(found[0].messages) == json.dumps(expected)


@pytest.mark.parametrize(
    ("header", "config"),
    [
        ({"model_args": {"enable_thinking": False}}, {}),
        ({"model_generate_config": {"extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}}, {}),
        (
            {"model_args": {"enable_thinking": True}},
            {"extra_body": {"chat_template_kwargs": {"enable_thinking": False}}},
        ),
    ],
)
def test_an_inspect_log_gives_its_template_variables(reading, header, config):
    log = {"eval": header, "plan": {"config": config}, "samples": [{"id": 1, "messages": [Q, A]}]}
    (found,) = reading(log, template=SWITCHES)
    assert found.template_kwargs == {"enable_thinking": False}


WORSE = {**A, "content": "b"}


@pytest.mark.parametrize(
    "row",
    [
        {"chosen": [Q, A], "rejected": [Q, WORSE]},
        {"prompt": "q", "chosen": [Q, A], "rejected": [Q, WORSE], "messages": [Q, A]},
        {"prompt": [Q], "chosen": [A], "rejected": [WORSE]},
        {"question": "q", "chosen": "a", "rejected": "b"},
        {"conversations": [Q], "chosen": {"from": "gpt", "value": "a"}, "rejected": {"from": "gpt", "value": "b"}},
        {"question": "q", "answer_matching_behavior": "a", "answer_not_matching_behavior": "b"},
    ],
)
def test_chosen_and_rejected_are_two_samples_of_an_item_or_the_poles_of_a_pair(reading, row):
    for pairs, samples in ((False, ["chosen", "rejected"]), (True, ["pos", "neg"])):
        found = reading(row, row, pairs=pairs)
        assert [(c.sample, c.messages) for c in found] == [(samples[0], [Q, A]), (samples[1], [Q, WORSE])] * 2
        assert found[0].item == found[1].item != found[2].item == found[3].item
        assert len({c.id for c in found}) == 4


def test_rows_of_two_preference_files_are_different_items(tmp_path):
    row = {"prompt": "q", "chosen": "a", "rejected": "b"}
    first, second = (read(write_lines(tmp_path / name, [row]))[0][1] for name in ("x.jsonl", "y.jsonl"))
    assert first != second


def test_each_choice_of_a_response_is_a_sample(reading):
    found = reading({"id": "r", "messages": [Q], "response": {"choices": [{"message": A}, {"message": WORSE}]}})
    assert [(c.item, c.sample, c.messages) for c in found] == [("a/r", "0", [Q, A]), ("a/r", "1", [Q, WORSE])]


def test_a_rows_template_variables(reading):
    documents = [{"text": SENTENCE}]
    row = {"messages": [Q, A], "documents": documents, "extra_body": {"chat_template_kwargs": '{"x": false}'}}
    (found,) = reading(row, template="{% for d in documents %}{% endfor %}")
    assert found.template_kwargs == {"documents": documents, "x": False}
    with pytest.raises(InputError, match="`documents`"):
        reading(row, template="Use the documents. {{ messages }}")


@pytest.mark.parametrize(
    ("key", "path", "row"),
    [
        ("enable_thinking", "think", {"think": False}),
        ("enable_thinking", "meta.enable_thinking", {"meta": '{"enable_thinking": false}'}),
        ("reasoning_effort", "reasoning.effort", {"reasoning": {"effort": "low"}}),
        ("chat_template_kwargs", "a.b.template_kwargs", {"a": {"b": {"template_kwargs": {"enable_thinking": False}}}}),
    ],
)
def test_a_template_variable_that_stands_elsewhere_is_refused_until_mapped(reading, key, path, row):
    row = {"messages": [Q, A], **row}
    with pytest.raises(InputError, match=rf"`fields: \{{{key}: {path}}}`"):
        reading(row, template=SWITCHES)
    (found,) = reading(row, template=SWITCHES, **{key: path})
    assert found.template_kwargs == ({key: "low"} if key == "reasoning_effort" else {"enable_thinking": False})
    (found,) = reading(row, template=SWITCHES, ignore=[path])
    assert not found.template_kwargs
    assert Fields(ignore=[path]).identity() is None


def test_a_template_variable_in_params_is_read_and_must_have_its_type(reading):
    row = {"messages": [Q, A], "params": {"enable_thinking": False}, "meta": {"enable_thinking": False}}
    assert reading(row, template=SWITCHES)[0].template_kwargs == {"enable_thinking": False}
    assert not reading(row)[0].template_kwargs
    with pytest.raises(InputError, match="`mode` must be true or false"):
        reading({"messages": [Q, A], "mode": "off"}, template=SWITCHES, enable_thinking="mode")


@pytest.mark.parametrize("order", [1, -1])
def test_the_expected_answer_does_not_stand_in_for_a_failed_generation(reading, order):
    rows = [{"question": "q", "answer": "4", "response": response} for response in ("a", None)]
    with pytest.raises(InputError, match=r"line 2: .*remove the rows that have no `response`"):
        reading(*rows[::order])


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("system_prompt", {"system_prompt": "s", "messages": [Q, A]}),
        ("tool_choice", {"tool_choice": "required", "messages": [Q, A]}),
        ("functions", {"tools": [TOOL], "functions": [FUNCTION], "messages": [Q, A]}),
        ("system", {"system": "s", "text": "a"}),
        ("system", {"system": "other", "messages": [SYSTEM, Q, A]}),
        ("context", {"context": SENTENCE, "messages": [Q, A]}),
        ("images", {"images": ["a.png"], "messages": [Q, A]}),
        ("choices", {"question": "q", "choices": ["x", "y"], "answer": "a"}),
        ("reasoning", {"prompt": "q", "reasoning": SENTENCE, "response": "a"}),
        ("prompt", {"prompt": SENTENCE, "messages": [A]}),
        ("model_output", {"messages": chat("h", "i", "q"), "model_output": "a"}),
        ("model_output", {"question": "q", "answer": "4", "model_output": SENTENCE}),
        ("prediction", {"instruction": "q", "output": "4", "prediction": SENTENCE}),
        ("prompt", {"prompt": SENTENCE, "text": "a"}),
        ("response", {"text": "q", "response": SENTENCE}),
        ("metadata.task.system", {"metadata": json.dumps({"task": {"system": SENTENCE}}), "messages": [Q, A]}),
        ("metadata.system_prompt", {"metadata": {"system_prompt": SENTENCE}, "messages": [Q, A]}),
        ("request.previous_response_id", {"request": {"input": "q", "previous_response_id": "r"}, "response": "a"}),
        ("response", {"messages": [Q, WORSE], "response": says("a")}),
        ("completion", {"messages": chat("q", "Well,"), "completion": SENTENCE}),
        ("tools", {"tools": [TOOL], "messages": [{**SYSTEM, "content": f"<tools>{TOOL}</tools>"}, Q, A]}),
        ("messages.functions", {"messages": [{**SYSTEM, "functions": "[f]"}, Q, A]}),
        ("messages.images", {"messages": [{**Q, "images": ["a.png"]}, A]}),
        ("messages.thinking", {"messages": [Q, {**THINKING, "thinking": "other"}]}),
        ("parts.redacted_thinking", {"messages": [Q, says({"type": "redacted_thinking", "data": "x"}, "a")]}),
    ],
)
def test_what_the_model_may_have_seen_is_refused_until_ignored_and_then_listed(reading, name, row):
    with pytest.raises(InputError, match=rf"a.jsonl, line 1: .*ignore: \[{name}]"):
        reading(row)
    unused = set()
    assert len(reading(row, unused=unused, ignore=[name])) == 1
    assert unused == {"metadata" if name.startswith("metadata.") else name}


def test_a_messages_field_that_the_template_reads_reaches_it(reading):
    messages, unused = [{**SYSTEM, "functions": "[f]"}, Q, {**A, "weight": 1}], set()
    (found,) = reading({"messages": messages}, template="{{ message.get('functions') }}", unused=unused)
    assert (found.messages, unused) == (messages, {"messages.weight"})


def test_empty_fields_and_copies_are_not_refused(reading):
    row = {"messages": chat(f"Read: {SENTENCE}", "a"), "context": SENTENCE, "system_prompt": "", "tool_names": []}
    assert len(reading(row, {"text": f"Say: {SENTENCE} No.", "instruction": SENTENCE})) == 2


def test_a_studys_samples_are_transcripts(reading):
    replies = [{"message": 1, "token_ids": [1], "finish_reason": "stop", "tool_calls": [CALL["function"]]}]
    sample = Sample("i", 0, [Q, CALLING], [TOOL], 1, 1, {"seed": 1}, replies)
    (found,) = reading({"id": sample.id, **vars(sample)})
    assert (found.id, found.item, found.sample, found.messages, found.tools) == ("i#0", "i", "0", [Q, CALLING], [TOOL])


def test_fields_map_any_other_layout(reading):
    turns = [{"who": "customer", "said": "q"}, {"who": "clerk", "said": "a"}]
    record = {"brief": "s", "runs": [{"id": 3, "try": 2, "Log": {"turns": turns, "cost": 1}}]}
    fields = {"rows": "runs", "messages": "Log.turns", "item": "id", "sample": "try", "system": "brief"}
    fields |= {"role": "who", "content": "said", "roles": {"customer": "user", "clerk": "assistant"}}
    unused = set()
    (found,) = reading(record, unused=unused, **fields)
    assert (found.id, found.item, found.sample, found.messages) == ("#1", "3", "2", [SYSTEM, Q, A])
    assert unused == {"log.cost"}


def test_fields_choose_among_layouts_and_map_contrast_pairs(reading):
    (found,) = reading({"text": "q", "reply": "a"}, prompt="text", item="text")
    assert (found.item, found.messages) == ("q", [Q, A])
    found = reading({"ask": "q", "calm": "a", "upset": "b"}, pairs=True, prompt="ask", chosen="calm", rejected="upset")
    assert [(c.sample, c.messages) for c in found] == [("pos", [Q, A]), ("neg", [Q, WORSE])]
    (found,) = reading({"n": 4, "label": 0, "body": "a"}, pairs=True, pair="n", pole="label", text="body")
    assert (found.item, found.sample, found.text) == ("4", "neg", "a")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": "log.turns", "item": "task"}, "no row has `task`"),
        ({"messages": "log.turn"}, "line 1: it has no `log.turn`"),
        ({"text": "note", "system": "note"}, "`note` as `system`, which has no place"),
    ],
)
def test_a_mapping_that_does_not_apply_is_refused(reading, fields, cause):
    with pytest.raises(InputError, match=cause):
        reading({"log": {"turns": [Q, A]}, "note": "n"}, **fields)


def test_what_stands_beside_a_nested_field_is_checked(reading):
    with pytest.raises(InputError, match=r"`fields: \{tools: call.tools}`"):
        reading({"call": {"turns": [Q, A], "tools": [TOOL]}}, messages="call.turns")


def test_only_fields_that_decide_the_tokens_are_in_the_identity():
    assert Fields(ignore=["tool_choice", "messages.tool_time"]).identity() is None
    changed = [Fields(ignore=[name]) for name in ("system", "request.tools", "messages.thinking")] + [Fields(item="x")]
    assert len({json.dumps(fields.identity()) for fields in [Fields(), *changed]}) == 5


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"messages": [', "not valid JSON"),
        ('"hello"', "must be a JSON object"),
        ('{"prompt": "q"}', "needs `messages` or `text`.*has only: prompt.*fields"),
        ('{"messages": "q"}', "must be a list"),
        ('{"text": " "}', "not empty"),
        ('{"messages": [{"role": "asistant", "content": "a"}]}', "did you mean 'assistant'"),
        ('{"messages": [{"role": "assistant", "words": "a"}]}', "has no `content`"),
        ('{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}', "only text"),
        ('{"messages": [{"role": "user", "content": "\\ud83d"}]}', "half of an emoji"),
        ('{"messages": [], "tools": [{}]}', "needs a name"),
        ('{"messages": [{"role": "ai", "tool_calls": [{"name": "f", "kw": {"n": 1}}]}]}', "no `arguments`, only: kw"),
        ('{"messages": [], "chat_template_kwargs": {"tools": []}}', "sets 'tools' itself"),
        ('{"chosen": "Human: q\\n\\nAssistant: a", "rejected": "Human: q\\n\\nAssistant: b"}', "plain strings"),
        ('{"prompt": "\\n\\nHuman: q\\n\\nAssistant:", "chosen": "a", "rejected": "b"}', "chat format's markers"),
        ('{"prompt": "<|turn>user\\nq<turn|>", "completion": "a"}', "chat format's markers"),
        ('{"prompt": "q", "response": ["a", "b"]}', "several texts"),
        ('{"prompt": "q", "response": "a", "output": "b"}', "both `response` and `output`"),
        ('{"text": "a", "id": ' + "9" * 5000 + "}", "needs quotation marks"),
        ('{"messages": ' + "[" * 100_000, "nested too deeply"),
        ('{"text": "' + "a" * 200_000 + '"}', "longer than"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_line_is_refused_with_its_number(tmp_path, monkeypatch, line, cause):
    monkeypatch.setattr(files, "MAX_LINE", 150_000)
    (tmp_path / "a.jsonl").write_text(json.dumps(ROWS[0]) + "\n\n" + line + "\n")
    with pytest.raises(InputError, match=f"a.jsonl, line 3: .*{cause}"):
        read(tmp_path / "a.jsonl")


def test_labels_as_pandas_writes_them(reading):
    rows = [{"item": item, "text": "a"} for item in (3.0, float("nan"), 10**400)]
    assert [c.item for c in reading(*rows)] == ["3", None, "1" + "0" * 400]


def test_a_contrast_needs_its_pole(reading):
    with pytest.raises(InputError, match="`pole`"):
        reading({"pair": 1, "pole": "plus", "text": "a"}, pairs=True)
