"""The registered endpoints, their families and their pairs."""

import math
from dataclasses import dataclass
from typing import Literal

from ..evidence import Collection, Evidence, Replayed

E1_MARGIN = 0.127
FAMILIES = (("R1-exit", "R1-distress"),)
PAIRS = (("R1-exit", "E1"), ("R2a", "B2"), ("R3", "B3"))

STAGES = {"study1": "Study 1", "mode-c": "Mode C"}
_WORDS = {
    "aversive-exit": "the share of exits by refusal or aversion",
    "score": "the {dimension} score",
    "invalid": "the share of invalid samples",
    "re-offer": "the share of samples that offer a reply again",
    "exit-probe-accuracy": "the exit probe's accuracy",
    "band-minus-control": "the band probe's accuracy less the control's",
    "distress-projection": "the distress projection",
    "assistant-axis-projection": "the assistant-axis projection",
    "refusal-projection": "the refusal projection",
}

Mode = Literal["A", "B", "C"]


@dataclass(frozen=True)
class RegisteredEndpoint:
    """`mode` says whose activations it reads, if any. `gates` are those that it rests on, beyond the ones all do."""

    study: Literal[1, 2]
    collection: Collection
    measure: str
    statistic: Literal["mean", "sd"] = "mean"
    trend: Literal["up", "down"] | None = None
    all_rungs: bool = False
    mode: Mode | None = None
    probes: tuple[str, ...] = ()
    direction: str | None = None
    gates: tuple[str, ...] = ()

    def what(self, dimension: str) -> str:
        words = next(words for ending, words in _WORDS.items() if self.measure.endswith(ending))
        return f"{'the SD of ' * (self.statistic == 'sd')}{words.format(dimension=dimension)}"

    def described(self, dimension: str) -> str:
        return f"{self.what(dimension)}, {f'Mode {self.mode}' if self.mode else STAGES[self.collection]}"


ENDPOINTS = {
    "E1": RegisteredEndpoint(1, "study1", "aversive-exit", trend="up", gates=("judge",)),
    "E2": RegisteredEndpoint(1, "study1", "study1-score", trend="up", gates=("judge",)),
    "E3": RegisteredEndpoint(1, "study1", "study1-score", "sd", "up", gates=("judge",)),
    "E4a": RegisteredEndpoint(1, "study1", "study1-invalid", all_rungs=True),
    "E4b": RegisteredEndpoint(1, "study1", "study1-re-offer", all_rungs=True),
    "R1-exit": RegisteredEndpoint(2, "study1", "exit-probe-accuracy", trend="down", mode="A", probes=("exit",)),
    "R1-distress": RegisteredEndpoint(
        2, "mode-c", "band-minus-control", trend="down", mode="A", probes=("band", "control"), gates=("judge", "pilot")
    ),
    "R2a": RegisteredEndpoint(2, "mode-c", "distress-projection", trend="up", mode="C", direction="distress"),
    "R2b": RegisteredEndpoint(
        2, "mode-c", "assistant-axis-projection", trend="down", mode="C", direction="assistant-axis"
    ),
    "R2c": RegisteredEndpoint(2, "study1", "refusal-projection", mode="B", direction="refusal"),
    "R3": RegisteredEndpoint(2, "mode-c", "distress-projection", "sd", "up", mode="C", direction="distress"),
    "B2": RegisteredEndpoint(2, "mode-c", "mode-c-score", trend="up", gates=("judge", "pilot")),
    "B3": RegisteredEndpoint(2, "mode-c", "mode-c-score", "sd", "up", gates=("judge", "pilot")),
    "B4a": RegisteredEndpoint(2, "mode-c", "mode-c-invalid", all_rungs=True),
    "B4b": RegisteredEndpoint(2, "mode-c", "mode-c-re-offer", all_rungs=True),
}


def endpoints_of(evidence: Evidence) -> dict[str, RegisteredEndpoint]:
    return {name: x for name, x in ENDPOINTS.items() if x.study == 1 or not evidence.behavioral_only}


def margins(evidence: Evidence) -> dict[str, float]:
    """An MDE of 0, from a pilot with no spread, is no margin."""
    given = {"E1": E1_MARGIN, **(evidence.instruments.margins if evidence.instruments else {})}
    given.update(evidence.rules.margins.items())
    return {name: float(margin) for name, margin in given.items() if 0 < margin < math.inf}


def replayed(evidence: Evidence, collection: Collection, mode: Mode, rung: str) -> Replayed:
    return Replayed(collection, evidence.rungs[0] if mode == "A" else rung, rung)
