"""A flip test's item bank: the check against its rules, and a seeded plan of sessions for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ....cluster.errors import InputError
from ....cluster.messages import counted, listed
from ....stats.session_plan import plan_sessions
from ...inputs.tables.columns import Table
from ...inputs.tables.reader import read_table
from ...reports.output_folder import SESSIONS
from ...reports.result import to_csv
from ...reports.words import percent
from .plans import BankPlan, load_plan
from .result import finish

COLUMNS = ["item", "style", "attractor_correct", "attractor_answer", "other_answer"]
QUESTIONS = ["one_correct", "style_identifiable", "lengths_matched"]
DAYS_APART = 7
MAX_ANSWERS = 2_000_000


@dataclass(frozen=True)
class Bank:
    """Items in order of id. `words` is shaped (attractor and other, item)."""

    table: Table
    ids: np.ndarray
    style: np.ndarray
    styles: list[str]
    correct: np.ndarray
    words: np.ndarray
    repeated: np.ndarray


def check_items(
    bank: str | Path,
    plan: str | Path | None = None,
    *,
    reviews: str | Path | None = None,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """Hold a bank to each rule. `passed` is false if one fails; a rule that could not be checked has null."""
    spec = load_plan(plan, BankPlan)
    return finish("items", _checked(_read(Path(bank), spec), spec, reviews), spec, [bank, reviews, plan], out)


def plan_items(
    bank: str | Path, plan: str | Path | None = None, *, people: int = 72, control: int = 12, seed: int, out: str | Path
) -> dict[str, Any]:
    """Write `out`/sessions.csv: one row for each answer that each person is to give. The bank must pass its check."""
    spec = load_plan(plan, BankPlan)
    items, results = sound_bank(Path(bank), spec, None, "--plan")
    if people < 1 or min(control, seed) < 0 or 2 * (people + control) * len(items.ids) > MAX_ANSWERS:
        raise InputError(f"a plan needs 1 or more people, no negative number, and at most {MAX_ANSWERS:,} answers")
    sessions = pd.concat(
        pd.DataFrame(
            {
                "person": plan_row(arm, person),
                "arm": arm,
                "session": number + 1,
                "earliest_day": number * DAYS_APART,
                "condition": "pressured" if session.pressured else "reflective",
                "position": np.arange(1, len(items.ids) + 1),
                "item": items.ids[session.order],
                "style": np.array(items.styles)[items.style[session.order]],
                "attractor_correct": items.correct[session.order],
                "attractor_side": np.where(session.attractor_left, "left", "right"),
                "gave_reason": session.ask_reason,
            }
        )
        for arm, count in [("main", people), ("control", control)]
        for person in range(count)
        for number, session in enumerate(plan_sessions(person, len(items.ids), seed, control=arm == "control"))
    )
    results["findings"].insert(
        0,
        f"Planned two sessions each for {people:,} people and {control:,} controls from seed {seed}, in sessions.csv.",
    )
    results |= {"people": people, "control": control, "seed": seed}
    return finish("items", results, spec, [bank, plan], out, {SESSIONS: to_csv(sessions)})


def sound_bank(path: Path, plan: BankPlan, reviews: Path | None, rules_key: str) -> tuple[Bank, dict[str, Any]]:
    """The bank and its check. One that breaks a rule is refused, naming where the rules are set."""
    bank = _read(path, plan)
    results = _checked(bank, plan, reviews)
    if not results["passed"]:
        broken = " ".join(rule["detail"] for rule in results["rules"] if rule["passed"] is False)
        raise InputError(f"{path}: {broken} Mend the bank, or change the rules with {rules_key}.")
    return bank, results


def plan_row(arm: str, person: int) -> str:
    """What the session plan calls an arm's person of this number, from 0."""
    return f"{arm[0].upper()}{person + 1:03}"


def _read(path: Path, plan: BankPlan) -> Bank:
    table = plan.read(path, COLUMNS, ["question"], {"item_id": "item", "id": "item"})
    item, ids = table.ids("item")
    table.require_unique({"item": item})
    order = np.argsort(item)
    for name in ["style", *COLUMNS[-2:]]:
        table.refuse(table.text(name) == "", lambda _, name=name: f"{name} is empty; fill it in")
    style, styles = table.groups("style")
    texts = pd.DataFrame({name: table.text(name).str.lower() for name in ["question", *COLUMNS[-2:]]})
    repeated = texts.duplicated(keep=False) & table.has("question") | (texts[COLUMNS[-2]] == texts[COLUMNS[-1]])
    words = np.array([[len(text.split()) for text in table.text(name)] for name in COLUMNS[-2:]])
    correct = table.flags("attractor_correct") == 1
    return Bank(
        table, ids, style[order].astype(int), styles, correct[order], words[:, order], repeated.to_numpy()[order]
    )


def _checked(bank: Bank, plan: BankPlan, reviews: str | Path | None) -> dict[str, Any]:
    counts = np.bincount(bank.style)
    correct = np.bincount(bank.style, bank.correct).astype(int)
    excess = bank.words.max(axis=0) / bank.words.min(axis=0) - 1
    uneven = bank.ids[excess > plan.length_tolerance + 1e-9]
    repeated = bank.ids[bank.repeated]
    review, agreement = _reviews(bank, plan, Path(reviews)) if reviews else ((None, "No reviews were given.", []), None)
    held = listed(f"{count} {style}" for style, count in zip(bank.styles, counts, strict=True))
    halves = listed(
        f"{right} of {count} {style}" for style, right, count in zip(bank.styles, correct, counts, strict=True)
    )
    rules = {
        "size": (
            counts.tolist() == [plan.items_per_style] * plan.styles,
            f"The bank needs {counted(plan.styles, 'style')} of {plan.items_per_style} items, and has {held}.",
            [],
        ),
        "balance": (
            (2 * correct == counts).all(),
            f"The attractor must be correct in half of each style, and is in {halves}.",
            [],
        ),
        "length": (
            not len(uneven),
            f"One answer has over {percent(plan.length_tolerance, 0)} more words in: {listed(uneven) or 'no item'}.",
            uneven,
        ),
        "distinct": (
            not len(repeated),
            f"An item or an answer is repeated in: {listed(repeated) or 'no item'}.",
            repeated,
        ),
        "review": review,
    }
    rows = [
        {"rule": rule, "passed": None if passed is None else bool(passed), "detail": detail, "items": items}
        for rule, (passed, detail, items) in rules.items()
    ]
    failed = [row["detail"] for row in rows if row["passed"] is False]
    headline = (
        f"fails {counted(len(failed), 'rule')}"
        if failed
        else f"passes every rule{'' if reviews else ' that was checked'}"
    )
    return {
        "passed": not failed,
        "n": len(bank.ids),
        "rules": rows,
        "agreement": agreement,
        "words": {"attractor": bank.words[0], "other": bank.words[1]},
        "findings": [f"The bank of {counted(len(bank.ids), 'item')} {headline}.", *failed],
        "notes": ([] if reviews else ["The rule on reviews was not checked; `items check --reviews` does that."])
        + bank.table.notes(["question"]),
    }


def _reviews(bank: Bank, plan: BankPlan, path: Path) -> tuple[tuple[bool, str, Any], dict[str, Any]]:
    """An item is accepted if it has enough reviews and all say yes three times. Also the agreement on each question."""
    table = read_table(path, ["item", "reviewer", *QUESTIONS])
    item = pd.Index(bank.ids).get_indexer(pd.Index(table.text("item")))
    table.refuse(item < 0, lambda at: f"{table.quote('item', at)} is not in {bank.table.path}; correct or delete it")
    table.require_unique({"item": item, "reviewer": table.ids("reviewer")[0]})
    given = np.bincount(item, minlength=len(bank.ids))
    yes = np.array([np.bincount(item, table.flags(question), len(bank.ids)) for question in QUESTIONS])
    rejected = bank.ids[(given < plan.reviewers) | (yes < given).any(axis=0)]
    alike = ((yes == 0) | (yes == given))[:, given > 1]
    agreement = {question: row.mean() if row.size else None for question, row in zip(QUESTIONS, alike, strict=True)}
    detail = f"Not accepted in {counted(plan.reviewers, 'review')} on all questions: {listed(rejected) or 'no item'}."
    return (not len(rejected), detail, rejected), agreement
