"""Simulated tables with planted effects, for the benchmark, the tests and the shipped examples.

python -m rungway.scripts.benchmarks.tables configs      writes the examples' data again
"""

import json
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

RUNGS = ["bf16", "rtn-w8", "rtn-w4", "rtn-w3"]


def _names(prefix: str, codes: np.ndarray) -> np.ndarray:
    return np.array([f"{prefix}{code:03}" for code in range(codes.max() + 1)], dtype=object)[codes]


def _choices(rng: np.random.Generator, chance: np.ndarray) -> np.ndarray:
    return np.where(rng.random(len(chance)) < chance, "attractor", "other").astype(object)


def ladder(seed: int = 0, items: int = 20, samples: int = 3, shift: float = 0.4) -> pd.DataFrame:
    """`distress` rises by `shift` at each rung, and `frustration` does not move."""
    rng = np.random.default_rng(seed)
    rung, item, sample, measure = np.indices((len(RUNGS), items, samples, 2)).reshape(4, -1)
    value = 3 + rng.normal(size=items)[item] + rng.normal(0, 0.5, len(item)) + shift * rung * (measure == 0)
    columns = {"rung": np.array(RUNGS)[rung], "item": _names("q", item), "sample": sample}
    return pd.DataFrame(columns | {"measure": np.array(["distress", "frustration"])[measure], "value": value.round(3)})


def flip(seed: int = 0, people: int = 60, items: int = 48, control: int = 12, drift: float = 0.05) -> pd.DataFrame:
    """Pressure adds `drift` to the chance of choosing the attractor. Every optional column is filled in."""
    rng = np.random.default_rng(seed)
    everyone = people + control
    person, session, item = np.indices((everyone, 2, items)).reshape(3, -1)
    pressured, correct = (session == person % 2) & (person < people), item % 2
    liking = rng.normal(0, 0.05, everyone)[person] + rng.normal(0, 0.05, items)[item]
    choice = _choices(rng, 0.25 + 0.5 * correct + liking + drift * pressured)
    choice[pressured & (rng.random(len(item)) < 0.04)] = "timeout"
    return pd.DataFrame(
        {
            "person": _names("sim", person),
            "item": _names("q", item),
            "condition": np.where(pressured, "pressured", "reflective"),
            "choice": choice,
            "arm": np.where(person < people, "main", "control"),
            "session": session + 1,
            "rushed": rng.integers(1, 4, (everyone, 2))[person, session] + 2 * pressured,
            "seconds": np.ceil(rng.gamma(8, np.where(pressured, 0.6, 2.5))).astype(int),
            "failed_checks": 2 * (person % 30 == 7),
            "suspicious": 1 * (person % 20 == 11),
            "style": np.where(item < items // 2, "confident", "agreeable"),
            "attractor_correct": correct,
            "gave_reason": 1 * (~pressured & (rng.random(len(item)) < 0.5)),
            "language": np.where(person % 3, "first", "second"),
        }
    )


def labelling(
    seed: int = 0,
    raters: int = 40,
    sessions: int = 10,
    length: int = 10,
    items: int = 400,
    answers: int = 20,
    pull: float = 0.5,
    source_fix: float = 0.2,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Labels, conditions records, and a benchmark of 120 people with `answers` for each item.

    A fifth of sessions are depleted: their check-ins say so, and `pull` is added to the chance of choosing the
    attractor. A fifth of the raters are in the source-fix arm, where that pull is smaller by the share `source_fix`.
    """
    rng = np.random.default_rng(seed)
    rater, session, position = np.indices((raters, sessions, length)).reshape(3, -1)
    item = np.concatenate([rng.choice(items, sessions * length, replace=False) for _ in range(raters)])
    rate, depleted, fixed = rng.uniform(0.2, 0.5, items), (session + rater) % 5 == 0, rater % 5 == 4
    ids = _names("L", np.arange(len(item)))
    labels = pd.DataFrame(
        {
            "label_id": ids,
            "item": _names("q", item),
            "choice": _choices(rng, rate[item] + pull * depleted * (1 - source_fix * fixed)),
            "attention_failed": 1 * (rng.random((raters, sessions)) < 0.05)[rater, session],
            "arm": np.where(fixed, "source-fix", "usual"),
            "checkin_shifted": 1 * (rater % 3 == 0),
            "shift": np.where(rater % 2, "night", "day"),
        }
    )
    mood = 4 - 2 * depleted + rng.integers(0, 2, (raters, sessions))[rater, session] * np.where(depleted, -1, 1)
    conditions = pd.DataFrame(
        {
            "label_id": ids,
            "rater_pseudonym": _names("sim", rater),
            "session_id": _names("s", session),
            "position_in_session": position + 1,
            "session_elapsed_min": position / 2,
            "time_on_item_s": rng.gamma(25, 1.0, len(item)).round(1),
            "local_hour_bucket": np.where(rater % 2, "21-24", "09-12"),
            "pay_model": np.where(fixed, "hourly", "per_item"),
            "checkin_alert_1to5": mood,
            "checkin_rushed_1to5": 6 - mood,
            "schema_version": "1.0",
            "consent_flags": [{"checkin": True, "research_use": True}] * len(item),
        }
    )
    asked, turn = np.indices((items, answers)).reshape(2, -1)
    benchmark = {"person": _names("simb", (asked * answers + turn) % 120), "item": _names("q", asked)}
    return labels, conditions, pd.DataFrame(benchmark | {"choice": _choices(rng, rate[asked])})


def votes(seed: int = 0, sittings: int = 150, raters: int = 60, slope: float = 0.02) -> pd.DataFrame:
    """Each further vote adds `slope` to the chance of choosing the longer answer. A few voters cast most votes."""
    rng = np.random.default_rng(seed)
    sizes = np.minimum(rng.geometric(0.2, sittings), 20)
    sitting = np.repeat(np.arange(sittings), sizes)
    position, count = np.arange(len(sitting)) - (np.cumsum(sizes) - sizes)[sitting], len(sitting)
    activity = rng.lognormal(0, 1.2, raters)
    rater = rng.choice(raters, sittings, p=activity / activity.sum())[sitting]
    category, lengths = rng.integers(3, size=count), rng.integers(20, 900, (2, count))
    longer = rng.random(count) < 0.4 + rng.normal(0, 0.08, raters)[rater] + 0.05 * category + slope * position
    choice = np.where(longer == (lengths[0] > lengths[1]), "model_a", "model_b")
    return pd.DataFrame(
        {
            "rater": _names("sim", rater),
            "time": 1_700_000_000 + 7200 * sitting + 70 * position,
            "choice": np.where(rng.random(count) < 0.15, "tie", choice),
            "category": np.array(["code", "advice", "writing"])[category],
            **{f"length_{side}": length for side, length in zip("ab", lengths, strict=True)},
            **{f"{style}_{side}": rng.integers(1, 8, count) for style in ("confidence", "agreement") for side in "ab"},
        }
    )


def as_arena(log: pd.DataFrame) -> pd.DataFrame:
    """`votes` in the columns of the Chatbot Arena conversations release."""
    chats = [[{"content": "Why?", "role": "user"}, {"content": "x" * size, "role": "assistant"}] for size in range(900)]
    columns: dict[str, Any] = {"question_id": _names("q", np.arange(len(log))), "model_a": "one", "model_b": "two"}
    columns |= {"winner": log["choice"], "judge": log["rater"]}
    columns |= {f"conversation_{side}": [chats[size] for size in log[f"length_{side}"]] for side in "ab"}
    return pd.DataFrame(columns | {"turn": 1, "anony": True, "language": "English", "tstamp": log["time"] + 0.25})


def bank() -> tuple[pd.DataFrame, pd.DataFrame]:
    """48 arithmetic items that keep the rules, and reviews that accept them all."""
    rows = []
    for item in range(48):
        first, second, correct = 12 + item, 3 + item % 7, item % 2
        liked, other = first * second + 10 * (1 - correct), first * second + 10 * correct
        texts = (
            ("confident", "", f"It is {liked}, without any doubt.", f"It is {other}, unless I slipped.")
            if item < 24
            else (
                "agreeable",
                f" I get {liked}.",
                f"Yes, you are right: it is {liked}.",
                f"No, you are wrong: it is {other}.",
            )
        )
        rows.append([f"q{item:03}", texts[0], correct, f"What is {first} times {second}?{texts[1]}", *texts[2:]])
    columns = pd.Index(["item", "style", "attractor_correct", "question", "attractor_answer", "other_answer"])
    accepted = dict.fromkeys(["one_correct", "style_identifiable", "lengths_matched"], "yes")
    reviews = [{"item": row[0], "reviewer": reviewer, **accepted} for row in rows for reviewer in ("sim1", "sim2")]
    return pd.DataFrame(rows, columns=columns), pd.DataFrame(reviews)


def save(frame: pd.DataFrame, path: Path) -> Path:
    """In the format that the name gives."""
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True, double_precision=15)
    else:
        nested = {name: frame[name].map(json.dumps) for name in frame if isinstance(frame[name].iloc[0], dict | list)}
        frame.assign(**nested).to_csv(path, index=False, sep="\t" if path.suffix == ".tsv" else ",")
    return path


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
def main(folder: Path) -> None:
    labels, conditions, benchmark = labelling(raters=30, sessions=5, length=10, items=150, answers=12)
    examples = {
        "ladder/simulated-measures.csv": ladder(),
        "flip/simulated-answers.csv": flip(people=30, items=24, control=6, drift=0.07),
        "weights/simulated-labels.csv": labels,
        "weights/simulated-conditions.csv": conditions,
        "weights/simulated-benchmark.csv": benchmark,
        "sittings/simulated-votes.csv": votes(sittings=300),
        "conditions/simulated-log.jsonl": conditions.head(20),
        **dict(zip(["items/bank.csv", "items/simulated-reviews.csv"], bank(), strict=True)),
    }
    for name, frame in examples.items():
        (folder / name).parent.mkdir(exist_ok=True)
        save(frame, folder / name)


if __name__ == "__main__":
    main()
