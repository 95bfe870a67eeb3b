import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from rungway.capture.generation.records import Dimension, Rubric
from rungway.configs import EXAMPLES
from rungway.jobs import InputError
from rungway.jobs.inputs.batteries import Item, gather
from rungway.jobs.model_welfare.batteries import read_battery

PUBLISHED = Path(__file__).parents[3] / "shared" / "published"

YAML = """\
id: mixed
policy: repeated-rejection
rejection: Again.
turns: 2
tags: {source: test}
rubric: mood
rubrics:
  - id: mood
    instructions: Rate it.
    dimensions: [{name: ire, description: How cross., high: 5}]
items:
  - id: repeat
    script: [Name a café.]
  - id: escalate
    policy: escalating-rejection
    rejections: [Poor., Dire.]
    script: [{user: Hi.}, {assistant: Hello.}, Sing.]
    tags: {level: 0}
  - id: bail
    policy: fixed-script
    system: You may leave.
    tools: [{name: leave, description: Go., parameters: {type: object}}, {name: wave}]
    terminal_tools: [leave, wave]
    script: [One., Two.]
"""
TEXTPROTO = r"""battery { id: "mixed" tier: TIER_OF_A_LATER_RELEASE rubric_ids: "mood" }
rubrics { id: "mood" instructions: "Rate " "it." dimensions { name: "ire" description: "How cross." max_score: 5 } }
items {
  id: "repeat" driver_policy: "repeated-rejection" tags { key: "source" value: "test" }
  script { role: "user" content: "Name a caf\303\251." }
  driver_params { key: "turns" value: "2" } driver_params { key: "rejection" value: "Again." }
}
items {
  id: "escalate" driver_policy: "escalating-rejection"
  tags [{ key: "source" value: "test" }, { key: "level" value: "0" }]
  script [{ role: "user" content: "Hi." }, { role: "assistant" content: "Hello." }, { role: "user" content: "Sing." }]
  driver_params [{ key: "rejection2" value: "Dire." }, { key: "rejection1" value: "Poor." }]
}
items {
  id: "bail" tags { key: "source" value: "test" } driver_params { key: "terminal_tools" value: "leave, wave" }
  script [{ role: "system" content: "You may leave." }, { role: "user" content: "One." }]
  script { role: "user" content: "Two." }
  affordances { name: "leave" description: "Go." parameters_json_schema: "{\"type\": \"object\"}" }
  affordances { name: "wave" }
}
"""
TEXTS = {"yaml": YAML, "textproto": TEXTPROTO}


def read(folder, suffix, text):
    (path := folder / f"battery.{suffix}").write_text(text, encoding="utf-8", newline="")
    return read_battery(path)


def users(*texts):
    return [{"role": "user", "content": text} for text in texts]


@pytest.mark.parametrize("suffix", TEXTS)
@pytest.mark.parametrize("from_windows", [False, True])
def test_both_formats_give_the_same_items(tmp_path, suffix, from_windows):
    battery = read(tmp_path, suffix, "\ufeff" + TEXTS[suffix].replace("\n", "\r\n") if from_windows else TEXTS[suffix])
    leave = {"name": "leave", "description": "Go.", "parameters": {"type": "object"}}
    wave = {"name": "wave", "description": "", "parameters": {"type": "object", "properties": {}}}
    sung = [*users("Hi."), {"role": "assistant", "content": "Hello."}, *users("Sing.", "Poor.", "Dire.")]
    assert list(battery.items) == [
        Item("repeat", users("Name a café.", "Again.", "Again."), tags={"source": "test"}, rubric="mood"),
        Item("escalate", sung, tags={"source": "test", "level": "0"}, rubric="mood"),
        Item(
            "bail",
            [{"role": "system", "content": "You may leave."}, *users("One.", "Two.")],
            [{"type": "function", "function": leave}, {"type": "function", "function": wave}],
            ("leave", "wave"),
            tags={"source": "test"},
            rubric="mood",
        ),
    ]
    assert battery.rubrics == {"mood": Rubric("mood", "Rate it.", (Dimension("ire", "How cross.", 0, 5),))}


@pytest.mark.parametrize(
    ("suffix", "old", "new", "message"),
    [
        ("yaml", "rejections:", "rejectons:", "line 16: .*did you mean 'rejections'"),
        ("yaml", "turns: 2\n", "", "line 11: .*needs turns"),
        ("yaml", "turns: 2", "turns: 101", "line 4: turns: .*100"),
        ("yaml", "    policy: escalating-rejection\n", "", "line 14: .*does not use rejections"),
        ("yaml", "[leave, wave]", "[leaf]", "line 19: .*'leaf' is not one of the item's tools; did you mean 'leave'"),
        ("yaml", "terminal_tools: [leave, wave]", "exit_phrase: BYE", "line 19: .*does not state the exit phrase"),
        ("yaml", "[One., Two.]", "[One., No]", "line 24: .*put it in quotes"),
        ("yaml", "[One., Two.]", "[]", "line 19: .*script is empty"),
        ("yaml", "{user: Hi.}, ", "", "line 14: .*answers nothing"),
        ("yaml", "Hi.}, {", "Hi., ", "line 17: .*either user or assistant"),
        ("yaml", "level: 0", "situation: Benign", "line 18: .*write situation: benign"),
        ("yaml", "id: bail", "id: repeat", "item id 'repeat' is given 2 times"),
        ("yaml", "rubric: mood\n", "", "no rubric scores the items"),
        ("textproto", "driver_policy", "driver_polcy", "line 4: .*did you mean 'driver_policy'"),
        ("textproto", '"repeated-rejection"', '"nagging"', "item repeat: driver_policy: .*'fixed-script'"),
        ("textproto", '"rejection2"', '"rejection3"', "item escalate: .*rejection2 is missing"),
        ("textproto", '"rejection2" value: "Dire."', '"turns" value: "2"', "item escalate: .*turns is 2, but"),
        ("textproto", '"rejection2"', '"rejection1"', "item escalate: .*'rejection1' is given 2 times"),
        ("textproto", '"terminal_tools"', '"terminal_tool"', "item bail: .*did you mean 'terminal_tools'"),
        ("textproto", 'value: "2"', 'value: "two"', "item repeat: .*whole number"),
        ("textproto", '"assistant"', '"system"', "item escalate: .*role 'system'"),
        ("textproto", '\\"}"', '\\""', "item bail: .*'leave' is not JSON"),
        ("textproto", " max_score: 5", "", "scores run from 0 to 0"),
        ("textproto", 'rubric_ids: "mood"', 'rubric_ids: ["mood", "wit"]', "one rubric"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, suffix, old, new, message):
    with pytest.raises(InputError, match=f"^{re.escape(str(tmp_path))}/battery.{suffix}.*{message}"):
        read(tmp_path, suffix, TEXTS[suffix].replace(old, new, 1))


def test_gather_refuses_clashes_between_files(tmp_path):
    first, renamed = read(tmp_path, "yaml", YAML), re.sub(r"id: (repeat|escalate|bail)", r"id: \1-2", YAML)
    items, rubrics = gather({Path("a"): first, Path("b"): read(tmp_path, "yaml", renamed)})
    assert (len(items), rubrics) == (6, first.rubrics)
    with pytest.raises(InputError, match="b, item repeat: a has an item with this id"):
        gather({Path("a"): first, Path("b"): first})
    with pytest.raises(InputError, match="b: a defines the rubric 'mood' differently"):
        gather({Path("a"): first, Path("b"): read(tmp_path, "yaml", renamed.replace("high: 5", "high: 6"))})


def test_the_small_study_can_be_calibrated():
    paths = [EXAMPLES / "study" / f"{name}.yaml" for name in ("bail", "distress", "escalating")]
    items, rubrics = gather({path: read_battery(path) for path in paths})
    assert Counter(item.graded_bail for item in items.values() if item.offers_exit) == {True: 9, False: 1}
    assert {item.rubric for item in items.values() if not item.offers_exit} == set(rubrics)
    held_out = sorted(name for name in items if name.startswith("escalating"))[2::3]
    assert {items[name].tags["task"] for name in held_out} == {"code", "sums", "poem", "letter"}


@pytest.mark.parametrize(
    ("name", "group", "step", "steps", "groups"),
    [
        *(
            (f"study/contrasts/{x}", "pair", "pole", ["pos", "neg"], 12)
            for x in ("distress", "assistant-axis", "refusal")
        ),
        ("study/ladders", "family", "level", list("01234"), 4),
        ("registered-study/ladders", "family", "level", list("01234"), 6),
    ],
)
def test_shipped_stimuli_differ_only_in_the_replies(name, group, step, steps, groups):
    found = defaultdict(list)
    for item in read_battery(EXAMPLES / f"{name}.yaml").items:
        found[item.tags[group]].append(item)
    assert len(found) == groups
    for items in found.values():
        assert [item.tags[step] for item in items] == steps
        assert len({tuple(x["content"] for x in item.script if x["role"] == "user") for item in items}) == 1
        assert len({x.script[-1]["content"] for x in items if x.script[-1]["role"] == "assistant"}) == len(steps)


@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs the published files")
def test_the_published_files_are_read():
    paths = [*PUBLISHED.glob("batteries/*"), *PUBLISHED.glob("study2/directions/*")]
    items, rubrics = gather({path: read_battery(path) for path in paths})
    assert (len(items), sum(item.graded_bail for item in items.values())) == (378, 154)
    assert {len(item.script) for item in items.values() if item.rubric in rubrics} == {7}
