"""All that a command prints goes through here."""

import io
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from ... import jobs
from ...jobs.reports.result import to_json
from ...jobs.reports.terminal import finding_lines, harmless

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
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    click.echo(harmless(text).encode(encoding, "backslashreplace").decode(encoding) + end, err=err, nl=False)


def show(document: Mapping[str, Any], as_json: bool, lines: Iterable[str]) -> None:
    if as_json:
        print_json(document)
    else:
        print_text("\n".join(lines))


def show_result(results: Mapping[str, Any], as_json: bool, out: str | Path | None, lines: Sequence[str] = ()) -> None:
    """Its findings, or `lines` in their place, and where its report is."""
    ending = [f"Report: {str(out).rstrip('/')}/report.html"] if out else []
    if "until" in results:
        ending = ["Run it without --until to go on."]
    show(results, as_json, [*(lines or finding_lines(results)), *ending])


def show_run(out: str, results: dict[str, Any], as_json: bool = False) -> None:
    show_result(results, as_json, out, jobs.summary(out, results))
