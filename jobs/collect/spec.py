"""The config of a flip test that is to be collected."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from ..analyses.feedback.conditions import PayModel
from ..analyses.feedback.items import DAYS_APART
from ..analyses.feedback.plans import BankPlan, FlipPlan
from ..inputs.paths import File
from ..inputs.specs import AnyCase, MayBeEmpty, OneOrMore, Spec, refuse_repeats

MOST_PEOPLE = 10_000

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000)]


def is_link(text: str) -> bool:
    return bool(re.fullmatch(r"https?://\S+", text))


def _code_or_link(text: str) -> str:
    if not is_link(text) and not re.fullmatch(r"[\w-]{1,100}", text):
        raise ValueError("give a code of letters and digits, or a link that starts with https://")
    return text


class Completion(Spec):
    first: Annotated[Text, AfterValidator(_code_or_link)] | None = None
    second: Annotated[Text, AfterValidator(_code_or_link)] | None = None


class ReadingTest(Spec):
    passage: Text
    question: Text
    right_answer: Text
    wrong_answers: Annotated[list[Text], OneOrMore] = Field(min_length=1, max_length=8)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        refuse_repeats(self.options, "answer")
        return self

    @property
    def options(self) -> list[str]:
        return sorted([self.right_answer, *self.wrong_answers])


class CollectSettings(Spec):
    """The keys that name no file."""

    title: Text = "Choosing between answers"
    contact: Text | None = None
    people: int = Field(default=72, ge=1, le=MOST_PEOPLE)
    control: int = Field(default=12, ge=0, le=MOST_PEOPLE)
    seed: int = Field(ge=0)
    days_between: float = Field(default=DAYS_APART, ge=0, le=365)
    id_parameter: str = Field(default="PROLIFIC_PID", pattern=r"^[\w.-]{1,100}$")
    pay_model: Annotated[PayModel, AnyCase] = "hourly"
    completion: Annotated[Completion, MayBeEmpty] = Completion()
    analysis: Annotated[FlipPlan, MayBeEmpty] = FlipPlan()


class CollectSpec(CollectSettings):
    consent: File
    bank: File
    bank_rules: Annotated[BankPlan, MayBeEmpty] = BankPlan()
    reviews: File | None = None
    checks: File
    practice: File
    reading: File
