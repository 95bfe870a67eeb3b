"""Prints every benchmark as one Markdown table of ratios, against a peer in the same run or against a limit.

Name sections, as SECTION or SECTION/PART, to run only those.
With a GPU, `engine`, `run` and `checks` use it, at full size.
Exits 1 if a part fails to run. A missed target is only reported.
"""

from pathlib import Path

import click

from .rows import HEADER, updated
from .sections import FAILED, SECTIONS, hardware, measure


@click.command(help=__doc__, epilog=f"Sections: {', '.join(SECTIONS)}.")
@click.argument("sections", nargs=-1)
@click.option(
    "--into",
    type=click.Path(exists=True, dir_okay=False, writable=True, path_type=Path),
    help="Also bring this file's table up to date, in the rows that it has for the same section and work.",
)
def main(sections: tuple[str, ...], into: Path | None) -> None:
    for choice in (choice for choice in sections if choice.partition("/")[0] not in SECTIONS):
        raise click.UsageError(f"there is no section '{choice}'; choose from {', '.join(SECTIONS)}")
    click.echo(f"{hardware()}\n\n{HEADER}")
    lines = [line for choice in sections or SECTIONS for line in measure(choice)]
    if into:
        into.write_text(updated(into.read_text(encoding="utf-8"), lines), encoding="utf-8")
    if failed := sum(FAILED in line for line in lines):
        raise click.ClickException(f"parts that failed: {failed}")


if __name__ == "__main__":
    main()
