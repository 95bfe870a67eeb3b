"""The value of every replication, from a run with `keep_values: true`."""

import io
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ..stages.identity_keys import KEYS
from .comparisons import kept_values
from .pipeline import read_experiments
from .result import results_of


def replication_values(out: str | Path) -> pd.DataFrame:
    """A row for each replication that results.json counts, indexed by its cell's name and its number."""
    folder = Folder(out, KEYS)
    if folder.require_run() != "simulation" or not (answered := read_experiments(folder))[0][0].spec.keeps_values:
        raise InputError(f"{folder.store} holds no values of replications; run a simulation with `keep_values: true`")
    cells = results_of(*answered[0])["cells"]
    tables = {cell["name"]: values_table(kept_values(folder, cell).files(), cell["replications"]) for cell in cells}
    return pd.concat(tables, names=["cell"])


def values_table(files: Iterable[bytes], count: int) -> pd.DataFrame:
    """Of one cell, indexed by replication."""
    return pd.concat([pd.read_parquet(io.BytesIO(data)) for data in files]).set_index("replication").iloc[:count]
