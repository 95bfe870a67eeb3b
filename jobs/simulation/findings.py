"""A simulation's results in words, for the terminal and the report."""

import math
from collections.abc import Callable
from typing import Any

from ...cluster.messages import counted, listed
from ...sim.catalog import BUILT_INS
from ..reports.words import MISSING, percent
from .cells import described

Json = dict[str, Any]
SHOWN_CELLS = 30
SHOWN_MEASURES = 40
COLUMNS = 4
PERFORMANCE = ("bias", "empirical_se", "model_se", "rmse", "coverage", "power")  # the main measures of a method


def with_error(measure: Json | None, scale: float = 1) -> str:
    """A mean and its Monte Carlo error, to the digits that the error supports."""
    if not measure or measure["mean"] is None:
        return MISSING
    mean = measure["mean"] * scale
    error = (measure["mcse"] or 0) * scale
    decimals = max(0, 1 - math.floor(math.log10(error))) if error else 0
    if not error or decimals > 9 or abs(mean) > 1e12:
        text = f"{mean:.6g}" + ("" if measure["mcse"] is None else f" ± {error:.2g}")
    else:
        text = f"{mean:,.{decimals}f} ± {error:,.{decimals}f}"
    return text.replace("-", "−")


def figure(cell: Json, name: str) -> str:
    """A cell's measure, with its own n wherever that is not the number of replications."""
    measure = cell["measures"].get(name)
    if not measure or measure["n"] == cell["replications"]:
        return with_error(measure)
    return f"{with_error(measure)} (n = {measure['n']:,})"


def varying(cells: list[Json]) -> list[str]:
    """The parameters that tell cells apart."""
    names = {name: None for cell in cells for name in cell["parameters"]}
    return [name for name in names if len({repr(cell["parameters"].get(name, ...)) for cell in cells}) > 1]


def label(cell: Json, names: list[str]) -> str:
    return described({name: cell["parameters"][name] for name in names if name in cell["parameters"]})


def measure_names(cells: list[Json]) -> list[str]:
    return list({name: None for cell in cells for name in cell["measures"]})


def headline(results: Json, most: int = 4) -> list[str]:
    """The measures to show first: those that steered the run, then a built-in's main ones or the model's first."""
    known = measure_names(results["cells"])
    built_in = BUILT_INS.get(results["model"])
    watched = [*([results["search"]["measure"]] if "search" in results else []), *results.get("target_mcse", ())]
    return [name for name in dict.fromkeys([*watched, *(built_in.headline if built_in else known)]) if name in known][
        :most
    ]


def failure(cell: Json, replay: Callable[[str, int], str]) -> str:
    error = cell["first_error"]
    return (
        f"{cell['failed']:,} of {counted(cell['replications'], 'replication')} failed with "
        f"{described(cell['parameters'])}. The first: {error['message']}\n"
        f"Replay it: {replay(cell['name'], error['replication'])}"
    )


def answers(results: Json) -> list[str]:
    """A sentence for each search."""
    if not (search := results.get("search")):
        return []
    target = f"at least {search['at_least']}" if "at_least" in search else f"at most {search['at_most']}"
    if search.get("dropped") == "omit":
        target += f" among the replications that gave {search['measure']}"
    elif "dropped" in search:
        target += f", counting a dropped replication as {search['dropped']},"
    (lowest, highest) = search["between"]
    names = varying(search["answers"])
    sentences = []
    for found in search["answers"]:
        if found["value"] is None:
            text = f"no answer for {search['parameter']} between {lowest} and {highest}: {found['reason']}"
        else:
            low = f"{lowest} or less" if found["low"] is None else found["low"]
            high = f"{highest} or more" if found["high"] is None else found["high"]
            text = (
                f"the {found['side']} value of {search['parameter']} with {search['measure']} {target} is "
                f"{found['value']} (Monte Carlo range {low} to {high}, in steps of {search['step']})"
            )
        sentences.append(f"With {label(found, names)}, {text}." if names else f"{text[0].upper()}{text[1:]}.")
    return sentences


def notes(results: Json) -> list[str]:
    """What a reader must know before quoting a number."""
    cells = results["cells"]
    found = []
    if failed := sum(cell["failed"] for cell in cells):
        found.append(
            f"{counted(failed, 'replication')} failed. Means are over the rest, and are biased if failing depends on "
            "the outcome."
        )
    found += _method_notes(results)
    gaps = [name for name in measure_names(cells) if any(_missing(cell, name) for cell in cells)]
    if gaps:
        found.append(f"Some replications gave no value for {listed(gaps, 4)}. Each mean is over those that did.")
    for name in measure_names(cells):
        if infinite := sum(cell["measures"].get(name, {}).get("infinite", 0) for cell in cells):
            found.append(
                f"{name} was infinite in {counted(infinite, 'replication')}. Its mean is over the finite values alone."
            )
    if short := sum(cell.get("target_reached") is False for cell in cells):
        found.append(f"{counted(short, 'cell')} stopped before reaching target_mcse; raise replications to go on.")
    errors = [measure["mcse"] for cell in cells for measure in cell["measures"].values()]
    if results["model"] not in BUILT_INS and 0 in errors and not any(errors):
        found.append("No measure varied between replications. Check that the model draws from `rng`, not its own seed.")
    return found + model_notes(results)


def _missing(cell: Json, name: str) -> bool:
    measure = cell["measures"].get(name)
    failed = cell["failed"] + cell.get("methods", {}).get(name.rpartition(".")[0], {}).get("failed", 0)
    return bool(measure) and measure["n"] + measure.get("infinite", 0) < cell["replications"] - failed


def _method_notes(results: Json) -> list[str]:
    cells = results["cells"]
    names = varying(cells)
    found = []
    for method in {name: None for cell in cells for name in cell.get("methods", ())}:
        failed = [cell.get("methods", {}).get(method, {}).get("failed", 0) for cell in cells]
        shares = [count / cell["replications"] for count, cell in zip(failed, cells, strict=True)]
        if share := max(shares):
            where = f", at worst {percent(share)} with {label(cells[shares.index(share)], names)}" if names else ""
            found.append(
                f"{method} raised or did not converge in {counted(sum(failed), 'replication')}{where}. Its figures are "
                "over the rest, and are biased if failing depends on the data."
            )
    rates = [
        (rate["most"] - rate["least"], f"{method}'s {name}" + (f" with {label(cell, names)}" if names else ""), rate)
        for cell in cells
        for method, measures in cell.get("performance", {}).items()
        for name, rate in measures.items()
        if "least" in rate and name == ("coverage" if "coverage" in measures else "power")
    ]
    if rates:
        _, what, rate = max(rates, key=lambda each: each[0])
        found.append(
            f"A rate leaves out the replications that gave no interval or p-value. Where most are missing, {what} is "
            f"{percent(rate['value'])} of {rate['n']:,}, and could be {percent(rate['least'])} to "
            f"{percent(rate['most'])} of all."
        )
    for method in cells[0].get("method_differences", ()):
        errors = [cell["method_differences"][method].get("mse") for cell in cells]
        if all(error and error["value"] == error["mcse"] == 0 for error in errors):
            found.append(f"{method} and {results['performance']['reference']} gave the same estimate every time.")
    return found


def estimate_text(estimate: Json | None, replications: int) -> str:
    """A `value` with its error, and its own n wherever that is not the number of replications."""
    if not estimate:
        return MISSING
    text = with_error({"mean": estimate["value"], "mcse": estimate["mcse"]})
    return text if estimate["n"] == replications else f"{text} (n = {estimate['n']:,})"


def model_notes(results: Json) -> list[str]:
    cells = results["cells"]
    if results["model"] == "flip-test":
        return _liking_notes([cell for cell in cells if not cell["parameters"].get("pull")])
    if results["model"] == "ladder-power" and any(
        "false_dissociation" in cell["measures"] and "as_registered.false_dissociation" not in cell["measures"]
        for cell in cells
    ):
        return [
            "An earlier release stored this run, so its trends and dissociations are those of the registered rules. "
            "Run it again with another --out for the verdicts that an analysis now gives."
        ]
    return []


def _liking_notes(nulls: list[Json]) -> list[str]:
    """The plain null flatters the flip test, so it never stands alone."""
    cause = "Pressure weakens discrimination, which lets an existing liking for the attractor show as a drift."
    plain = [cell for cell in nulls if not cell["parameters"].get("liking")]
    for liked in (cell for cell in nulls if cell["parameters"].get("liking")):
        for twin in plain:
            if set(varying([liked, twin])) <= {"liking", "pull"}:
                rates = [percent(cell["measures"]["significant"]["mean"]) for cell in (twin, liked)]
                liking = liked["parameters"]["liking"]
                return [
                    f"With no pull the test fires in {rates[0]} of studies, but in {rates[1]} at liking {liking}. "
                    + cause
                ]
    fix = "Add a cell with pull 0 and liking 0.5 to see the false alarms that this causes."
    return [f"The cells with no pull assume that people have no liking on average. {cause} {fix}"] if plain else []


def summary(results: Json) -> list[str]:
    """All of a user's measures, a few to a table, or a built-in's main ones. It names any that it leaves out."""
    cells = results["cells"]
    shown = headline(results, COLUMNS if results["model"] in BUILT_INS else SHOWN_MEASURES)
    total = sum(cell["replications"] for cell in cells)
    lines = [f"{results['model']}: {counted(total, 'replication')}; mean ± Monte Carlo error"]
    if "performance" in results:
        judged = tuple(f"{method}." for method in results["performance"]["methods"])
        shown = [name for name in shown if not name.startswith(judged)]
        lines += _performance_table(cells, PERFORMANCE[:3]) + _performance_table(cells, PERFORMANCE[3:])
    if shown or "performance" not in results:
        lines += _table(cells, shown[:COLUMNS])
    for first in range(COLUMNS, len(shown), COLUMNS):
        lines += ["", *_table(cells, shown[first : first + COLUMNS])]
    if len(cells) > SHOWN_CELLS:
        lines.append(f"… and {len(cells) - SHOWN_CELLS:,} more in results.json")
    if hidden := [name for name in measure_names(cells) if name not in shown]:
        lines.append(f"results.json and the report have {counted(len(hidden), 'more measure')}: {listed(hidden)}.")
    return [*lines, *answers(results), *notes(results)]


def _table(cells: list[Json], measures: list[str]) -> list[str]:
    names = varying(cells) or list(cells[0]["parameters"])
    counts = ["replications", "failed"] if any(cell["failed"] for cell in cells) else ["replications"]
    rows = [
        [label(cell, names), *(f"{cell[count]:,}" for count in counts), *(figure(cell, name) for name in measures)]
        for cell in cells[:SHOWN_CELLS]
    ]
    return aligned([["", *counts, *measures], *rows])


def _performance_table(cells: list[Json], measures: tuple[str, ...]) -> list[str]:
    names = varying(cells)
    found = [(cell, *each) for cell in cells[:SHOWN_CELLS] for each in cell["performance"].items()]
    shown = [name for name in measures if any(name in estimates for _, _, estimates in found)]
    rows = [
        [
            f"{label(cell, names)}: {method}" if names else method,
            *(estimate_text(estimates.get(name), cell["replications"]) for name in shown),
        ]
        for cell, method, estimates in found
    ]
    return [*aligned([["", *shown], *rows]), ""] if shown else []


def aligned(rows: list[list[str]]) -> list[str]:
    """A table for a terminal, with the first column to the left and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
