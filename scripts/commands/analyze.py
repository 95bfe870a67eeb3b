"""`rungway analyze`: the analyses of a user's own tables."""

import shutil
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ... import jobs
from ...jobs.results import to_json

PATH = click.Path(path_type=Path)


def outputs(command: Callable[..., None]) -> Callable[..., None]:
    """The options that every analysis takes."""
    as_json = click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
    out = click.option("--out", type=PATH, metavar="DIR", help="Write results.json and report.html here.")
    return as_json(out(command))


def show(results: dict[str, Any], as_json: bool, out: Path | None = None) -> None:
    if as_json:
        click.echo(to_json(results), nl=False)
        return
    width = min(shutil.get_terminal_size().columns, 110)
    for mark, key in [("- ", "findings"), ("Note: ", "notes")]:
        for sentence in results[key]:
            text = "".join(letter if letter.isprintable() else " " for letter in sentence)
            click.echo(textwrap.fill(text, width, initial_indent=mark, subsequent_indent="  ", break_on_hyphens=False))
    if out:
        click.echo(f"Report: {out / 'report.html'}")


@click.group()
def analyze() -> None:
    """Analyse your own table: CSV, TSV, Excel, JSON Lines or Parquet."""


@analyze.command()
@click.argument("table", type=PATH)
@click.option("--plan", type=PATH, required=True, help="YAML that names the rungs and the endpoints.")
@outputs
def ladder(table: Path, plan: Path, as_json: bool, out: Path | None) -> None:
    """Test how measures change down a quantization ladder.

    TABLE has the columns rung, item, sample, measure and value.
    """
    show(jobs.analyze_ladder(table, plan, out=out), as_json, out)
