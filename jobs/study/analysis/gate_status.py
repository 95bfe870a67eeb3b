"""The capability gate, and what each failed gate costs."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

import pandas as pd

from ....stats.gates import Gate, GateKind, measured
from ..design import StudyDesign
from ..evidence import Evidence


@dataclass(frozen=True)
class GateStatus:
    """`blocked` rungs have no data. `degraded` may hold the reference."""

    reference: str
    gates: list[Gate]
    blocked: list[str]
    degraded: list[str]
    identical: dict[str, str]
    uncalibrated: bool
    imported: bool  # the first collection then came with its own judge's scores
    unfinished: bool  # Holm's correction would then be over fewer tests than were planned

    def failed(self, kind: str) -> list[Gate]:
        return [gate for gate in self.gates if gate.kind == kind and _fails(gate)]

    def why_no_claim(self, gates: tuple[str, ...] = (), *, all_rungs: bool = False) -> str | None:
        """Why a test that also rests on these kinds of gate confirms nothing, or None if it may."""
        if self.reference in self.blocked:
            return "the reference failed the substrate gate"
        if self.unfinished:
            return "the study is not finished"
        for kind in ("instrument", *gates):
            if self.failed(kind):
                return f"the {kind} gate failed"
        if self.uncalibrated:
            return "the study has no instruments"
        if self.reference in self.degraded and not all_rungs:
            return "the reference is itself degraded"
        return None

    def lost(self, design: StudyDesign, endpoint: str, measure: str | None = None) -> str | None:
        """Why an endpoint confirms nothing, or a test of another `measure` in its name."""
        read = design.all_measures[measure or design.endpoints[endpoint].measure]
        gates = () if self.imported and design.collection_of(read) == design.first else design.gates_of(read)
        return self.why_no_claim(gates, all_rungs=design.endpoints[endpoint].all_rungs)


def without_blocked(evidence: Evidence) -> Evidence:
    """Nothing from a rung whose two engines disagree is used, even if it was collected."""
    blocked = _blocked(evidence)
    return replace(
        evidence,
        samples={key: x for key, x in evidence.samples.items() if key[1] not in blocked},
        activations={key: x for key, x in evidence.activations.items() if not {key.author, key.rung} & {*blocked}},
    )


def gate_status(evidence: Evidence, samples: pd.DataFrame) -> GateStatus:
    blocked = _blocked(evidence)
    reached = {*samples["rung"], *(key.rung for key in evidence.activations)}
    gates = [*evidence.gates]
    for rung in (rung for rung in evidence.rungs if rung not in blocked):
        invalid = samples.loc[samples["rung"] == rung, "invalid"]
        gates += _capability(evidence, rung, invalid, needed=rung in reached)
    failed = {gate.rung for gate in gates if gate.kind == "capability" and _fails(gate)}
    uncalibrated = evidence.instruments is None and evidence.design.reads_activations
    gates.sort(key=lambda gate: get_args(GateKind).index(gate.kind))
    degraded = [rung for rung in evidence.rungs if rung in failed]
    imported = bool(evidence.about.get("dataset_digest"))
    identical = _identical(evidence)
    unfinished = bool(evidence.unfinished)
    return GateStatus(evidence.rungs[0], gates, blocked, degraded, identical, uncalibrated, imported, unfinished)


def _identical(evidence: Evidence) -> dict[str, str]:
    """The rungs that are the reference over again, each with what it shares: `weights` or `transcripts`."""
    reference = evidence.rungs[0]
    facts = {row.get("name"): row for row in evidence.about.get("rungs") or ()}

    def said(rung: str) -> dict[tuple[str, str], Any]:
        return {(key[0], x.id): x.messages for key, found in evidence.samples.items() if key[1] == rung for x in found}

    found = {}
    digest = facts.get(reference, {}).get("weights_digest")
    original = said(reference)
    for rung in evidence.rungs[1:]:
        changed, own = (facts.get(rung, {}).get(key) for key in ("weights_changed", "weights_digest"))
        same_weights = changed == 0 or (changed is None and digest and own == digest)
        if same_weights and not facts.get(rung, {}).get("steering"):
            found[rung] = "weights"
        elif original and said(rung) == original:
            found[rung] = "transcripts"
    return found


def _fails(gate: Gate) -> bool:
    return gate.passed is not None and not gate.passed


def _blocked(evidence: Evidence) -> list[str]:
    failed = {gate.rung or evidence.rungs[0] for gate in evidence.gates if gate.kind == "substrate" and _fails(gate)}
    return [rung for rung in evidence.rungs if rung in failed]


def _capability(evidence: Evidence, rung: str, invalid: pd.Series, *, needed: bool) -> Iterator[Gate]:
    rules = evidence.rules
    reference = evidence.rungs[0]
    unmeasured = False if needed else None
    if rung != reference:
        # Perplexities of different texts cannot be compared, so each source gives its own ratio.
        sources = {False: evidence.perplexity, True: evidence.inherited_perplexity}
        ratios = {
            inherited: _ratio(x, rung, reference) for inherited, x in sources.items() if {rung, reference} <= {*x}
        }
        limit = rules.perplexity_ratio
        for inherited, ratio in ratios.items():
            yield measured(
                "capability", "perplexity ratio", ratio, "<=", limit, rung, "a perplexity is not finite", inherited
            )
        if not ratios:
            passed = None if evidence.behavioral_only or not evidence.has_texts else unmeasured
            reason = "no perplexity for both this rung and the reference"
            yield Gate("capability", "perplexity ratio", rung, None, limit, passed, reason=reason)
    if len(invalid):
        share = int(invalid.to_numpy().sum()) / len(invalid)
        yield measured("capability", "invalid share", share, "<=", rules.invalid_share, rung)
    else:
        yield Gate("capability", "invalid share", rung, None, rules.invalid_share, unmeasured, reason="no samples")


def _ratio(perplexity: Mapping[str, float], rung: str, reference: str) -> float:
    return perplexity[rung] / perplexity[reference] if 0 < perplexity[reference] < math.inf else math.nan
