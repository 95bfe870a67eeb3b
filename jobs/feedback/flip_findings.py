"""What a flip test found, in plain words."""

from typing import Any

from ..reports.words import counted, interval, number, p_clause, signed

NAMES = {
    "with_attention_exclusions_kept": "Keeping the inattentive",
    "with_speed_exclusions_kept": "Keeping the fastest reflectors",
    "with_all_exclusions_kept": "Keeping everyone",
    "without_suspicious": "Without those who guessed the aim",
    "without_frequent_timeouts": "Without those who often timed out",
    "timeouts_as_attractor": "Counting timeouts as the attractor",
    "timeouts_as_other": "Counting timeouts as the other",
    "clustered": "Clustered by person and item",
    "order_by_condition": "Order: pressured first less second",
    "no_reason_items": "Items with no written reason",
    "attractor_wrong": "Where the attractor is wrong",
    "attractor_correct": "Where the attractor is correct",
}
CAUSES = {
    "no_consent": "from people who withheld consent",
    "attention": "from people who failed attention checks",
    "speed": "from people whose reflective session was too fast",
    "too_few_items": "from people with too few items answered in time twice",
    "unpaired": "whose item the person met only once",
    "timeout": "of items with a timeout in either session",
}
_VERDICTS = {
    "uninformative": "Uninformative: the pressure did not make people feel rushed, so D is evidence neither way.",
    "exceeds": "Exceeds the threshold: pressure moved choices toward the attractor by more than {0:g} points.",
    "supported": "Supported: pressure moved choices toward the attractor. The estimate reaches {0:g} points, "
    "but the true drift may be smaller.",
    "small": "Small: pressure moved choices toward the attractor, by an estimate of under {0:g} points.",
    "reverse": "Reverse: pressure moved choices away from the attractor. This finding is exploratory.",
    "not-supported": "Not supported: these data show no drift toward the attractor, for this task and these people.",
}


def findings(results: dict[str, Any], threshold: float, alpha: float) -> list[str]:
    sentences = _control(results["control"])
    sentences.append(_VERDICTS[results["verdict"]].format(threshold))
    if results["verdict"] in ("small", "not-supported"):
        rules_out = "lies below" if results["ci_high"] < threshold else "does not rule out"
        sentences[-1] += f" The interval {rules_out} a drift of {threshold:g} points."
    test = "t-test" if results["test"] == "t" else "Wilcoxon test, as the drifts are not normal"
    reverse = f"; two-sided {p_clause(results['p_two_sided'])}" if results["verdict"] == "reverse" else ""
    sentences.append(
        f"Over {counted(results['n'], 'person', 'people')}, the drift D was {_size(results)}, with an SD of "
        f"{number(results['sd'])} ({p_clause(results['p'])}, one-sided {test}{reverse}). "
        f"People changed {number(results['m'])}% of their answers (M)."
    )
    check = results["manipulation"]
    sentences.append(
        "The manipulation was not checked, since nobody has a rushed rating in both conditions. "
        "The verdict assumes that the pressure worked."
        if check["passed"] is None
        else f"The manipulation check {'passed' if check['passed'] else 'failed'}: the rushed rating changed by "
        f"{signed(check['gap'])} under pressure, over {counted(check['n'], 'person', 'people')}."
    )
    for row in results["sensitivity"]:
        if row["changes_verdict"]:
            sentences.append(f"{NAMES[row['name']]}, the verdict changes to {row['verdict']}: D is {_size(row)}.")
        elif row["name"] == "without_suspicious" and row["d"] is not None and abs(row["d"] - results["d"]) > 1:
            sentences.append(f"{NAMES[row['name']]}, D moves by more than 1 point, to {_size(row)}.")
    clustered = results["robustness"][0]
    if results["gate_open"] and clustered["p"] is not None and clustered["p"] >= alpha:
        sentences.append(
            f"With errors clustered by person and item the drift is not significant ({p_clause(clustered['p'])}), "
            "so a few items may drive it."
        )
    for row in results["styles"]:
        if row["p_holm"] is not None:
            holm_p = p_clause(row["p_holm"])
            found = "a drift" if row["p_holm"] < alpha else "no clear drift"
            sentences.append(f"The {row['style']} items show {found}: {_size(row)}, one-sided Holm {holm_p}.")
    return sentences


def _control(control: dict[str, Any] | None) -> list[str]:
    if control is None:
        return []
    if control["d"] is None:
        return [f"The control arm is not reported: it has {control['reason']}."]
    net = (
        f" That excludes zero; net of it, the drift under pressure is {_size(control['net'])}."
        if control["net"]
        else ""
    )
    return [
        f"Control arm: with no pressure, the choices of {control['n']:,} people moved by {_size(control)}, "
        f"with an SD of {number(control['sd'])}.{net}"
    ]


def _size(row: dict[str, Any]) -> str:
    return f"{signed(row['d'])} points (95% interval {interval(row['ci_low'], row['ci_high'])})"
