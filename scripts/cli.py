"""The `rungway` command."""

import gc
import signal
from typing import Any

import click

from ..jobs import InputError, WorkFailed
from .commands import analyze, datasets, feedback, remote, runs, simulations


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as for Ctrl-C, letting go of the folder
        gc.set_threshold(100_000)  # at the default of 700, collections take a tenth of the time of large imports
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted. Finished work is kept; the same command goes on from there.", err=True)
            ctx.exit(130)
        except (InputError, WorkFailed) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=_Commands)
@click.version_option(package_name="rungway")
def main() -> None:
    """Capture activations across a quantization ladder, and test study designs by simulation."""


for command in (
    *(runs.demo, runs.init, runs.plan, runs.run, runs.status, runs.verify, runs.report),
    *(remote.submit, remote.logs, remote.cancel),
    *(simulations.paper, simulations.replay),
    *(datasets.import_dataset, analyze.analyze, feedback.conditions, feedback.items),
):
    main.add_command(command)
