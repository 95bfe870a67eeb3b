"""The results that need each replication's values: performance, quantiles and paired differences."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from ...cluster.folder import Folder
from ...cluster.storage import fingerprint
from ...sim import performance
from ...sim.performance import AVERAGES, RATES, Criteria, Estimate, Sums, given_by, judged_methods, mean_of, terms
from ...sim.tally import LARGEST
from ...stats.order_statistics import quantiles
from .findings import Json, measure_names, varying
from .kept_values import Block, KeptValues
from .spec import Simulation

HELD_CELLS = 8


def kept_values(folder: Folder, cell: Json) -> KeptValues:
    return KeptValues(folder, cell["name"], cell["replications"], list(cell["measures"]))


def criteria_of(settings: Json, cell: Json) -> Criteria:
    """`settings` is `performance` of results.json."""
    truth = settings["truth"]
    truth = cell["parameters"][truth] if isinstance(truth, str) else truth
    return Criteria(truth, settings["level"], settings["null_value"])


def compared(results: Json, spec: Simulation, folder: Folder) -> Json:
    """The results, with what the config asks of the kept values."""
    cells = [dict(cell) for cell in results["cells"]]
    values_of = lru_cache(HELD_CELLS)(lambda number: kept_values(folder, cells[number]))
    settings = None
    if spec.performance:
        methods = judged_methods(measure_names(cells), (name for cell in cells for name in cell.get("methods", ())))
        reference = spec.performance.reference or next(iter(methods), None)
        settings = spec.performance.model_dump() | {"reference": reference, "methods": methods}
    earlier = _neighbours(cells) if spec.common_random_numbers else []
    for number, cell in enumerate(cells):
        values = values_of(number)
        if settings:
            cell |= _performance(cell, values, settings)
        if spec.quantiles:
            cell["quantiles"] = _quantiles(cell, values, spec.quantiles)
        if earlier:
            cell["cell_differences"] = {
                cells[other]["name"]: _differences([cell, cells[other]], [values, values_of(other)], settings)
                for other in earlier[number]
            }
    return results | ({"performance": settings} if settings else {}) | {"cells": cells}


def _performance(cell: Json, values: KeptValues, settings: Json) -> Json:
    criteria = criteria_of(settings, cell)
    methods = settings["methods"]
    reference = settings["reference"]
    estimates = Sums()
    for block in values.blocks():
        estimates.add({name: given["estimate"] for name in methods if "estimate" in (given := given_by(name, block))})
    own = {method: Sums() for method in methods}
    paired = {method: Sums() for method in methods if method != reference and reference in methods}
    for block in values.blocks():
        found = {method: terms(given_by(method, block), criteria, estimates[method].mean) for method in methods}
        for method, sums in own.items():
            sums.add(found[method])
        for method, sums in paired.items():
            sums.add(performance.paired_terms(found[method], found[reference]))
    measures = {method: performance.performance(sums) for method, sums in own.items()}
    return {
        "performance": {
            method: {name: _with_bounds(name, each, cell["replications"]) for name, each in found.items()}
            for method, found in measures.items()
        },
        "method_differences": {method: _as_json(performance.comparison(sums)) for method, sums in paired.items()},
    }


def _with_bounds(name: str, estimate: Estimate, replications: int) -> Json:
    """A rate that lacks some replications also says what it would be if none of them counted, or all."""
    if name not in RATES or estimate.n == replications:
        return estimate._asdict()
    hits = round((estimate.value or 0) * estimate.n)
    return estimate._asdict() | {"least": hits / replications, "most": 1 - (estimate.n - hits) / replications}


def _quantiles(cell: Json, values: KeptValues, shares: Sequence[float]) -> Json:
    def finite(name: str) -> Iterator[np.ndarray]:
        return (block[name][np.abs(block[name]) <= LARGEST] for block in values.blocks([name]))

    found = {}
    for name, measure in cell["measures"].items():
        if count := measure["n"]:
            each = zip(shares, quantiles(partial(finite, name), count, shares), strict=True)
            found[name] = _as_json({str(share): Estimate(*quantile, count) for share, quantile in each})
    return found


def _neighbours(cells: list[Json]) -> list[list[int]]:
    """For each cell and parameter, the latest cell before it that differs in that alone; or else the first cell."""
    names = varying(cells)
    latest: dict[tuple[str, str], int] = {}
    neighbours = []
    for number, cell in enumerate(cells):
        lines = [(name, fingerprint(cell["parameters"] | {name: None})) for name in names]
        neighbours.append([latest[line] for line in lines if line in latest] or ([0] if number else []))
        latest |= dict.fromkeys(lines, number)
    return neighbours


def _differences(cells: list[Json], values: list[KeptValues], settings: Json | None) -> Json:
    """The first cell minus the second, in the replications in which both have a value."""
    sums = Sums()
    for blocks in zip(*(each.blocks() for each in values), strict=False):
        own, other = (_averaged(cell, block, settings) for cell, block in zip(cells, blocks, strict=True))
        for name in (name for name in own if name in other):
            shared = min(len(own[name]), len(other[name]))
            sums.add({name: own[name][:shared] - other[name][:shared]})
    return _as_json({name: mean_of(tally) for name, tally in sums.items()})


def _averaged(cell: Json, block: Block, settings: Json | None) -> Block:
    """Each column whose mean is a result. A measure of the model's own keeps its name."""
    columns = {name: np.where(np.abs(column) <= LARGEST / 2, column, np.nan) for name, column in block.items()}
    if settings:
        for method in settings["methods"]:
            found = terms(given_by(method, block), criteria_of(settings, cell))
            for name in (name for name in AVERAGES if name in found):
                columns.setdefault(f"{method}.{name}", found[name])
    return columns


def _as_json(estimates: dict[str, Estimate]) -> Json:
    return {name: estimate._asdict() for name, estimate in estimates.items()}
