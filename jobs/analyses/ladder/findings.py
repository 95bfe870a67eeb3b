"""What a ladder analysis found, in a few plain lines: what moved, by how much, and how sure."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ....cluster.messages import counted, listed
from ....stats.directions import READINGS
from ...reports.words import amount, interval, p_clause, percent

MOST_LINES = 10
MOST_NAMES = 3  # in one clause

Row = dict[str, Any]

_MEANINGS = {"generic": ": a random direction may move as far", "rounding": ": rounding alone may move it as far"}
_TRENDS = {
    "dose-response": "It goes further {direction} {over} (Holm {p_dose}).",
    "not-monotone": "It slopes {direction} (Holm {p_slope}), but was not shown to go further at each step.",
    "opposite": "It slopes against the predicted direction (Holm {p_slope}).",
    "none": "No trend was shown.",
}


def findings(results: dict[str, Any], room: int = MOST_LINES) -> list[str]:
    """A headline, a line for each of the most notable endpoints, then the pairs: at most `room` lines, or 5."""
    if not results["contrasts"]:
        return ["No contrast was tested: that needs an endpoint and a rung besides the reference."]
    alpha = results["plan"]["alpha"]
    closing = [*_pairs(results), *_differences(results), *_degraded(results)]
    by_endpoint: dict[str, list[Row]] = {}
    for row in results["contrasts"]:
        rows = by_endpoint.setdefault(row["endpoint"], [])
        if row["confirmatory"] or not row["degraded"]:
            rows.append(row)
    names = [name for name, rows in by_endpoint.items() if rows]
    names.sort(key=lambda name: max(_notability(row, alpha) for row in by_endpoint[name]), reverse=True)
    lines = max(1, room - 1 - len(closing))
    shown = names if len(names) <= lines else names[: lines - 1]
    rest = [f"The tables hold {counted(len(names) - len(shown), 'more endpoint')}."] if shown != names else []
    return [_headline(results), *(_endpoint(results, by_endpoint[name]) for name in shown), *rest, *closing]


def standing_out(results: dict[str, Any]) -> list[Row]:
    """What the headline claims: the contrasts that hold when all confirmatory ones are corrected together."""
    alpha = results["plan"]["alpha"]
    changed = [row for row in results["contrasts"] if row["p_overall"] is not None and row["p_overall"] < alpha]
    return [
        row
        for row in changed
        if row["reading"] is None or (row["reading"] == "specific" and row["p_random_overall"] < alpha)
    ]


def describe(endpoint: dict[str, Any]) -> str:
    return f"{'mean' if endpoint['statistic'] == 'mean' else 'SD of'} {endpoint['measure']}"


def degraded_word(results: dict[str, Any]) -> str:
    """Only a study measures which rungs are degraded. Elsewhere the plan just says so."""
    return "degraded" if any(gate["kind"] == "capability" for gate in results["gates"]) else "declared degraded"


def _significant(row: Row, alpha: float) -> bool:
    return row["p"] is not None and row["p_holm" if row["confirmatory"] else "p"] < alpha


def _passes_alone(row: Row, alpha: float) -> bool:
    """Whether it is significant in its own family and, if it is a direction's, specific."""
    return _significant(row, alpha) and row["reading"] in (None, "specific")


def _notability(row: Row, alpha: float) -> tuple[float, ...]:
    tested = row["p"] is not None
    standing = (tested, not row.get("by_construction"), row["confirmatory"])
    return *standing, _passes_alone(row, alpha), _significant(row, alpha), abs(row["size"] or 0)


def _headline(results: dict[str, Any]) -> str:
    """It is never of a projection that steering moves by construction."""
    evidence = [row for row in results["contrasts"] if not row.get("by_construction")]
    if not evidence:
        return "No contrast can show what a direction causes: steering settles each by construction."
    if len(evidence) < len(results["contrasts"]):
        return _headline(results | {"contrasts": evidence})
    reference = results["plan"]["rungs"][0]
    alpha = results["plan"]["alpha"]
    tested = [row for row in results["contrasts"] if row["p_holm"] is not None]
    if not any(row["confirmatory"] for row in results["contrasts"]):
        return _exploratory_headline(results)
    if not tested:
        return "No contrast of the plan could be tested."
    together = counted(len(tested), "planned contrast")
    if results.get("amendments"):
        together = f"{counted(len(tested), 'contrast')} of an amended plan"
    together += ", corrected together" * (len(tested) > 1)
    if held := standing_out(results):
        row = max(held, key=lambda row: _notability(row, alpha))
        specific = ", which is specific to its direction" if row["reading"] else ""
        shown = "a specific change" if all(row["reading"] for row in held) else "a change"
        count = f" Of {together}, {len(held)} showed {shown}." if len(tested) > 1 else ""
        return (
            f"{row['endpoint']} {'rose' if row['mean'] > 0 else 'fell'} from {reference} to {row['rung']} "
            f"({amount(row)}){specific}.{count}"
        )
    row = max(tested, key=lambda row: _notability(row, alpha))
    size = f"The most notable, {row['endpoint']} at {row['rung']}, is {amount(row)}"
    if _passes_alone(row, alpha):
        size += f" and {'reads specific' if row['reading'] else 'is significant'} within its own family alone"
    elif row["reading"]:
        size += f" and reads {row['reading']}{_MEANINGS.get(row['reading'], '')}"
    if too_few := _too_few(results["plan"], tested):
        return f"No change from {reference} could pass in {together}: {too_few}. {size}."
    if not any(other["reading"] for other in tested):
        return f"No change from {reference} was shown in {together}. {size}."
    if all(other["reading"] for other in tested):
        return f"No change from {reference} was shown to be specific to its direction. {size}."
    return f"No change from {reference} was shown, beyond what any direction may give. {size}."


def _too_few(plan: Row, tested: list[Row]) -> str | None:
    """Why a change of any size would fail when all are corrected together: a sign-flip p has a least value."""
    needed = plan["alpha"] / len(tested)
    items = max(row["n"] for row in tested)
    if 2.0 ** (1 - items) >= needed:
        return f"{items} items are too few for a change of any size"
    if 1 / (plan["resamples"] + 1) >= needed:
        return f"so many need more `resamples`, such as {round(2 / needed):,}"
    return None


def _exploratory_headline(results: dict[str, Any]) -> str:
    reference = results["plan"]["rungs"][0]
    alpha = results["plan"]["alpha"]
    opening = f"All changes from {reference} are exploratory: their p-values are uncorrected and confirm nothing."
    tested = [row for row in results["contrasts"] if row["p"] is not None and not row["degraded"]]
    if not tested:
        return opening
    row = max(tested, key=lambda row: _notability(row, alpha))
    reads = f" and reads {row['reading']}" if row["reading"] else ""
    sentences = [opening, f"The most notable, {row['endpoint']} at {row['rung']}, is {amount(row)}{reads}."]
    counts = Counter(row["reading"] for row in tested if row["reading"])
    if counts.total() > 1:
        read = listed(f"{counts[reading]:,} {reading}" for reading in READINGS if counts[reading])
        sentences.append(f"In all, {read}; by chance, about {percent(alpha, 0)} may read specific.")
    return " ".join(sentences)


def _endpoint(results: dict[str, Any], rows: list[Row]) -> str:
    """Its most notable rung in full, and the others by name."""
    alpha = results["plan"]["alpha"]
    row, *others = sorted(rows, key=lambda row: _notability(row, alpha), reverse=True)
    name = row["endpoint"]
    if row["p"] is None:
        return f"{name} was not tested: {row['reason']}{'' if row['reason'].endswith('?') else '.'}"
    scale = row["sd"] or 1
    p = f"Holm {p_clause(row['p_holm'], row['p_at_floor'])}"
    if not row["confirmatory"]:
        p = f"exploratory {p_clause(row['p'], row['p_at_floor'])}"
    figures = f"{amount(row)}, 95% interval {interval(row['ci_low'] / scale, row['ci_high'] / scale, 2)}, {p}"
    if _significant(row, alpha):
        sentences = [
            f"{name} {'rose' if row['mean'] > 0 else 'fell'} at {row['rung']} ({figures}){_reading(row, alpha)}."
        ]
    else:
        sentences = [f"{name}: no change was shown (at {row['rung']}, {figures})."]
    if also := [other for other in others if _significant(other, alpha)]:
        named = (f"{x['rung']} ({', '.join(filter(None, [amount(x), _read_as(x)]))})" for x in also)
        sentences.append(f"It also changed at {listed(named, MOST_NAMES)}.")
    if within := [other["rung"] for other in rows if other["equivalent"]]:
        sentences.append(f"It stayed within its margin at {listed(within, MOST_NAMES)}.")
    if untested := [other["rung"] for other in rows if other["p"] is None]:
        sentences.append(f"It was not tested at {listed(untested, MOST_NAMES)}.")
    sentences += [_trend(results["plan"], trend, rows) for trend in results["trends"] if trend["endpoint"] == name]
    return " ".join(sentences)


def _reading(row: Row, alpha: float) -> str:
    if row.get("by_construction"):
        return ", by construction"
    if row["reading"] is None:
        return ""
    if row["reading"] == "rounding":
        return ". That reads rounding: computing the reference in float32 can move it as far"
    words = f". That reads {row['reading']}"
    if row["p_random"] is not None:
        words += f": {_against_random(row, alpha)}"
    if row["p_placebo"] is not None:
        words += f", and {_against_placebos(row, alpha)} ({p_clause(row['p_placebo'])})"
    return words


def _read_as(row: Row) -> str | None:
    return "by construction" if row.get("by_construction") else row["reading"]


def _against_random(row: Row, alpha: float) -> str:
    """The corrected p is given where it decides the reading."""
    drawn = row["random_directions"]
    as_far = round(row["p_random"] * (drawn + 1)) - 1
    if row["p_random"] >= alpha:
        return f"{percent(as_far / drawn, int(as_far < drawn / 10))} of random directions moved as far"
    p = f"Holm {p_clause(row['p_random_holm'])}" if row["confirmatory"] else p_clause(row["p_random"])
    return f"{as_far or 'none'} of {drawn:,} random directions moved as far ({p})"


def _against_placebos(row: Row, alpha: float) -> str:
    placebos = counted(row["placebos"], "placebo")
    if 1 / (row["placebos"] + 1) > alpha:
        return f"no change can pass with only {placebos}"
    return f"it {'stands' if row['p_placebo'] <= alpha else 'was not shown to stand'} out from its {placebos}"


def _trend(plan: Row, trend: Row, rows: list[Row]) -> str:
    if trend["verdict"] is None:
        return f"No trend was tested: {trend['reason'].removeprefix('no claim, since ')}."
    least = 1 / (plan["resamples"] + 1)
    p_values = {key: p_clause(trend[f"{key}_holm"], trend[key] <= least) for key in ("p_slope", "p_dose")}
    over = f"from {trend['rungs'][0]} to {trend['rungs'][-1]}" if plan["trend_rungs"] else "as precision falls"
    words = _TRENDS[trend["verdict"]].format(direction=trend["direction"], over=over, **p_values)
    readings = {row["reading"] for row in rows}
    if trend["verdict"] != "none" and readings.isdisjoint([None, "specific"]):
        return f"{words} A random direction may show such a trend too."
    return words


def _pairs(results: dict[str, Any]) -> Iterator[str]:
    rows = results["dissociation"]
    tested = [row for row in rows if row["verdict"]]
    if not tested:
        yield from ["No pair could be tested for a dissociation."] if rows else []
        return
    contrasts = {(row["endpoint"], row["rung"]): row for row in results["contrasts"]}
    found = []
    rounding = []
    for row in (row for row in tested if row["verdict"].endswith("-only")):
        moved, still = row["pair"] if row["verdict"] == "representational-only" else row["pair"][::-1]
        change = contrasts[moved, row["rung"]]
        if change["reading"] == "rounding":
            rounding.append(f"{moved} at {row['rung']}")
            continue
        facts = filter(None, [amount(change), change["reading"], change["equivalent"] and "within its margin"])
        found.append(f"at {row['rung']}, {moved} moved ({', '.join(facts)}) while {still} stayed within its margin")
    if found:
        more = f"; and {len(found) - MOST_NAMES} more" if len(found) > MOST_NAMES else ""
        yield f"A dissociation: {'; '.join(found[:MOST_NAMES])}{more}."
    else:
        joint = [f"{' and '.join(x['pair'])} at {x['rung']}" for x in tested if x["verdict"] == "joint-movement"]
        both = f" Both members moved in {listed(joint, MOST_NAMES)}." if joint else ""
        alone = f" Moved alone, but no further than rounding: {listed(rounding, MOST_NAMES)}." if rounding else ""
        yield f"No dissociation was shown.{both}{alone}"


def _differences(results: dict[str, Any]) -> Iterator[str]:
    """Where the ladder study's own rules would say something else."""
    found = [
        f"'{row['as_registered']}' for {'/'.join(row['pair'])} at {row['rung']}"
        for row in results["dissociation"]
        if row["verdict"] != row["as_registered"]
    ]
    found += [
        f"'{row['as_registered']}' for the trend of {row['endpoint']}"
        for row in results["trends"]
        if row["verdict"] != row["as_registered"]
    ]
    found += [
        f"'within its margin' for {row['endpoint']} at {row['rung']}"
        for row in results["contrasts"]
        if row["equivalent"] != row["as_registered"]["equivalent"]
    ]
    if found:
        yield f"By the published ladder study's rules, the verdict would be {listed(found, MOST_NAMES)}."


def _degraded(results: dict[str, Any]) -> Iterator[str]:
    if rungs := results["plan"]["degraded"]:
        kept = dict.fromkeys(row["endpoint"] for row in results["contrasts"] if row["degraded"] and row["confirmatory"])
        apart = f"reported apart except in {listed(kept, MOST_NAMES)}" if kept else "reported apart"
        yield (
            f"{degraded_word(results).capitalize()}, and so {apart}: {listed(rungs, MOST_NAMES)}. "
            "A change there may only reflect lost capability."
        )
