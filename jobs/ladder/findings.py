"""What a ladder analysis found, in plain words."""

from typing import Any

from ..reports.words import counted, interval, listed, p_clause, signed

_PAIR_VERDICTS = {
    "joint-movement": "both moved",
    "representational-only": "{0} moved while {1} stayed within its margin, which is a dissociation",
    "behavioral-only": "{1} moved while {0} stayed within its margin, which is a dissociation",
    "indeterminate": "only one moved, but the other was not shown to stay within its margin, so there is no claim",
    "joint-null": "neither was shown to move",
}


def findings(results: dict[str, Any]) -> list[str]:
    """A headline, then a sentence for each endpoint, then the pairs."""
    plan = results["plan"]
    if not results["contrasts"]:
        return ["No contrast was tested: that needs an endpoint and a rung besides the reference."]
    sentences = [_headline(results)]
    for name, endpoint in plan["endpoints"].items():
        rows = [row for row in results["contrasts"] if row["endpoint"] == name]
        parts = _contrasts(rows, plan["alpha"])
        if any(row["p"] is not None for row in rows):
            parts += [_trend(row, plan["alpha"]) for row in results["trends"] if row["endpoint"] == name]
        sentences.append(f"{name} ({describe(endpoint)}): {' '.join(parts)}")
    for pair in plan["pairs"] if results["dissociation"] else ():
        parts = [
            f"At {row['rung']}, {_PAIR_VERDICTS[row['verdict']].format(*pair) if row['verdict'] else row['reason']}."
            for row in results["dissociation"]
            if row["pair"] == pair
        ]
        sentences.append(f"{pair[0]} against {pair[1]}: {' '.join(parts)}")
    if plan["degraded"]:
        sentences.append(
            f"Degraded, and so reported apart: {listed(plan['degraded'])}. "
            "A change there may only reflect lost capability."
        )
    return sentences


def describe(endpoint: dict[str, Any]) -> str:
    return f"{'mean' if endpoint['statistic'] == 'mean' else 'SD of'} {endpoint['measure']}"


def _headline(results: dict[str, Any]) -> str:
    reference, alpha = results["plan"]["rungs"][0], results["plan"]["alpha"]
    tested = [row for row in results["contrasts"] if row["p_holm"] is not None]
    if not any(row["confirmatory"] for row in results["contrasts"]):
        return f"All changes from {reference} are exploratory: their p-values are uncorrected and confirm nothing."
    if not tested:
        return "No confirmatory contrast could be tested."
    moved = [f"{row['endpoint']} at {row['rung']}" for row in tested if row["p_holm"] < alpha]
    return (
        f"{len(moved) or 'None'} of {counted(len(tested), 'confirmatory contrast')} showed a change from {reference} "
        f"after Holm correction at {alpha:g}{': ' if moved else ''}{listed(moved)}."
    )


def _contrasts(rows: list[dict[str, Any]], alpha: float) -> list[str]:
    reasons = {row["reason"] for row in rows}
    if len(reasons) == 1 and all(row["p"] is None for row in rows):
        return [f"Not measured: {rows[0]['reason'].rstrip('?')}{'?' if rows[0]['reason'].endswith('?') else '.'}"]
    return [_contrast(row, alpha) for row in rows if row["confirmatory"] or not row["degraded"]]


def _contrast(row: dict[str, Any], alpha: float) -> str:
    if row["p"] is None:
        return f"Not tested at {row['rung']}: {row['reason']}."
    size = f"{signed(row['mean'])}, 95% interval {interval(row['ci_low'], row['ci_high'])}"
    if not row["confirmatory"]:
        return f"Exploratory change at {row['rung']} ({size}, uncorrected {p_clause(row['p'], row['p_at_floor'])})."
    evidence = f"at {row['rung']} ({size}, Holm {p_clause(row['p_holm'], row['p_at_floor'])})"
    if row["p_holm"] < alpha:
        small = ", though by less than its margin" if row["equivalent"] else ""
        return f"{'Rose' if row['mean'] > 0 else 'Fell'} {evidence}{small}."
    return f"Stayed within its margin {evidence}." if row["equivalent"] else f"No change was shown {evidence}."


def _trend(row: dict[str, Any], alpha: float) -> str:
    if row["p"] is None:
        return f"No trend was tested: {row['reason']}."
    trend = f"{row['direction']}ward trend with falling precision"
    found = f"The {trend} is significant" if row["p_holm"] < alpha else f"No {trend} was shown"
    return f"{found} (Holm {p_clause(row['p_holm'])})."
