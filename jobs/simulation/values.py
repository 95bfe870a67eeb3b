"""The value of every replication, from a run with `keep_values: true`."""

import io
from pathlib import Path

import pandas as pd

from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.receipts import damaged_files
from ..stages.identity_keys import KEYS
from .pipeline import read_experiments
from .result import results_of
from .result_cache import WITH_VALUES


def replication_values(out: str | Path) -> pd.DataFrame:
    """A row for each replication that results.json counts, indexed by its cell's name and its number."""
    folder = Folder(out, KEYS)
    if folder.require_run() != "simulation" or not (answered := read_experiments(folder))[0][0].spec.keep_values:
        raise InputError(f"{folder.store} holds no values of replications; run a simulation with `keep_values: true`")
    tables = {}
    for cell in results_of(*answered[0])["cells"]:
        parts = []
        for _, receipt in folder.receipts(cell["name"] + WITH_VALUES, cell["replications"]):
            for damage in damaged_files(folder.store, receipt.files):
                raise folder.not_finished(damage)
            parts += [pd.read_parquet(io.BytesIO(folder.read(key))) for key in receipt.files]
        tables[cell["name"]] = pd.concat(parts).set_index("replication").iloc[: cell["replications"]]
    return pd.concat(tables, names=["cell"])
