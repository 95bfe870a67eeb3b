"""What a submitted job runs: the `rungway` command, once the cluster's libraries are seen to fit the shipped code."""

import shutil
import sys
from importlib.metadata import requires
from pathlib import Path

from ..cluster.package import mismatches


def launch() -> None:
    if not (problems := list(mismatches(requires("rungway") or ()))):
        try:
            from contextlib import chdir

            from ..cluster.connection import restore_home
            from ..cluster.scratch import scratch_folder
            from ..cluster.submission import ARCHIVE
            from .cli import main

            restore_home()
            with scratch_folder() as folder, chdir(folder):
                shutil.unpack_archive(Path(__file__).parents[1] / ARCHIVE)
                main(prog_name="rungway")
        except ModuleNotFoundError as error:
            problems = [f"no {error.name}"]
    print(f"Error: the cluster has {'; '.join(problems)}. Install what rungway needs on every node", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    launch()
