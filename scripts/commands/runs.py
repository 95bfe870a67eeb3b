"""Commands that start, resume and inspect runs."""

import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from ... import jobs
from ...configs import example_names
from .printing import json_option, print_text, show, show_run

WATCH_SECONDS = 5


def run_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        ("--workers", int, "N", None, "At most this many workers.  [default: as many as fit]"),
        ("--gpus", float, "N", None, "GPUs for each worker: 0, a fraction or several.  [default: as needed]"),
        ("--gpu-type", str, "TYPE", None, "Ray's accelerator type, such as H100.  [default: the commonest]"),
        ("--wait", float, "SECONDS", None, "Wait this long for a node, even for a kind that the cluster lacks now."),
        ("--stall", float, "SECONDS", 600, "Replace a worker that makes no progress for this long.  [default: 600]"),
        ("--until", str, "STAGE", None, "Stop a study after freeze, export, gates, generation, judging or capture."),
    ]
    for flag, kind, metavar, default, text in reversed(options):
        command = click.option(flag, type=kind, metavar=metavar, default=default, help=text)(command)
    return command


@click.command()
@click.option("--out", default="rungway-demo", show_default=True, metavar="DIR", help="The run folder.")
def demo(out: str) -> None:
    """Run a small real capture sweep, with no GPU and no config."""
    show_run(out, jobs.demo(out))
    print_text("The first tutorial, docs/tutorials/capture.md, explains these lines.", err=True)


@click.command(epilog=f"KIND is one of {', '.join(example_names())}.")
@click.argument("kind")
@click.argument("folder", metavar="DIR")
def init(kind: str, folder: str) -> None:
    """Copy a commented example with its data into DIR."""
    files = jobs.init(kind, folder)
    print_text("\n".join(f"Wrote {file}" for file in files))
    if (readme := Path(folder, "README.md")) in files:
        print_text("\n" + readme.read_text(encoding="utf-8"), end="")
    elif (config := Path(folder, "config.yaml")) in files:
        print_text(f"Next: rungway run {config} --out {Path(folder, 'run')}")


@click.command()
@click.argument("config")
@json_option
def plan(config: str, as_json: bool) -> None:
    """Check a config and its inputs, and show the size of the job."""
    planned = jobs.plan(config)
    show(planned, as_json, planned["summary"])


@click.command()
@click.argument("config")
@click.option("--out", required=True, metavar="DIR", help="A folder or s3://BUCKET/PREFIX. Give it again to resume.")
@click.option("--address", metavar="ADDR", help="Join this Ray cluster.  [default: start a private one]")
@click.option(
    "--in-process/--no-in-process", default=None, help="Run without Ray.  [default: for a job shorter than Ray's start]"
)
@run_options
@json_option
def run(config: str, out: str, as_json: bool, **options: Any) -> None:
    """Run or resume a job, then analyse it and write its report."""
    show_run(out, jobs.run(config, out, **options), as_json)


@click.command()
@click.argument("out", metavar="DIR")
@click.option("--watch", is_flag=True, help="Show it again until the run ends. Exits 1 unless the run is complete.")
@click.option("--address", metavar="URL", help="Ask this cluster's Jobs API, for a folder that only the cluster sees.")
@json_option
def status(out: str, watch: bool, address: str | None, as_json: bool) -> None:
    """Show each unit's and worker's progress, the rate, the time left and any errors."""
    while (found := jobs.status(out, address=address))["state"] == "running" and watch:
        print_text("\n".join([*_status_lines(found), ""]), err=True)
        time.sleep(WATCH_SECONDS)
    show(found, as_json, _status_lines(found))
    if watch and found["state"] != "complete":
        raise jobs.WorkFailed(f"the run is not complete: {found['state']}")


def _status_lines(found: dict[str, Any]) -> list[str]:
    width = max((len(unit["name"]) for unit in found["units"]), default=0)
    lines = [
        f"{unit['name']:<{width}}  {unit['done']:>6}/{unit['total']:<6} {unit['state']}  {unit['error'] or ''}".rstrip()
        for unit in found["units"]
    ]
    lines += map(_worker_line, found["workers"])
    lines.append(f"State: {found['state']}")
    if found["shards_per_second"]:
        left = timedelta(seconds=round(found["seconds_left"]))
        lines.append(f"{60 * found['shards_per_second']:,.1f} shards a minute; about {left} left")
    of_the_run = None if any(unit["error"] for unit in found["units"]) else found["error"]
    return [*lines, *filter(None, [of_the_run, found["notice"]])]


def _worker_line(worker: dict[str, Any]) -> str:
    seconds = worker["seconds_since_progress"]
    quiet = f" (last progress {timedelta(seconds=seconds)} ago)" if seconds >= 10 else ""
    return f"Worker on {worker['host']}: shard {worker['shard']} of {worker['unit']}, {worker['doing']}{quiet}"


@click.command()
@click.argument("out", metavar="DIR")
@click.option("--rederive", is_flag=True, help="Also work a study's freeze out again from its stored data.")
@json_option
def verify(out: str, rederive: bool, as_json: bool) -> None:
    """Recheck every checksum, and name what is damaged."""
    damage = jobs.verify(out)
    left = sum(unit["total"] - unit["done"] for unit in jobs.status(out)["units"])
    clean = "Every checksum matches." + (f" Shards not yet run: {left:,}." if left else "")
    found: dict[str, Any] = {"damage": damage, "unfinished_shards": left}
    lines = damage or [clean]
    differing = []
    if rederive and not damage:
        rows = found["rederived"] = jobs.rederive(out)
        differing = [row for row in rows if not row["agree"]]
        lines += [f"Differs: {x['name']} (frozen {x['frozen']}, rederived {x['rederived']})" for x in differing]
        lines.append(f"Of {len(rows):,} frozen quantities, {len(rows) - len(differing):,} follow from the stored data.")
    show(found, as_json, lines)
    if differing:
        raise jobs.WorkFailed(f"the freeze of {out} does not follow from its stored data")
    if damage:
        raise jobs.WorkFailed(f"{out} is damaged; the same `rungway run` (or `import`) makes just those files again")


@click.command()
@click.argument("out", metavar="DIR")
@json_option
def report(out: str, as_json: bool) -> None:
    """Rebuild results.json and report.html from what is stored."""
    try:
        results = jobs.report(out)
    except jobs.PartialResults as partial:
        show_run(out, partial.results, as_json)
        raise
    show_run(out, results, as_json)
