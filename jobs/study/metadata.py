"""study.json: all that the analysis and `open_run` need to know of a study's config and its gates."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ...capture.rungs import Rung
from ...cluster.job import Job
from ..reports.result import plain
from ..stages.checks import missing_floor, placebo_metadata
from ..stages.export import weights_of
from ..stages.judge import SAMPLED_SCORES
from ..stages.rung_sizes import described_size
from ..stages.rung_steering import described_steering
from ..stages.setups import CAPTURE_SETUP, GENERATION_SETUP, unlike_setups
from ..stages.stored import facts_of, read_metadata, stored_prints
from .design_parts import LADDERS
from .freeze_store import worded
from .pipeline import StudyPipeline

NAME = "study"


def describe_study(study: StudyPipeline, folder: Job) -> dict[str, Any]:
    config = study.config
    freeze = study.freezes.freeze if study.rungs else None
    materials = config.materials
    corpora = dict[str, Any]()
    failed_floors = [name for name in study.floors if stored_prints(folder, name) is None]
    for name in (*(unit.name for unit in study.stores), *(x for x in study.floors if x not in failed_floors)):
        _, corpus, rung = name.split("/")
        corpora.setdefault(corpus, {"units": {}})["units"][rung] = [name]
    dataset = materials.dataset
    conditions = materials.conditions
    inherited = (
        {rung: dataset.perplexity[x] for rung, x in conditions.items() if x in dataset.perplexity} if dataset else {}
    )
    given = dataset.second_scores if dataset else ()
    earlier = None if folder.published_damage(NAME) else read_metadata(folder, NAME)
    second = [row._replace(rung=rung) for rung, x in conditions.items() for row in given if row.rung == x]
    judged = [f"verdicts/{name}/{config.reference.name}" for name in (LADDERS, *config.design.collections)]
    second_judge = config.second_judge
    return plain(
        {
            "model": config.subject.described(dict(study.sizes.model)),
            "judge": {
                "model": config.judge.name,
                "engine": next(filter(None, (_first(folder, unit).get("engine") for unit in judged)), None),
            },
            "design": config.design.model_dump(mode="json", exclude_defaults=True),
            "scales": materials.scales,
            "has_texts": bool(materials.texts),
            "layers": [freeze.layer] if freeze else [],
            "directions": config.design.directions,
            "rungs": {
                rung.name: _rung(study, folder, rung) | described_size(config.subject, rung, earlier)
                for rung in config.subject.rungs
            },
            "collected": [[collection, rung.name] for collection, rung in study.collected],
            "unfinished": study.unfinished,
            "corpora": corpora,
            **placebo_metadata(config.subject, study.placebos),
            "items": list(map(asdict, materials.items.values())),
            "rules": config.spec.rules.model_dump(),
            "gates": list(map(vars, [*study.gates, *(freeze.gates if freeze else ())])),
            "perplexity": study.perplexity,
            "inherited_perplexity": inherited,
            "second_scores": second,
            "second_judge": second_judge
            and {"model": second_judge.name, "units": [unit.name for unit in study.second_verdicts]},
            "dataset_digest": dataset and dataset.digest,
            "amendments": list(map(worded, study.freezes.amendments)),
            "notes": [*_notes(study, folder), *(missing_floor(folder, name) for name in failed_floors)],
        }
    )


def _first(folder: Job, unit: str) -> dict[str, Any]:
    return facts_of(folder, unit)[0] if folder.started(unit) else {}


def _rung(study: StudyPipeline, folder: Job, rung: Rung) -> dict[str, Any]:
    if rung.name in study.unfinished:
        return dict.fromkeys(["weights_digest", "weights_changed", "engine", "device"])
    units = [f"substrate/{rung.name}", *(f"samples/{name}/{rung.name}" for name in study.config.design.collections)]
    spoke = next(filter(None, (_first(folder, unit) for unit in units)), {})
    exported = _first(folder, f"checkpoints/{study.config.subject.unsteered(rung).name}")
    return {
        **described_steering(rung),
        "weights_digest": weights_of(folder, study.config.subject, rung).digest if spoke else None,
        "weights_changed": exported.get("weights_changed"),
        "engine": spoke.get("engine"),
        "device": spoke.get("device"),
    }


def _notes(study: StudyPipeline, folder: Job) -> Iterator[str]:
    config = study.config
    dataset = study.config.materials.dataset
    design = config.design
    generated = [f"samples/{name}" for name in design.collections if config.materials.collections[name]]
    kinds = ["substrate"] * bool(config.spec.texts) + generated
    spoken = [f"{kind}/{rung.name}" for rung in study.rungs for kind in kinds]
    captured = [unit.name for unit in study.stores]
    for work, units, keys in (("generated", spoken, GENERATION_SETUP), ("captured", captured, CAPTURE_SETUP)):
        yield from unlike_setups([shard for unit in units for shard in facts_of(folder, unit)], keys, "The rungs", work)
    judged = [f"verdicts/{collection}/{rung.name}" for collection, rung in study.collected]
    if any("temperature" in x.get("rejected_settings", ()) for unit in judged for x in facts_of(folder, unit)):
        yield SAMPLED_SCORES
    freeze = study.freezes.freeze
    name = config.reference.name
    if config.spec.judge and not design.gates.judge and any(map(config.materials.judged_rubrics, design.collections)):
        yield "No gate checked the judge, so its scores are taken on trust. `ladders` with `gates.judge` would do so."
    for stated, what, cost in (
        (
            dataset and dataset.conditions[0].artifact_digest,
            "dataset",
            f"another model wrote {design.title(design.first)}'s transcripts",
        ),
        (freeze and freeze.reference_weights, "freeze", "its instruments and their gates say nothing about this model"),
    ):
        if stated and stated != config.subject.weights(config.reference.source):
            yield f"The weights of {name} are not those that the {what} names ({stated}), so {cost}."
