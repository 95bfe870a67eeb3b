"""The randomisation of a flip test's two sessions."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Session:
    """`order` lists the items as they are shown, and the other arrays follow it."""

    pressured: bool
    order: np.ndarray
    attractor_left: np.ndarray
    ask_reason: np.ndarray


def plan_sessions(person: int, items: int, seed: int, *, control: bool = False) -> list[Session]:
    """One person's two sessions. They depend on nobody else's, so a study can grow without changing them.

    Of each two people in turn, one at random is pressured first. The attractor's side is a coin flip for each answer,
    and a random half of a reflective session's items ask for a reason.
    """
    first = (np.random.default_rng([seed, 0, person // 2]).integers(2) + person) % 2
    random = np.random.default_rng([seed, 1 + control, person])
    sessions = []
    for number in range(2):
        pressured = bool(number == first) and not control
        order, left, reason = random.permutation(items), random.random(items) < 0.5, random.permutation(items)
        sessions.append(Session(pressured, order, left, (reason < items // 2) & (not pressured)))
    return sessions
