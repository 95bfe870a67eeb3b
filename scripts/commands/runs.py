"""Commands that start, resume and inspect runs."""

import json
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from ... import jobs

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def _show(document: dict[str, Any], as_json: bool, lines: list[str]) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False) if as_json else "\n".join(lines))


def _show_results(out: str, results: dict[str, Any], as_json: bool = False) -> None:
    _show(results, as_json, [*jobs.summary(out, results), f"Report: {Path(out) / 'report.html'}"])


@click.command()
@click.option("--out", default="rungway-demo", show_default=True, metavar="DIR", help="The run folder.")
def demo(out: str) -> None:
    """Run a small real capture sweep, with no GPU and no config."""
    _show_results(out, jobs.demo(out))


@click.command()
@click.argument("kind")
@click.argument("folder", metavar="DIR")
def init(kind: str, folder: str) -> None:
    """Copy a commented example (capture, simulation, ...) with its data."""
    files = jobs.init(kind, folder)
    click.echo("\n".join(f"Wrote {file}" for file in files))
    if (readme := Path(folder, "README.md")) in files:
        click.echo("\n" + readme.read_text(encoding="utf-8"), nl=False)
    elif (config := Path(folder, "config.yaml")) in files:
        click.echo(f"Next: rungway run {config} --out {Path(folder, 'run')}")


@click.command()
@click.argument("config")
@json_option
def plan(config: str, as_json: bool) -> None:
    """Check a config and its inputs, and show the size of the job."""
    planned = jobs.plan(config)
    _show(planned, as_json, planned["summary"])


@click.command()
@click.argument("config")
@click.option("--out", required=True, metavar="DIR", help="The run folder. Give the same one again to resume.")
@click.option("--workers", type=int, metavar="N", help="At most this many actors.  [default: as many as fit]")
@click.option("--address", metavar="ADDR", help="Join this Ray cluster.  [default: start a private one]")
@json_option
def run(config: str, out: str, workers: int | None, address: str | None, as_json: bool) -> None:
    """Run or resume a job, then analyse it and write its report."""
    _show_results(out, jobs.run(config, out, workers=workers, address=address), as_json)


@click.command()
@click.argument("out", metavar="DIR")
@json_option
def status(out: str, as_json: bool) -> None:
    """Show each unit's progress, the rate, the time left and any errors."""
    found = jobs.status(out)
    width = max((len(unit["name"]) for unit in found["units"]), default=0)
    lines = [
        f"{unit['name']:<{width}}  {unit['done']:>6}/{unit['total']:<6} {unit['state']}  {unit['error'] or ''}".rstrip()
        for unit in found["units"]
    ]
    lines.append(f"State: {found['state']}")
    if found["shards_per_second"]:
        left = timedelta(seconds=round(found["seconds_left"]))
        lines.append(f"{60 * found['shards_per_second']:,.1f} shards a minute; about {left} left")
    if found["error"] and not any(unit["error"] for unit in found["units"]):
        lines.append(found["error"])
    _show(found, as_json, lines)


@click.command()
@click.argument("out", metavar="DIR")
@json_option
def verify(out: str, as_json: bool) -> None:
    """Recheck every checksum, and name what is damaged."""
    damage = jobs.verify(out)
    left = sum(unit["total"] - unit["done"] for unit in jobs.status(out)["units"])
    clean = "Every checksum matches." + (f" Shards not yet run: {left:,}." if left else "")
    _show({"damage": damage, "unfinished_shards": left}, as_json, damage or [clean])
    if damage:
        raise jobs.WorkFailed(f"{out} is damaged; the same `rungway run` redoes just the damaged shards")


@click.command()
@click.argument("out", metavar="DIR")
@json_option
def report(out: str, as_json: bool) -> None:
    """Rebuild results.json and report.html from what is stored."""
    _show_results(out, jobs.report(out), as_json)
