"""study.json: all that the analysis and `open_run` need to know of a study's config and its gates."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ...capture.rungs import Rung
from ...cluster.folder import Folder
from ..capture.checks import missing_floor, stored_prints
from ..capture.outcome import SETUP
from ..results import plain
from .registry import worded
from .spec import DIRECTIONS
from .stages import CONFIRMATORY, Study
from .stored import facts_of

NAME = "study"


def describe(study: Study, folder: Folder) -> dict[str, Any]:
    design, freeze = study.design, study.registry.freeze if study.rungs else None
    materials, corpora = design.materials, dict[str, Any]()
    failed_floors = [name for name in study.floors if stored_prints(folder, name) is None]
    for name in (*(unit.name for unit in study.stores), *(x for x in study.floors if x not in failed_floors)):
        _, corpus, rung = name.split("/")
        corpora.setdefault(corpus, {"units": {}})["units"][rung] = [name]
    placebos: dict[str, dict[str, list[str]]] = {}
    for (corpus, rung), units in study.placebos.items():
        placebos.setdefault(corpus, {})[rung] = [unit.name for unit in units]
    dataset, conditions = materials.dataset, materials.conditions
    inherited = (
        {rung: dataset.perplexity[x] for rung, x in conditions.items() if x in dataset.perplexity} if dataset else {}
    )
    given = dataset.second_scores if dataset else ()
    second = [row._replace(rung=rung) for rung, x in conditions.items() for row in given if row.rung == x]
    return plain(
        {
            "model": design.subject.described(dict(study.sizes.model)),
            "judge": {
                "model": design.voices.judge_name,
                "engine": _first(folder, f"verdicts/ladders/{design.reference.name}").get("engine"),
            },
            "layers": [freeze.layer] if freeze else [],
            "directions": DIRECTIONS,
            "rungs": {rung.name: _rung(study, folder, rung) for rung in design.subject.rungs},
            "collected": [[collection, rung.name] for collection, rung in study.collected],
            "unfinished": study.unfinished,
            "corpora": corpora,
            "placebos": design.spec.placebos,
            "placebo_units": placebos,
            "items": list(map(asdict, materials.items.values())),
            "rules": design.spec.rules.model_dump(),
            "gates": list(map(vars, [*study.gates, *(freeze.gates if freeze else ())])),
            "perplexity": study.perplexity,
            "inherited_perplexity": inherited,
            "second_scores": second,
            "dataset_digest": dataset and dataset.digest,
            "amendments": list(map(worded, study.registry.amendments)),
            "notes": [*_notes(study, folder), *(missing_floor(folder, name) for name in failed_floors)],
        }
    )


def _first(folder: Folder, unit: str) -> dict[str, Any]:
    return facts_of(folder, unit)[0] if folder.started(unit) else {}


def _rung(study: Study, folder: Folder, rung: Rung) -> dict[str, Any]:
    if rung.name in study.unfinished:
        return dict.fromkeys(["weights_digest", "weights_changed", "engine", "device"])
    spoke = _first(folder, f"substrate/{rung.name}")
    return {
        "weights_digest": study.talks.weights(rung).digest if spoke else None,
        "weights_changed": _first(folder, f"checkpoints/{rung.name}").get("weights_changed"),
        "engine": spoke.get("engine"),
        "device": spoke.get("device"),
    }


def _notes(study: Study, folder: Folder) -> Iterator[str]:
    design, dataset = study.design, study.design.materials.dataset
    generated = [x for x in CONFIRMATORY if design.materials.collections[x]]
    spoken = [
        f"{kind}/{rung.name}" for rung in study.rungs for kind in ("substrate", *(f"samples/{x}" for x in generated))
    ]
    captured = [unit.name for unit in study.stores]
    for work, units, keys in (("generated", spoken, ("engine", "version", "device")), ("captured", captured, SETUP)):
        facts = [shard for unit in units for shard in facts_of(folder, unit)]
        for key in keys:
            if len(used := sorted({str(shard.get(key)) for shard in facts})) > 1:
                yield (
                    f"The rungs were not all {work} alike ({key}: {'; '.join(used)}). "
                    "That alone moves the numbers a little, so a small change may not be quantization."
                )
    judged = [f"verdicts/{collection}/{rung.name}" for collection, rung in study.collected]
    if any("temperature" in x.get("rejected_settings", ()) for unit in judged for x in facts_of(folder, unit)):
        yield "The judge's server rejected `temperature`, so its scores were sampled, and another run's would differ."
    freeze, name = study.registry.freeze, design.reference.name
    for stated, what, cost in (
        (dataset and dataset.conditions[0].artifact_digest, "dataset", "another model wrote Study 1's transcripts"),
        (freeze and freeze.made_for, "freeze", "its instruments and their gates say nothing about this model"),
    ):
        if stated and stated != design.subject.weights(design.reference.source):
            yield f"The weights of {name} are not those that the {what} names ({stated}), so {cost}."
