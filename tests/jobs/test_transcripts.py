import json

import pandas as pd
import pytest
from tiny import chat, write_lines

from rungway.jobs import InputError
from rungway.jobs.capture import transcripts
from rungway.jobs.capture.transcripts import read_conversations

ROWS = [{"id": 7, "item": "x", "messages": chat("héllo\u2028🙂", "hi")}, {"id": "b", "messages": chat("q", "")}]


def read(path, **options):
    return [(c.id, c.item, c.messages) for c in read_conversations(path, **options)]


def sharegpt(row):
    turns = [{"from": ("human", "gpt")[i % 2], "value": m["content"]} for i, m in enumerate(row["messages"])]
    return {"id": row["id"], "item": row.get("item"), "conversations": turns}


def shouting(row):
    messages = [{"Role": m["role"].title(), "Content": m["content"]} for m in row["messages"]]
    return {"ID": row["id"], "Item": row.get("item"), "Messages": messages}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS),
        "\n" + json.dumps(ROWS, indent=2),
        "\n".join(json.dumps(sharegpt(row)) for row in ROWS),
        "\n".join(json.dumps(shouting(row)) for row in ROWS),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "a.json").write_bytes(text.encode())
    assert read(tmp_path / "a.json") == [("7", "x", ROWS[0]["messages"]), ("b", None, ROWS[1]["messages"])]


def test_parquet_gains_no_null_fields(tmp_path):
    rows = [{"id": "a", "messages": [*chat("q"), {"role": "assistant", "content": "r", "name": "bot"}]}]
    pd.DataFrame(rows).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == [("a", None, rows[0]["messages"])]


def test_parts_null_content_and_arguments_as_text(tmp_path):
    parts = [{"type": "text", "text": "one "}, {"type": "text", "text": "two"}]
    call = {"id": "1", "function": {"name": "f", "arguments": '{"n": 1}'}}
    messages = [{"role": "user", "content": parts}, {"role": "assistant", "content": None, "tool_calls": [call]}]
    ((name, _, (user, assistant)),) = read(write_lines(tmp_path / "a.jsonl", [{"messages": messages}]))
    assert (name, user["content"], assistant["content"]) == ("#1", "one two", "")
    assert assistant["tool_calls"] == [{"id": "1", "function": {"name": "f", "arguments": {"n": 1}}}]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"messages": [', "not valid JSON"),
        ('"hello"', "must be a JSON object"),
        ('{"prompt": "q"}', "needs `messages` or `text`"),
        ('{"messages": "q"}', "must be a list"),
        ('{"text": " "}', "not empty"),
        ('{"messages": [{"role": "asistant", "content": "a"}]}', "did you mean 'assistant'"),
        ('{"messages": [{"role": "assistant", "text": "a"}]}', "has no `content`"),
        ('{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}', "only text"),
        ('{"messages": [{"role": "user", "content": "\\ud83d"}]}', "half of an emoji"),
        ('{"messages": [], "tools": [{}]}', "needs a name"),
        ('{"messages": ' + "[" * 100_000, "nested too deeply"),
        ('{"text": "' + "a" * 200_000 + '"}', "longer than"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_line_is_refused_with_its_number(tmp_path, monkeypatch, line, cause):
    monkeypatch.setattr(transcripts, "MAX_LINE", 150_000)
    (tmp_path / "a.jsonl").write_text(json.dumps(ROWS[0]) + "\n\n" + line + "\n")
    with pytest.raises(InputError, match=f"a.jsonl, line 3: .*{cause}"):
        read(tmp_path / "a.jsonl")


def test_labels_as_pandas_writes_them(tmp_path):
    rows = [{"item": 3.0, "text": "a"}, {"item": float("nan"), "text": "b"}]
    assert [item for _, item, _ in read(write_lines(tmp_path / "a.jsonl", rows))] == ["3", None]


def test_a_contrast_needs_its_pole(tmp_path):
    with pytest.raises(InputError, match="`pole`"):
        read(write_lines(tmp_path / "a.jsonl", [{"pair": 1, "pole": "plus", "text": "a"}]), pairs=True)
