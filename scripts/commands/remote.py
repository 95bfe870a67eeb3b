"""Commands for runs on a cluster."""

import shlex
from typing import Any

import click

from ... import jobs
from .printing import print_text
from .runs import run_options

address_option = click.option(
    "--address", required=True, envvar="RAY_API_SERVER_ADDRESS", metavar="URL", help="The Jobs API: http://HOST:8265."
)


@click.command()
@click.argument("config")
@click.option("--out", required=True, metavar="URL", help="A folder that all nodes share, or s3://BUCKET/PREFIX.")
@address_option
@click.option("--in-place", is_flag=True, help="CONFIG and its files are already on the cluster; ship only rungway.")
@run_options
def submit(config: str, out: str, address: str, **options: Any) -> None:
    """Run or resume a job on a cluster, detached from this machine."""
    found, where = jobs.submit(config, out, address, **options), shlex.join([out, "--address", address])
    print_text(f"{found.id}: {found.state}\n  rungway status --watch {where}\n  rungway logs --follow {where}")


@click.command()
@click.argument("out", metavar="URL")
@address_option
@click.option("--follow", is_flag=True, help="Go on printing until the job ends.")
def logs(out: str, address: str, follow: bool) -> None:
    """Print the log of the latest submission to an --out."""
    for piece in jobs.logs(out, address, follow=follow):
        print_text(piece, end="")


@click.command()
@click.argument("out", metavar="URL")
@address_option
def cancel(out: str, address: str) -> None:
    """Stop the latest submission to an --out. Submitting again resumes it."""
    found = jobs.cancel(out, address)
    print_text(f"{found.id}: {found.state}")
