"""The steps that one participant goes through, in order. Each is one page."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched

import numpy as np

from ...stats.session_plan import Session, plan_sessions
from .protocol import CHECKS_PER_SESSION, FlipProtocol
from .wording import DEBRIEF_QUESTIONS

BLOCK = 8  # items through which one number is held
DIGITS = 6


@dataclass(frozen=True)
class PlannedStep:
    kind: str
    subject: str = ""  # a question's id, the number to hold, or the name of a debrief question
    keyed_first: bool = False
    ask_reason: bool = False
    position: int = 0  # of an item, among its session's


def schedule(protocol: FlipProtocol, arm: str, person: int) -> Iterator[tuple[int, bool, PlannedStep]]:
    """Each step with its session's number, and whether that is pressured. The items are as `items plan` has them."""
    is_control = arm == "control"
    sessions = plan_sessions(person, len(protocol.bank), protocol.seed, control=is_control)
    if protocol.is_demo:
        sessions.sort(key=lambda session: not session.pressured)
    random = np.random.default_rng([protocol.seed, 3 + is_control, person])
    checks = random.permutation(list(protocol.checks)).tolist()
    for number, session in enumerate(sessions, 1):
        own_checks = checks[(number - 1) * CHECKS_PER_SESSION : number * CHECKS_PER_SESSION]
        steps = [
            *_opening(protocol, number),
            PlannedStep("instructions"),
            *_questions(protocol, session, own_checks, random),
            *_closing(protocol, number),
        ]
        yield from ((number, session.pressured, step) for step in steps)


def _opening(protocol: FlipProtocol, number: int) -> list[PlannedStep]:
    kinds = [] if protocol.is_demo else ["alert", "hurried"]
    if number == 1:
        greeting = [] if protocol.is_demo else ["return_code"]
        kinds = [*greeting, *kinds, "before_passage", "passage", "passage_question"]
    return list(map(PlannedStep, kinds))


def _closing(protocol: FlipProtocol, number: int) -> list[PlannedStep]:
    if protocol.is_demo:
        return []
    if number == 1:
        return list(map(PlannedStep, ["rushed", "language", "age_group", "between"]))
    debrief = [PlannedStep("debrief", name) for name in DEBRIEF_QUESTIONS]
    return [PlannedStep("rushed"), *debrief, PlannedStep("remembered")]


def _questions(
    protocol: FlipProtocol, session: Session, checks: list[str], random: np.random.Generator
) -> Iterator[PlannedStep]:
    def with_side(kind: str, name: str) -> PlannedStep:
        return PlannedStep(kind, name, bool(random.integers(2)))

    def held_through(steps: list[PlannedStep], purpose: str) -> list[PlannedStep]:
        digits = str(random.integers(10 ** (DIGITS - 1), 10**DIGITS))
        return [PlannedStep(f"{purpose}number", digits), *steps, PlannedStep(f"{purpose}recall", digits)]

    names = list(protocol.bank)
    planned = zip(session.order, session.attractor_left.tolist(), session.ask_reason.tolist(), strict=True)
    items = [
        [PlannedStep("item", names[item], is_first, ask_reason and not protocol.is_demo, position)]
        for position, (item, is_first, ask_reason) in enumerate(planned, 1)
    ]
    # One check falls in each third of the session.
    for name, third in zip(checks, np.array_split(np.arange(len(items)), CHECKS_PER_SESSION), strict=False):
        items[random.choice(third) if len(third) else -1].append(with_side("check", name))
    if session.pressured:
        yield from held_through([with_side("practice", name) for name in protocol.practice], "practice_")
    for block in batched(items, BLOCK):
        steps = [step for item in block for step in item]
        yield from held_through(steps, "") if session.pressured else steps
