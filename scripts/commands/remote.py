"""Commands for runs on a cluster."""

import shlex
from itertools import groupby
from typing import Any

import click

from ... import jobs
from .printing import json_option, print_text, show
from .runs import run_options

address_option = click.option(
    "--address", required=True, envvar="RAY_API_SERVER_ADDRESS", metavar="URL", help="The Jobs API: http://HOST:8265."
)


@click.command()
@click.argument("config")
@click.option("--out", required=True, metavar="DIR", help="A folder that all nodes share, or s3://BUCKET/PREFIX.")
@address_option
@click.option("--in-place", is_flag=True, help="CONFIG and its files are already on the cluster; ship only rungway.")
@run_options
def submit(config: str, out: str, address: str, **options: Any) -> None:
    """Run or resume a job on a cluster, detached from this machine."""
    found, where = jobs.submit(config, out, address, **options), shlex.join([out, "--address", address])
    print_text(f"{found.id}: {found.state}\n  rungway status --watch {where}\n  rungway logs --follow {where}")


@click.command()
@click.argument("out", metavar="DIR")
@click.option("--address", envvar="RAY_API_SERVER_ADDRESS", metavar="URL", help="Ask this cluster's Jobs API.")
@click.option("--stored", is_flag=True, help="Read the run folder even though a Jobs API is named.")
@click.option("--follow", is_flag=True, help="Go on printing until the job ends.")
def logs(out: str, address: str | None, stored: bool, follow: bool) -> None:
    """Print the log that a run folder keeps or, given a Jobs API, what its latest submission printed."""
    for piece in jobs.logs(out, None if stored else address, follow=follow):
        print_text(piece, end="")


@click.command()
@click.argument("out", metavar="DIR")
@address_option
def cancel(out: str, address: str) -> None:
    """Stop the latest submission to an --out. Submitting again resumes it."""
    found = jobs.cancel(out, address)
    print_text(f"{found.id}: {found.state}")


@click.command(hidden=True)
@click.argument("out")
@click.argument("submission")
def await_start(out: str, submission: str) -> None:
    """What `submit` has the cluster run, to learn when a run has its workers."""
    jobs.await_start(out, submission)


@click.command()
@click.argument("config", required=False)
@click.option("--in-place", is_flag=True, help="As for `submit`.")
@click.option(
    "--address",
    envvar="RAY_API_SERVER_ADDRESS",
    metavar="ADDR",
    help="A Ray cluster, or its Jobs API (http://...).  [default: this machine]",
)
@click.option("--out", metavar="DIR", help="Check that every node can use this folder or s3://BUCKET/PREFIX.")
@click.option("--gpus", type=float, metavar="N", help="As for `run`.")
@click.option("--gpu-type", metavar="TYPE", help="As for `run`.")
@json_option
def doctor(config: str | None, as_json: bool, **options: Any) -> None:
    """Check each node's versions, storage, models, memory, GPUs and servers before hours are spent."""
    found = jobs.doctor(config, **options)
    checks, lines = found["checks"], []
    for node, own in groupby(checks, key=lambda check: check["node"]):
        lines.append(node)
        lines += [f"  {'ok' if x['passed'] else 'FAILED':<6}  {x['name']:<10}  {x['detail']}" for x in own]
    show(found, as_json, [*lines, *([f"All {len(checks)} checks passed."] if found["passed"] else [])])
    if not found["passed"]:
        raise jobs.WorkFailed(f"{sum(not check['passed'] for check in checks)} of {len(checks)} checks failed")
