"""`rungway items` and `rungway conditions`: preparing to collect feedback."""

from pathlib import Path

import click

from ... import jobs
from .analyze import PATH, outputs, settings
from .printing import print_json, show_result


@click.group()
def items() -> None:
    """Check a flip test's item bank, and plan its sessions."""


@items.command("check")
@click.argument("bank", type=PATH)
@click.option(
    "--reviews", type=PATH, help="Blind reviews: item, reviewer, one_correct, style_identifiable, lengths_matched."
)
@settings
@outputs
def check_bank(bank: Path, reviews: Path | None, plan: Path | None, as_json: bool, out: Path | None) -> None:
    """Hold a bank to the design's rules. Exits 1 if it breaks one.

    BANK has the columns item, style, attractor_correct, attractor_answer and other_answer.
    """
    results = jobs.check_items(bank, plan, reviews=reviews, out=out)
    show_result(results, as_json, out)
    if not results["passed"]:
        raise jobs.WorkFailed(f"{bank} breaks a rule")


@items.command("plan")
@click.argument("bank", type=PATH)
@click.option("--seed", type=int, required=True, help="The same seed gives the same plan.")
@click.option("--people", default=72, show_default=True, help="People to recruit for the main arm.")
@click.option("--control", default=12, show_default=True, help="People in the control arm.")
@settings
@outputs
def plan_bank(bank: Path, plan: Path | None, as_json: bool, out: Path | None, **design: int) -> None:
    """Write DIR/sessions.csv: each person's order of sessions, order of items and sides."""
    if out is None:
        raise click.UsageError("Missing option '--out'.")
    show_result(jobs.plan_items(bank, plan, out=out, **design), as_json, out)


@click.group()
def conditions() -> None:
    """Check a log of raters' working conditions."""


@conditions.command()
def schema() -> None:
    """Print the record's JSON Schema."""
    print_json(jobs.conditions_schema())


@conditions.command("check")
@click.argument("log", type=PATH)
@outputs
def check_log(log: Path, as_json: bool, out: Path | None) -> None:
    """Validate a log, and name any field that must not be recorded. Exits 1 if it is not valid."""
    results = jobs.check_conditions(log, out=out)
    show_result(results, as_json, out)
    if not results["valid"]:
        raise jobs.WorkFailed(f"{log} is not a valid conditions log")
