"""Checks that the parts of a design name each other rightly. Each refusal gives the keys that lead to the fault."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ...cluster.messages import hint
from ..inputs.specs import refuse
from .design import StudyDesign
from .design_parts import CONTROL, LADDERS, PILOT

Keys = Sequence[str | int]


def require_known(keys: Keys, names: Iterable[str | None], known: Collection[str], kind: str) -> None:
    """And each only once. None stands for a key that was left out."""
    given = [name for name in names if name is not None]
    for name in given:
        if name not in known:
            refuse(keys, f"there is no {kind} '{name}'; {hint(name, list(known)) if known else 'declare it'}")
        if given.count(name) > 1:
            refuse(keys, f"the {kind} '{name}' is listed twice; keep one")


def check_design(design: StudyDesign) -> None:
    _check_collections(design)
    _check_instruments(design)
    _check_measures(design)
    _check_endpoints(design)
    _check_tests(design)
    _check_hypotheses(design)


def _check_collection_of(design: StudyDesign, keys: Keys, entry: Any) -> None:
    if entry.collection is None and len(design.collections) > 1:
        refuse(keys, f"say which `collection` it reads: {', '.join(design.collections)}")
    require_known([*keys, "collection"], [entry.collection], design.collections, "collection")


def _check_collections(design: StudyDesign) -> None:
    spelled = [name.casefold().replace("-", "_") for name in design.collections]
    groups = [group for name in design.collections for group in design.groups(name)]
    for name, spelling in zip(design.collections, spelled, strict=True):
        if spelling in (PILOT, LADDERS) or "." in name:
            refuse(["collections", name], f"a collection's name has no dot, and is not {PILOT} or {LADDERS}; rename it")
        if spelled.count(spelling) > 1 or any(groups.count(group) > 1 for group in design.groups(name)):
            refuse(["collections", name], "another collection or group has this name, or nearly; rename one")
    require_known(["pilot"], [design.pilot], design.collections, "collection")


def _check_instruments(design: StudyDesign) -> None:
    if CONTROL in design.probes:
        refuse(["probes", CONTROL], "that is the control probe's name; declare it under `control`, or rename this one")
    for name, probe in design.probes.items():
        _check_collection_of(design, ["probes", name], probe)
    if design.control:
        _check_collection_of(design, ["control"], design.control)
        if not design.probes:
            refuse(["control"], "it is a control for `probes`, and there are none; remove it")
    gates = design.gates
    if gates.judge:
        _check_collection_of(design, ["gates", "judge"], gates.judge)
    if gates.pilot and not design.pilot:
        refuse(["gates", "pilot"], "there is no pilot; name the collection to pilot under `pilot`")
    require_known(["gates", "ladder_order"], [gates.ladder_order], design.directions, "direction")


def _check_measures(design: StudyDesign) -> None:
    for name, measure in design.measures.items():
        keys = ["measures", name]
        if name in design.given_measures:
            refuse(keys, "every study has a measure of this name; use that one, or rename this")
        require_known([*keys, "direction"], [measure.direction], design.directions, "direction")
        require_known([*keys, "probe"], [measure.probe], design.probes, "probe")
        if not measure.probe:
            _check_collection_of(design, keys, measure)
        elif measure.collection not in (None, design.collection_of(measure)):
            refuse([*keys, "collection"], f"its probe reads {design.collection_of(measure)}; remove this key")
        control = design.all_probes.get(CONTROL)
        if measure.minus_control and (not control or control.collection != design.collection_of(measure)):
            refuse(keys, f"`minus_control` needs a `control` on the collection {design.collection_of(measure)}")


def _check_endpoints(design: StudyDesign) -> None:
    for name, endpoint in design.endpoints.items():
        require_known(["endpoints", name, "measure"], [endpoint.measure], design.all_measures, "measure")
    probed = [design.measure_of(name).probe for name in design.endpoints]
    promoted = [design.measure_of(name).direction for name, x in design.endpoints.items() if x.promotion]
    for name, endpoint in design.endpoints.items():
        keys = ["endpoints", name]
        measure = design.measure_of(name)
        if measure.probe and (measure.probe == CONTROL or probed.count(measure.probe) > 1):
            refuse(keys, "each probe but the control may have one endpoint; remove this one")
        if measure.probe and endpoint.statistic == "sd":
            refuse([*keys, "statistic"], "a probe's endpoint is its mean accuracy; remove this key")
        if endpoint.style and not (measure.score and endpoint.statistic == "mean"):
            refuse([*keys, "style"], "only a mean score can be adjusted for style; remove this key")
        require_known([*keys, "promotion"], [endpoint.promotion], design.probes, "probe")
        if endpoint.promotion and (not measure.direction or promoted.count(measure.direction) > 1):
            refuse([*keys, "promotion"], "it is for one endpoint of a direction; remove this key")


def _check_tests(design: StudyDesign) -> None:
    for key in ("families", "trend_families"):
        require_known([key], (name for family in getattr(design, key) for name in family), design.endpoints, "endpoint")
    for place, pair in enumerate(design.pairs):
        require_known(["pairs", place], pair, design.endpoints, "endpoint")
        if [design.measure_of(name).reads_activations for name in pair] != [True, False]:
            refuse(["pairs", place], "a pair is an endpoint of a direction or a probe, and then one of behaviour")
        for name in (name for name in pair if not design.endpoints[name].margin or design.endpoints[name].exploratory):
            refuse(["pairs", place], f"'{name}' needs a `margin`, such as mde, and cannot be exploratory")
    for name, flip in design.flips.items():
        require_known(["flips", name], [flip.endpoint], design.endpoints, "endpoint")
        require_known(["flips", name], [flip.measure], design.all_measures, "measure")
        measure = design.all_measures[design.flipped(name)]
        if design.endpoints[flip.endpoint].exploratory:
            refuse(["flips", name], f"'{flip.endpoint}' is exploratory, and a test of flips is confirmatory")
        if not measure.score and not measure.exit:
            refuse(["flips", name], "only a measure of `score` or `exit` can flip")


def _check_hypotheses(design: StudyDesign) -> None:
    for name, hypothesis in design.hypotheses.items():
        keys = ["hypotheses", name]
        require_known(keys, [*hypothesis.contrasts, *hypothesis.trends], design.endpoints, "endpoint")
        require_known(keys, hypothesis.flips, design.flips, "test of flips")
        for endpoint in (x for x in hypothesis.contrasts if design.endpoints[x].exploratory):
            refuse(keys, f"'{endpoint}' is exploratory, so it can support no hypothesis")
        for endpoint in (x for x in hypothesis.trends if not design.endpoints[x].trend):
            refuse(keys, f"'{endpoint}' predicts no trend; give it `trend: up` or `trend: down`")
        families = [{*hypothesis.trends} & {*family} for family in design.trend_families]
        if any(shared not in (set(), {*hypothesis.trends}) for shared in families):
            refuse(keys, "its trends must be corrected together; put them in one of `trend_families`")
        if hypothesis.dissociation and not design.pairs:
            refuse(keys, "a dissociation needs `pairs`")
    flips = (flip for hypothesis in design.hypotheses.values() for flip in hypothesis.flips)
    require_known(["hypotheses"], flips, design.flips, "test of flips")
