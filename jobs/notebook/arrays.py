"""A run's stores, read into one dataset."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from ..stages.activations import Run


def gathered(run: Run, corpus: str, conversations: Iterable[str]) -> xr.Dataset:
    """Every rung of a corpus, with its turns in the order of these conversations' ids."""
    by_rung = [_with_sites(run, corpus, rung) for rung in run.rungs]
    labels = by_rung[0].coords.to_dataset().load()
    places = {name: place for place, name in enumerate(conversations)}
    order = np.lexsort([labels.message_index.values, [places[name] for name in labels.conversation_id.values]])
    data = labels.isel(turn=order).assign_coords(rung=run.rungs)
    for name, first in by_rung[0].data_vars.items():
        values = np.empty((len(by_rung), *first.shape), first.dtype)
        for place, store in enumerate(by_rung):
            values[place] = store[name].values[order]
        data[name] = (("rung", *first.dims), values)
    if directions := run.description["directions"]:
        data = data.sel(direction=directions)
        data["direction_vector"] = (("direction", "layer", "hidden"), np.stack(list(map(run.direction, directions))))
        return data
    return data.drop_dims("direction", errors="ignore")


def _with_sites(run: Run, corpus: str, rung: str) -> xr.Dataset:
    store = run.activations(corpus, rung)
    for site in run.description["sites"]:
        arrays = run.activations(corpus, rung, site).data_vars
        store = store.assign({f"{site}_{name}": array.variable for name, array in arrays.items()})
    return store
