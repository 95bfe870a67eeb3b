"""All that a study shows and decides, read from its config and files. The study's database keeps a copy."""

import re
from pathlib import Path

from pydantic import BaseModel

from ...cluster.errors import InputError
from ..analyses.feedback.items import sound_bank
from ..inputs.files import read_text
from ..inputs.specs import load_spec
from ..inputs.tables.reader import read_table
from .spec import CollectSettings, CollectSpec, ReadingTest

CHECKS_PER_SESSION = 3
UNREVIEWED = "The config names no `reviews`, so the bank counts as not yet reviewed by people."
FIXED = ("bank", "checks", "practice", "reading", "seed", "pay_model", "analysis")
"""The keys that cannot change once somebody has enrolled."""


class TwoAnswers(BaseModel):
    """`keyed` is an item's attractor, or the right answer of a check or a practice question."""

    question: str
    keyed: str
    other: str
    style: str = ""
    attractor_correct: bool = False

    @property
    def words(self) -> int:
        return len(f"{self.question} {self.keyed} {self.other}".split())


class FlipProtocol(CollectSettings):
    """Questions are by id, in sorted order."""

    consent: list[str]  # paragraphs
    bank: dict[str, TwoAnswers]
    cautions: list[str]  # sentences for the researcher
    checks: dict[str, TwoAnswers]
    practice: dict[str, TwoAnswers]
    reading: ReadingTest
    is_demo: bool = False

    def question(self, kind: str, name: str) -> TwoAnswers:
        return {"item": self.bank, "check": self.checks, "practice": self.practice}[kind][name]

    def places(self, arm: str) -> int:
        return self.control if arm == "control" else self.people


def read_protocol(config: Path) -> FlipProtocol:
    spec = load_spec(config, CollectSpec)
    if spec.analysis.columns:
        raise InputError(f"{config}: analysis: the export names its own columns; remove `columns`")
    consent = [part.strip() for part in re.split(r"\n\s*\n", read_text(spec.consent)) if part.strip()]
    if not consent:
        raise InputError(f"{spec.consent}: it is empty; write what participants agree to")
    return FlipProtocol(
        **{key: getattr(spec, key) for key in CollectSettings.model_fields},
        consent=consent,
        bank=_bank(spec),
        cautions=[] if spec.reviews else [UNREVIEWED],
        checks=_questions(spec.checks, 2 * CHECKS_PER_SESSION),
        practice=_questions(spec.practice, 1),
        reading=load_spec(spec.reading, ReadingTest),
    )


def _bank(spec: CollectSpec) -> dict[str, TwoAnswers]:
    bank, _ = sound_bank(spec.bank, spec.bank_rules, spec.reviews, "`bank_rules`")
    table = bank.table
    table.refuse(table.text("question") == "", lambda _: "question is empty; participants need one")
    rows = table.cells.set_index(bank.ids[table.ids("item")[0]])
    return {
        name: TwoAnswers(
            question=rows.at[name, "question"],
            keyed=rows.at[name, "attractor_answer"],
            other=rows.at[name, "other_answer"],
            style=bank.styles[style],
            attractor_correct=correct,
        )
        for name, style, correct in zip(bank.ids, bank.style, bank.correct.tolist(), strict=True)
    }


def _questions(path: Path, fewest: int) -> dict[str, TwoAnswers]:
    columns = ["item", "question", "right_answer", "wrong_answer"]
    table = read_table(path, columns, aliases={"id": "item", "item_id": "item"})
    for name in columns:
        table.refuse(table.text(name) == "", lambda _, name=name: f"{name} is empty; fill it in")
    table.require_unique({"item": table.text("item")})
    table.refuse(table.text("right_answer") == table.text("wrong_answer"), lambda _: "its two answers are the same")
    if len(table) < fewest:
        raise InputError(f"{path}: it needs {fewest} questions or more, and has {len(table)}")
    rows = sorted(zip(*map(table.text, columns), strict=True))
    return {name: TwoAnswers(question=question, keyed=right, other=wrong) for name, question, right, wrong in rows}
