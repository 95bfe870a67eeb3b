import csv
import datetime
import io
import json
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rungway.jobs import InputError
from rungway.jobs.inputs import json_array
from rungway.jobs.inputs.tables import formats, reader
from rungway.jobs.inputs.tables.reader import read_table
from rungway.jobs.inputs.tables.times import seconds
from rungway.jobs.reports.result import to_csv
from rungway.scripts.benchmarks.tables import save

IDS = ["007", "7", "NA", "null", "1e3", "a,b", "é"]
VALUES = [0.1, -2.5, 3.0, 1e-9, 1234.5, 0.0, 7.0]


def written(folder, text, name="t.csv"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def read(path):
    table = read_table(path, ["item_id", "value"])
    table.require_unique({"item_id": table.ids("item_id")[0]})
    return table.text("item_id").tolist(), table.numbers("value").tolist()


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
def test_every_format_gives_the_same_cells(tmp_path, suffix):
    assert read(save(pd.DataFrame({"item_id": IDS, "value": VALUES}), tmp_path / f"t.{suffix}")) == (IDS, VALUES)


def test_a_workbook_with_a_cover_sheet_a_title_and_a_margin(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this study"])
    sheet = book.create_sheet("Data")
    sheet["B3"] = "Results"
    for row in [[], ["Item ID", "Value"], *zip([*IDS, 8], [*VALUES, 1], strict=True)]:
        sheet.append([None, *row])
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx") == ([*IDS, "8"], [*VALUES, 1])
    sheet["C7"] = "many"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="row 7: value 'many'"):
        read(tmp_path / "t.xlsx")
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="sheets Data, Data Copy"):
        read(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffitem_id,value\r\na,1.5\r\nb,-2\r\n",
        "item_id,value\ra,1.5\rb,-2",
        "sep=;\nItem ID;VALUE\na;1,5\nb;−2\n;\n",
        "My study, March\n\nvalue|item-id|note\n1.5|a\n\n-2|b|x|\n",
        ',item_id, value\n0, "a", +1.5 \n1,b\u00a0,-2e0\n   \n',
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert read(written(tmp_path, text)) == (["a", "b"], [1.5, -2])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "Title\n\nitem_id,value\na,1\n\na,2\n", r"row 6: repeats row 4 \(item_id 'a'\)"),
        ("t.csv", "item_id,valeu\na,1\n", "no column 'value'; did you mean 'valeu'"),
        ("t.csv", "item_id,value,Value\na,1,2\n", "'value' and 'Value' both give"),
        ("t.csv", "item_id,value\na,1,5\n", "row 2: 3 cells under 2 headings"),
        ("t.csv", "item_id;value\na;1,234\nb;2\n", "row 2: .*decimals or thousands"),
        ("t.csv", "item_id;value\na;1.5\nb;2,5\n", "row 3: value '2,5'"),
        ("t.csv", 'item_id,value,note\na,1,"open\nb,2,x\n', "quotation marks"),
        ("t.csv", "item_id,value\na,1\nb,inf\nc,nan\n", r"row 3: value 'inf' is not a finite .*1 more row"),
        ("t.csv", "item_id,value\na,1e999\n", "row 2: value '1e999' must be"),
        ("t.csv", "item_id,value\n,1\n", "row 2: item_id is empty"),
        ("t.csv", "a,1,x\nitem_id,value,note\nb,2,y\n", "row 1: a full row stands above"),
        ("t.csv", "item_id,value\né,1\n".encode("cp1252"), "not UTF-8"),
        ("t.csv", "item_id,value\n", "no rows"),
        ("t.csv", "", "is empty"),
        ("t.jsonl", '{"item_id": 1, "value": 1}\n\n{"item_id": 2}\n', "line 3: an empty value"),
        ("t.jsonl", '{"item_id": 1, "value": 1}\n[2]', "line 2: not a JSON object"),
        pytest.param("t.jsonl", "[" * 100_000, "nested too deep", id="deep"),
        ("t.json", '[{"item_id": 1, "value": 1}, {"item_id": 2}]', "record 2: an empty value"),
        ("t.json", '[{"item_id": 1, "value": 1}, 5]', "record 2: not a JSON object"),
        ("t.json", '[{"item_id": 1, "value": 1}, {"item_id', "record 2: not valid JSON"),
        ("t.json", '[{"item_id": 1, "value": 1}', "not valid JSON"),
        ("t.json", '[{"item_id": 1, "value": 1}][{"item_id": 2, "value": 1}]', "more after the array's end"),
        ("t.json", " [ ] ", "is empty"),
        pytest.param("t.csv", f"item_id,value{',' * 20_000}\na,1", "row 1: more than 16,384 cells", id="wide"),
        ("t.parquet", "item_id,value\n", "not a readable Parquet"),
        ("t.xlsx", "item_id,value\n", "not a readable workbook"),
        ("t.sav", "", "must end in"),
    ],
)
def test_a_fault_is_refused_with_its_place(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message) as refused:
        read(written(tmp_path, text, name))
    assert name in str(refused.value)


@pytest.mark.parametrize(("module", "limit"), [(reader, "MAX_ROWS"), (reader, "MAX_COLUMNS"), (formats, "MAX_LINE")])
def test_input_past_a_limit_is_refused(tmp_path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match=r"(more|longer) than 2 "):
        read(written(tmp_path, "item_id,value,note\na,1\nb,2\nc,3\n"))


def test_a_key_that_few_lines_have_stays_on_its_own_lines(tmp_path):
    lines = [f'{{"id": {i}, "note": "n{i}"}}' if i in (300, 9000) else f'{{"id": {i}}}' for i in range(17_000)]
    notes = read_table(written(tmp_path, "\n".join(lines), "t.jsonl"), ["id"], ["note"]).text("note")
    assert notes[notes != ""].to_dict() == {301: "n300", 9001: "n9000"}


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.dictionaries(
        st.text("=+-@\"'a0,;\n\r\t é", min_size=1).map(str.strip).filter(bool), st.floats(-1e99, 1e99), min_size=1
    )
)
def test_what_is_written_is_read_back_exactly(tmp_path_factory, rows):
    text = to_csv(pd.DataFrame({"item_id": list(rows), "value": list(rows.values())}))
    assert read(written(tmp_path_factory.mktemp("t"), text)) == (list(rows), list(rows.values()))


def test_likely_typing_slips_are_pointed_out(tmp_path):
    table = read_table(
        written(tmp_path, "person,shift,rushd\nP1,Night,1\nP2,night.,1\np1,day,1\n"), ["person"], ["shift", "rushed"]
    )
    assert len(table.ids("person")[1]) == 3
    assert table.groups("shift")[1] == ["day", "night"]
    twins, unused = table.notes(["shift", "rushed"])
    assert "row 2 and row 4" in twins
    assert "rushd (did you mean 'rushed'?)" in unused


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d %b %Y %H:%M",
        1,
        1000,
    ],
)
def test_spellings_of_time(tmp_path, form):
    moments = [datetime.datetime(2024, 3, day, hour, 5, tzinfo=datetime.UTC) for day, hour in [(4, 9), (25, 23)]]
    cells = [m.strftime(form) if isinstance(form, str) else str(int(m.timestamp() * form)) for m in moments]
    table = read_table(written(tmp_path, "\n".join(["time", *cells])), ["time"])
    assert seconds(table, "time") == pytest.approx([moment.timestamp() for moment in moments], abs=1e-3)


@pytest.mark.parametrize(
    ("cells", "message", "settings", "apart"),
    [
        ("01/02/2024 10:00\n02/02/2024 10:00", "day or the month first", {"spelling": "%d/%m/%Y %H:%M"}, 86_400),
        ("45000.5\n45000.75", "unit of time '45000.5' is unclear", {"unit": "d"}, 21_600),
    ],
)
def test_an_ambiguous_time_needs_a_setting(tmp_path, cells, message, settings, apart):
    table = read_table(written(tmp_path, f"time\n{cells}"), ["time"])
    with pytest.raises(InputError, match=message):
        seconds(table, "time")
    assert np.diff(seconds(table, "time", **settings)) == apart


def test_time_zones_are_applied_and_never_mixed_with_none(tmp_path):
    text = "time\n2024-03-31T01:59:00+01:00\n2024-03-31T03:01:00+02:00\n"
    assert np.diff(seconds(read_table(written(tmp_path, text), ["time"]), "time")) == 120
    with pytest.raises(InputError, match=r"row 4: .*time zone"):
        seconds(read_table(written(tmp_path, text + "2024-03-31T03:02:00"), ["time"]), "time")


@pytest.mark.parametrize("text", ["a\r=1+1", "a;=1+1", "a\t=1+1", "\r=1+1", "\t@x", " -1+1", "\n+x", "'=1+1", "\tx"])
def test_no_text_splits_its_row_or_starts_a_formula(text):
    saved = to_csv(pd.DataFrame({"item": [text, "b"], "value": [-1.5, 2]}))
    _, (cell, value), _ = csv.reader(io.StringIO(saved, newline=""))
    assert (cell, value) == (text if text[0] == "a" else f"'{text}", "-1.5")
    assert re.sub(r'"[^"]*"', "", saved).count(";") == re.sub(r'"[^"]*"', "", saved).count("\t") == 0


@pytest.mark.parametrize("chunk", [1, 7, 1 << 20])
@pytest.mark.parametrize("indent", [None, 2])
def test_one_json_array_is_read_wherever_its_chunks_end(tmp_path, monkeypatch, chunk, indent):
    monkeypatch.setattr(json_array, "CHUNK", chunk)
    records = [{"item_id": name, "value": value, "note": '}],["'} for name, value in zip(IDS, VALUES, strict=True)]
    assert read(written(tmp_path, f"\ufeff\n{json.dumps(records, indent=indent)}\n", "t.json")) == (IDS, VALUES)


@pytest.mark.parametrize("cell", ["BZ1048576", "XFD1048576"])
def test_a_stray_cell_cannot_fill_the_memory(tmp_path, cell):
    book = openpyxl.Workbook()
    book.active.append(["item_id", "value"])
    book.active[cell] = "x"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r"t\.xlsx: .*stray cell"):
        read(tmp_path / "t.xlsx")


def test_a_huge_integer_is_an_id_but_no_value(tmp_path):
    huge = "9" * 400
    assert read(written(tmp_path, f'{{"item_id": {huge}, "value": 1}}', "t.jsonl")) == ([huge], [1])
    for digits, message in [(huge, "line 1: value '9+' must be"), (huge * 20, "line 1: .*thousands of digits")]:
        with pytest.raises(InputError, match=message):
            read(written(tmp_path, f'{{"item_id": 1, "value": {digits}}}', "t.jsonl"))
