"""The `rungway` command."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress
from typing import Any

import click

from ..jobs import InputError, WorkFailed
from .commands import analyze, collect, datasets, feedback, remote, runs, simulations
from .commands.printing import print_text


def _exit_without_unloading(code: int) -> None:
    """Python takes over a second to take torch apart, after all that matters has been closed."""
    if "torch" in sys.modules:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError):  # its reader may be gone
                stream.flush()
        os._exit(code)


class _Commands(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> None:
        code: Any = 1
        atexit.register(lambda: _exit_without_unloading(code))  # before the libraries' handlers, so it runs after them
        try:
            self.main(*arguments, **options)
        except SystemExit as end:
            code = end.code or 0
            raise

    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as for Ctrl-C, letting go of the folder
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
            signal.signal(signal.SIGHUP, signal.default_int_handler)
        gc.set_threshold(100_000)  # by default, collections take a tenth of the time of large imports
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            with suppress(OSError):  # the terminal may be gone
                print_text("Interrupted. Finished work is kept; the same command goes on from there.", err=True)
            ctx.exit(130)
        except (InputError, WorkFailed) as error:
            print_text(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=_Commands)
@click.version_option(package_name="rungway")
def main() -> None:
    """Capture activations across a quantization ladder, and test study designs by simulation.

    Start with `rungway demo`. The manual begins at docs/README.md, and docs/glossary.md defines its terms.
    """


for command in (
    *(runs.demo, runs.init, runs.plan, runs.run, runs.status, runs.verify, runs.report),
    *(remote.submit, remote.logs, remote.cancel, remote.doctor, remote.await_start),
    *(simulations.paper, simulations.replay),
    *(datasets.import_dataset, analyze.analyze, feedback.conditions, feedback.items, collect.collect),
):
    main.add_command(command)
