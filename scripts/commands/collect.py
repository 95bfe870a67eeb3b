"""`rungway collect`: running a flip test with real people."""

import shlex
from collections.abc import Callable
from pathlib import Path

import click

from ... import jobs
from .analyze import PATH
from .printing import json_option, print_text, show_result


def _address(command: Callable[..., None]) -> Callable[..., None]:
    host = click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
    port = click.option("--port", default=8000, show_default=True, help="With 0, any that is free.")
    return host(port(command))


@click.group()
def collect() -> None:
    """Collect people's rushed and unrushed choices in the browser: a flip test."""


@collect.command()
@click.argument("config", type=PATH)
@click.option("--out", required=True, metavar="DIR", help="The study's folder. Give the same one to go on.")
@click.option("--key", type=PATH, metavar="FILE", help="The file of the study's secrets. By default, DIR.key.")
@_address
def serve(config: Path, out: str, key: Path | None, host: str, port: int) -> None:
    """Serve a study to its participants, until interrupted."""
    jobs.serve_collection(config, out, host=host, port=port, key=key, say=print_text)


@collect.command()
@click.argument("out", metavar="DIR", type=PATH)
@click.option("--unblind", is_flag=True, help="Export before the planned number of people has finished.")
@json_option
def export(out: Path, unblind: bool, as_json: bool) -> None:
    """Write DIR/answers.csv for `analyze flip`, and DIR/conditions.jsonl. Every export is logged."""
    show_result(jobs.export_collection(out, unblind=unblind), as_json, None)
    if not as_json:
        words = ["rungway", "analyze", "flip", str(out / "answers.csv"), "--plan", str(out / "plan.yaml")]
        print_text(f"Next: {shlex.join(words)} --out report")


@collect.command()
@_address
def demo(host: str, port: int) -> None:
    """Try 12 items in one sitting, and see your own drift. Nothing is stored."""
    jobs.serve_demo(host=host, port=port, say=print_text)
