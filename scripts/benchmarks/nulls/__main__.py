"""Prints each verdict's false-alarm rates and its power as one Markdown table. Exits 1 if a rate passes its limit.

Name parts to run only those.
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import repeat

import click

from .parts import PARTS, measure_scenario, scenarios
from .table import HEADER, rows


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--studies", type=click.IntRange(1), default=1000, show_default=True, help="For each scenario.")
@click.option("--processes", type=click.IntRange(1), help="By default, one for each core.")
def main(parts: tuple[str, ...], studies: int, processes: int | None) -> None:
    click.echo(HEADER)
    failed = 0
    with ProcessPoolExecutor(processes) as pool:
        for part in parts or PARTS:
            measured = pool.map(measure_scenario, repeat(part), range(len(scenarios(part))), repeat(studies))
            rates = [rate for found in measured for rate in found]
            click.echo("\n".join(rows(part, rates)))
            failed += sum(rate.fails for rate in rates)
    if failed:
        raise click.ClickException(f"rates above their limit: {failed}")


if __name__ == "__main__":
    main()
