"""Commands that belong to simulations alone."""

import click

from ... import jobs
from .printing import json_option, print_json, reserve_stdout, show_run


@click.command()
@click.option("--out", default="rungway-paper", show_default=True, metavar="DIR", help="The run folder.")
@click.option("--workers", type=int, metavar="N", help="At most this many actors.  [default: one for each core]")
@click.option("--address", metavar="ADDR", help="Join this Ray cluster.  [default: start a private one]")
@json_option
def paper(out: str, workers: int | None, address: str | None, as_json: bool) -> None:
    """Repeat a published study's simulations of rushed raters."""
    show_run(out, jobs.regenerate_paper(out, workers=workers, address=address), as_json)


@click.command()
@click.argument("out", metavar="DIR_OR_CONFIG")
@click.argument("cell")
@click.argument("replication", type=int)
@click.option("--code", metavar="FILE", help="Run this edited model file.  [default: the copy stored in DIR]")
@click.option("--pdb", "debug", is_flag=True, help="Open the debugger where it fails.")
def replay(out: str, cell: str, replication: int, code: str | None, debug: bool) -> None:
    """Run one replication of a simulation again, from a run folder or a config."""
    if not debug:  # the debugger needs the terminal
        reserve_stdout(click.get_current_context())
    print_json(jobs.replay(out, cell, replication, code=code, debug=debug))
