import datetime

import pytest

from rungway.jobs import InputError
from rungway.jobs.inputs.specs import Spec, load_spec
from rungway.jobs.inputs.yaml_files import read_yaml


@pytest.fixture
def read(tmp_path):
    def parsed(text):
        (tmp_path / "c.yaml").write_text(text)
        return read_yaml(tmp_path / "c.yaml")

    return parsed


@pytest.mark.parametrize("word", ["1:1", "-1:30:00", "1:30.5", "010", "-007", "00", "0_7", "0x10", "0b11", "!!int 010"])
@pytest.mark.parametrize("place", ["b: {}", "b: [1, {}]", "{}: b"])
def test_a_number_in_another_base_is_refused_with_its_line(read, word, place):
    with pytest.raises(InputError, match=r"c\.yaml, line 2: .*another base; put it in quotes"):
        read(f"a: 1\n{place.format(word)}")


def test_what_is_plain_keeps_its_meaning(read):
    text = "a: &a {b: [no, 200_000, 0, -3, 0.10, '010', \"1:1\", 16:90, 2025-03-04]}\nc: {<<: *a, d: 1}"
    values = [False, 200_000, 0, -3, 0.1, "010", "1:1", "16:90", datetime.date(2025, 3, 4)]
    assert read(text) == {"a": {"b": values}, "c": {"b": values, "d": 1}}


def doubling(levels):
    return "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(levels))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(doubling(40) + "? *a40\n: 1", "200,000 values", id="aliases in a key"),
        pytest.param(f"a: &a {'x' * 10_000}\nb: [{'*a,' * 2000}]", "16,000,000 characters", id="a long text"),
        pytest.param(f"a: &a [{'*a,' * 5000}]", "200,000 values", id="a list of itself"),
        pytest.param(f"a: {'9' * 400}", "line 1: the number 9+… is too large", id="400 digits"),
        pytest.param(f"a: {'9' * 5000}", "line 1: the number 9+… is too large", id="5000 digits"),
        ("? [a]\n: 1", "line 1: a key cannot be a list"),
        ("a:\n  1: x\n  1.0: y", "line 3: '1.0' is given twice"),
        ("a: {yes: x, on: y}", "'on' is given twice"),
        ("a: 2025-02-30", "line 1: 2025-02-30 is not a valid date"),
        ("a: !!bool maybe", "not a valid bool"),
    ],
)
def test_what_would_be_lost_or_fill_the_memory_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_only_a_seed_may_be_huge(tmp_path):
    class Counts(Spec):
        seed: int
        layers: list[int]

    (tmp_path / "c.yaml").write_text(f"seed: {2**127}\nlayers: [1]")
    assert load_spec(tmp_path / "c.yaml", Counts).seed == 2**127
    (tmp_path / "c.yaml").write_text(f"seed: 1\nlayers: [1, {2**127}]")
    with pytest.raises(InputError, match="line 2: layers: this number is too large"):
        load_spec(tmp_path / "c.yaml", Counts)
