"""The `rungway` command."""

from typing import Any

import click

from ..jobs import InputError, WorkFailed
from .commands import analyze, feedback, runs, simulations


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, WorkFailed) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=_Commands)
@click.version_option(package_name="rungway")
def main() -> None:
    """Capture activations across a quantization ladder, and test study designs by simulation."""


for command in (runs.demo, runs.init, runs.plan, runs.run, runs.status, runs.verify, runs.report):
    main.add_command(command)
main.add_command(analyze.analyze)
main.add_command(feedback.conditions)
main.add_command(feedback.items)
main.add_command(simulations.paper)
main.add_command(simulations.replay)
