import subprocess
import sys

import pytest

from rungway.scripts.benchmarks.nulls.parts import PARTS, scenarios
from rungway.scripts.benchmarks.nulls.rates import Rate, measure
from rungway.scripts.benchmarks.nulls.table import rows

STUDIES = 12


@pytest.mark.parametrize(("kind", "most"), [("plain", 69), ("untidy", 103)])
def test_a_rate_fails_when_its_99_percent_interval_passes_the_limit(kind, most):
    rates = [Rate("A verdict", "a null", kind, 1000, made, 190) for made in (most, most + 1)]
    assert [rate.fails for rate in rates] == [False, True]
    (row,) = rows("part", rates)
    assert f"a null: {most / 1000:.1%} (19.0%)" in row
    assert "missed" in row


@pytest.mark.parametrize("part", PARTS)
def test_a_slice_of_the_suite_meets_its_limits_and_every_verdict_has_power(part):
    rates = [rate for scenario in scenarios(part) for rate in measure(scenario, STUDIES)]
    assert [rate for rate in rates if rate.fails] == []
    nulls = [rate for rate in rates if rate.kind != "planted"]
    assert sum(rate.made for rate in nulls) < 0.08 * STUDIES * len(nulls)
    assert {rate.verdict for rate in nulls} == {rate.verdict for rate in rates if rate.kind == "planted" and rate.made}


def test_the_command_prints_a_parts_table():
    command = [sys.executable, "-m", "rungway.scripts.benchmarks.nulls", "sittings", "--studies=1", "--processes=1"]
    assert "| sittings |" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
