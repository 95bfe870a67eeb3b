"""The sections of the benchmark table, each measured in a fresh process so that none disturbs the next."""

import multiprocessing
import platform
import re
import traceback
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import click
import psutil

from ...cluster.machine import local_gpus
from ...cluster.scratch import scratch_folder
from .rows import Part, cells

# Each module has PARTS, a mapping from names to `Part`s.
SECTIONS = {
    "engine": "engine",
    "run": "sweep",
    "notebook": "notebook",
    "outputs": "outputs",
    "checks": "checks",
    "tokenizing": "tokenizing",
    "commands": "commands",
    "simulation": "simulation",
    "analyses": "analyses",
    "collect": "collection",
    "study": "study",
    "generation": "generating",
}
FAILED = "**failed**"


def hardware() -> str:
    described = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", described.read_text() if described.exists() else "")
    gpu = next(iter(local_gpus()), "no GPU")
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "ray", "numpy", "numba"))
    return (
        f"{psutil.cpu_count()} cores ({model[1] if model else platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {gpu}; Python {platform.python_version()}, {versions}."
    )


def measure(choice: str) -> list[str]:
    """Print the rows of SECTION or SECTION/PART as they come, and return them."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, choice).result()


def _measure(choice: str) -> list[str]:
    section, _, chosen = choice.partition("/")
    parts: dict[str, Part] = import_module(f".{SECTIONS[section]}", __package__).PARTS
    if chosen and chosen not in parts:
        raise click.ClickException(f"{section} has no part '{chosen}'; choose from {', '.join(parts)}")
    where = ", GPU" if local_gpus() else ""
    lines = []
    for name in [chosen] if chosen else parts:
        try:
            with scratch_folder() as folder:
                for row in parts[name](folder):
                    lines.append(row.markdown(f"{section}/{name}{where}"))
                    click.echo(lines[-1])
        except Exception:  # the other parts are still worth their minutes
            traceback.print_exc()
            lines.append(cells(f"{section}/{name}", *[""] * 5, FAILED))
            click.echo(lines[-1])
    return lines
