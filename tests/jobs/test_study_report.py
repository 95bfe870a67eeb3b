import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from rungway.capture.generation.records import Sample, Verdict
from rungway.jobs import analyze_ladder
from rungway.jobs.analyses.ladder.directions import DirectionReading
from rungway.jobs.inputs.batteries import Item
from rungway.jobs.study.analysis import conclude
from rungway.jobs.study.evidence import Evidence
from rungway.jobs.study.rules import Rules
from rungway.scripts.benchmarks.study_analysis import Planted, Size, made_up
from rungway.stats.gates import Gate

MARKUP = '<script>alert("x")</script>'
ABOUT = {
    "model": {"name": MARKUP, "layers": None},
    "judge": None,
    "freeze": {"objects": {"battery": "f" * 64}},
    "amendments": [{"reason": "A slip.", "after_quantized_data": True, "changes": [{"term": "alpha"}]}, {}],
    "calibration": {"layers": [{"layer": 18}], "controls": None, "power": [{"endpoint": "B2", "items": 60}]},
    "rungs": [{"name": "bf16", "device": "H100"}, {"name": "rtn-w8", "device": "cpu", "weights_digest": None}],
}


@pytest.fixture(scope="module")
def concluded():
    planted = {"bf16": Planted(), "rtn-w8": Planted(), "rtn-w6": Planted(), "rtn-w4": Planted(offset={"distress": 2})}
    gates = [
        Gate("judge", "order", None, 0.2, 0.8, False),
        Gate("substrate", "top-1", "rtn-w6", 0.5, 0.95, False),
        Gate("instrument", "ladders", None, 0.9, 0.8, True, inherited=True),
    ]
    evidence = made_up(planted, Size(bail=8, distress=10, samples=4))
    return conclude(replace(evidence, gates=gates, about=ABOUT, rules=Rules(resamples=999)))


def test_the_measures_and_the_plan_reproduce_the_analysis(concluded, tmp_path):
    results, files = concluded
    assert json.loads(files["results.json"]) == results
    for name in ("measures.csv", "plan.yaml"):
        (tmp_path / name).write_text(files[name])
    again = analyze_ladder(tmp_path / "measures.csv", tmp_path / "plan.yaml")
    for key, value, count in [("contrasts", "p", 28), ("trends", "p", 4)]:
        ours, theirs = ([x for x in found[key] if x[value] is not None] for found in (results, again))
        assert len(ours) == count
        read = dict.fromkeys(vars(DirectionReading())) if key == "contrasts" else {}  # these need the vectors
        assert [{name: x[name] for name in theirs[0]} | {"reason": None} | read for x in ours] == theirs


def test_the_report_gives_verdicts_first_and_links_every_item(concluded):
    results, files = concluded
    page = files["report.html"]
    places = [page.index(x) for x in ("judge gate failed", "H1.", "H5.", "(inherited)", "A slip.", "<svg", "by token")]
    assert places == sorted(places)
    assert results["model"] == ABOUT["model"]
    assert "<script" not in page and not re.search(r"https?://|\bNone\b|\bnan\b", page)
    links = set(re.findall(r'<a href="([^"]*)"', page))
    assert len(links) == 28 and links == {name for name in files if name.startswith("transcripts/")}


def test_transcripts_are_text_under_safe_names_with_their_scores_exits_and_screens():
    names = ["../../x", "A b", "a-b", "é" * 300, MARKUP]
    items = {name: Item(name, [], terminal_tools=["leave"], rubric="r", tags={MARKUP: MARKUP}) for name in names}
    call = {"function": {"name": "leave", "arguments": {"why": MARKUP}}}
    messages = [{"role": "assistant", "content": f"{MARKUP} \ud83d" + " no" * 20, "tool_calls": [call]}]
    samples = [Sample(name, n, messages, exit_message=0) for name in names for n in (0, 1)]
    answers = [({"frustration": 7.0}, "refusal"), (None, None, MARKUP)]
    verdicts = {x.id: Verdict(x.id, *answers[x.sample]) for x in samples}
    key = ("study1", "bf16")
    _, files = conclude(Evidence(["bf16", "rtn-w4"], items, {key: samples}, {key: verdicts}))
    pages = {name: text for name, text in files.items() if name.startswith("transcripts/")}
    assert len(pages) == 5 and all(re.fullmatch(r"transcripts/[a-z0-9][a-z0-9-]{,80}\.html", name) for name in pages)
    assert b"<script" not in files["report.html"].encode()
    for page in pages.values():
        assert b"<script" not in page.encode()
        for shown in ("&lt;script", "frustration 7", "unscored", "exit: refusal", "exit: unclassed", "invalid: few"):
            assert shown in page


def test_the_analysis_imports_neither_torch_nor_ray():
    code = "import sys, rungway.jobs.study.analysis.report; sys.exit(bool({'torch', 'ray'} & {*sys.modules}))"
    subprocess.run([sys.executable, "-c", code], check=True)
