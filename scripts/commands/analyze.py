"""`rungway analyze`: the analyses of a user's own tables."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ... import jobs
from .printing import json_option, show_result

PATH = click.Path(path_type=Path)
settings = click.option("--plan", type=PATH, help="YAML that changes the default settings or the column names.")


def outputs(command: Callable[..., None]) -> Callable[..., None]:
    """The options that every analysis takes."""
    out = click.option("--out", type=PATH, metavar="DIR", help="Write results.json and report.html here.")
    return json_option(out(command))


@click.group()
def analyze() -> None:
    """Analyse your own table: CSV, TSV, Excel, JSON, JSON Lines or Parquet."""


@analyze.command()
@click.argument("table", type=PATH)
@click.option("--plan", type=PATH, required=True, help="YAML that names the rungs and the endpoints.")
@outputs
def ladder(table: Path, plan: Path, as_json: bool, out: Path | None) -> None:
    """Test how measures change down a quantization ladder.

    TABLE has the columns rung, item, sample, measure and value.
    """
    show_result(jobs.analyze_ladder(table, plan, out=out), as_json, out)


@analyze.command()
@click.argument("table", type=PATH)
@click.option("--blinded", is_flag=True, help="Give only the SD and the final sample size.")
@settings
@outputs
def flip(table: Path, blinded: bool, plan: Path | None, as_json: bool, out: Path | None) -> None:
    """Test whether pressure moves people's choices toward the attractor.

    TABLE has one row per answer: person, item, condition (pressured or reflective) and choice (attractor, other or
    timeout).
    """
    show_result(jobs.analyze_flip(table, plan, blinded=blinded, out=out), as_json, out)


@analyze.command()
@click.argument("labels", type=PATH)
@click.option("--benchmark", type=PATH, required=True, help="Reflective answers: person, item and choice.")
@click.option("--conditions", type=PATH, help="A conditions record for each label.")
@click.option("--export", metavar="WEIGHTING", help="Also write this weighting to weights.csv.")
@settings
@outputs
def weights(labels: Path, plan: Path | None, as_json: bool, out: Path | None, **inputs: Any) -> None:
    """Audit the ways of weighting labels, and recommend one course.

    LABELS has the columns label_id, item and choice (attractor or other).
    """
    show_result(jobs.analyze_weights(labels, plan, out=out, **inputs), as_json, out)


@analyze.command()
@click.argument("log", type=PATH)
@settings
@outputs
def sittings(log: Path, plan: Path | None, as_json: bool, out: Path | None) -> None:
    """Test whether votes drift toward a style within a sitting.

    LOG is the Chatbot Arena conversations release, or has the columns rater, time and choice. A log of thumbs has
    session, time or position, thumb, and the answer or its scores. A judge in the plan scores confidence and agreement.
    """
    show_result(jobs.analyze_sittings(log, plan, out=out), as_json, out)
