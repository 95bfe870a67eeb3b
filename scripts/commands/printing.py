"""All that a command prints goes through here."""

import io
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import click

from ...jobs.results import harmless, to_json

_JSON_STREAM = "rungway.json_stream"


def reserve_stdout(context: click.Context) -> None:
    """Keep standard output for `print_json`, and send whatever else is written there to standard error.

    The descriptor itself moves, and never moves back, because C libraries, children and exit handlers print too.
    """
    with suppress(io.UnsupportedOperation):  # a caller has put streams of its own in place
        output = sys.stdout.fileno()
        errors = sys.stderr.fileno()
        sys.stdout.flush()
        context.meta[_JSON_STREAM] = context.with_resource(os.fdopen(os.dup(output), "w"))
        os.dup2(errors, output)


def _on_json(context: click.Context, _option: click.Parameter, as_json: bool) -> bool:
    if as_json:
        reserve_stdout(context)
    return as_json


json_option = click.option("--json", "as_json", is_flag=True, callback=_on_json, help="Print one JSON document.")


def print_json(document: Mapping[str, Any]) -> None:
    click.echo(to_json(document), file=click.get_current_context().meta.get(_JSON_STREAM), nl=False)


def print_text(text: str, *, err: bool = False, end: str = "\n") -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    click.echo(harmless(text).encode(encoding, "backslashreplace").decode(encoding) + end, err=err, nl=False)


def show(document: Mapping[str, Any], as_json: bool, lines: Iterable[str]) -> None:
    if as_json:
        print_json(document)
    else:
        print_text("\n".join(lines))
