"""From a study's folder to its evidence, results and report."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...capture.generation.records import SecondScore
from ...cluster.folder import Folder
from ...stats.gates import Gate
from ..inputs.batteries import Item
from ..reports.result import Result
from ..reports.run_folder import write_run_result
from ..stages.checks import stored_placebos
from ..stages.identity_keys import KEYS
from ..stages.stored import read_metadata, receipt_prints, samples_of, stored_prints, verdicts_of, why_unfinished
from .contents import tag_values
from .design import StudyDesign
from .format1 import faults
from .freeze import Freeze
from .freeze_store import SHOWN, stored_freeze
from .metadata import NAME
from .rules import Rules

if TYPE_CHECKING:
    from .evidence import Evidence


def finish_study(folder: Folder, *, afresh: bool = False) -> dict[str, Any]:
    def make() -> Result:
        from .analysis import study_result  # a finished run's resume has no need of matplotlib

        return study_result(evidence_of(folder, metadata))

    if not folder.store.holds(f"{NAME}.json"):
        raise folder.not_finished("the study has not reached its analysis")
    metadata = read_metadata(folder, NAME)
    units = [f"{kind}/{'/'.join(pair)}" for pair in metadata["collected"] for kind in ("samples", "verdicts")]
    units += [name for corpus in metadata["corpora"].values() for (name,) in corpus["units"].values()]
    placebos, lacking = stored_placebos(folder, metadata)
    sources = [metadata, folder.published(SHOWN), [receipt_prints(folder, name) for name in units], placebos]
    if second := {unit: stored_prints(folder, unit) for unit in _second_units(metadata)}:
        sources.append(second)
    if unjudged := [unit for unit, prints in second.items() if prints is None]:
        lacking = f"{folder.not_finished('the report lacks the second judge')}\n{why_unfinished(folder, unjudged)}"
    return write_run_result(folder, sources, make, afresh=afresh, lacking=lacking)


def described_evidence(metadata: dict[str, Any]) -> "Evidence":
    """All that needs no stored sample. A study that states no design has the preset's."""
    from .evidence import Evidence

    return Evidence(
        rungs=list(metadata["rungs"]),
        items={item["id"]: Item(**item) for item in metadata["items"]},
        samples={},
        verdicts={},
        rules=Rules.model_validate(metadata["rules"]),
        declared=StudyDesign.model_validate(metadata["design"]) if "design" in metadata else None,
        scales={name: (low, high) for name, (low, high) in metadata.get("scales", {}).items()},
        has_texts=metadata.get("has_texts", True),
    )


def evidence_of(folder: Folder, metadata: dict[str, Any]) -> "Evidence":
    from ..stages.activations import Run
    from .captures import BAIL_NOISE, NOISE
    from .evidence import Activations, Instruments, Replayed

    run = Run(folder, metadata)
    described = described_evidence(metadata)
    design = described.design
    run.require_finished()
    about = {key: metadata[key] for key in ("model", "judge", "dataset_digest", "amendments")}
    about["rungs"] = [{"name": name, **rung} for name, rung in metadata["rungs"].items()]
    instruments = None
    activations = {}
    floors = {}
    placebos = {}
    if files := metadata["layers"] and stored_freeze(folder):
        freeze = Freeze.of(files)
        directions = {name: x[0] for name, x in freeze.directions_at(design.directions, [freeze.layer]).items()}
        values = tag_values(described.items.values(), design.control.tag) if design.control else []
        control = {value: value in freeze.control_tasks for value in values}
        probes = {name: probe for name, probe in freeze.trained_probes().items() if name in design.all_probes}
        margins = {name: margin for name, margin in freeze.margins.items() if name in design.with_mde}
        instruments = Instruments(freeze.layer, directions, probes, control, margins, freeze.promoted)
        about |= {"freeze": freeze_summary(freeze, folder), "calibration": freeze.calibration}
    for corpus, held in metadata["corpora"].items():
        collection, _, author = corpus.partition(".")
        for rung in held["units"]:
            turns = run.activations(corpus, rung).sel(layer=run.layers[0])
            if corpus in (NOISE, BAIL_NOISE):
                floors[corpus] = Activations(turns)
                continue
            key = Replayed(collection, author, rung)
            tokens = run.token_projections(corpus, rung).sel(layer=run.layers[0]) if design.directions else None
            activations[key] = Activations(turns, tokens)
            if stores := run.placebos(corpus, rung):
                placebos[key] = [Activations(store.sel(layer=run.layers[0])) for store in stores]
    return replace(
        described,
        samples={(x, rung): list(samples_of(folder, x, rung)) for x, rung in metadata["collected"]},
        verdicts={(x, rung): verdicts_of(folder, x, rung) for x, rung in metadata["collected"]},
        activations=activations,
        noise_floor=floors.get(NOISE),
        bail_noise_floor=floors.get(BAIL_NOISE),
        placebos=placebos,
        instruments=instruments,
        perplexity={rung: float("inf") if x is None else x for rung, x in metadata["perplexity"].items()},
        inherited_perplexity=metadata["inherited_perplexity"],
        second_scores=_second_scores(folder, metadata, design.first),
        gates=[Gate(**gate) for gate in metadata["gates"]],
        unfinished=metadata.get("unfinished", {}),
        faults=faults(Folder(folder.store, KEYS)),
        notes=[*metadata["notes"], *run.missing_checks()],
        about=about,
    )


def freeze_summary(freeze: Freeze, folder: Folder) -> dict[str, Any]:
    stated = {key: getattr(freeze, key) for key in ("frozen_at", "amended_at", "source", "layer", "control")}
    if not freeze.width:
        stated["layer"] = None
    objects = {**freeze.verified, **(folder.published(SHOWN) or {})}
    return stated | freeze.promotions | {"margins": freeze.margins, "objects": objects}


def _second_units(metadata: dict[str, Any]) -> list[str]:
    return (metadata.get("second_judge") or {"units": []})["units"]


def _second_scores(folder: Folder, metadata: dict[str, Any], first: str) -> dict[str, list[SecondScore]]:
    """By collection: those that came with a dataset, and the second judge's once it has finished."""
    found = {first: [SecondScore(*row) for row in metadata.get("second_scores", ())]}
    units = _second_units(metadata)
    for unit in units if all(stored_prints(folder, unit) for unit in units) else ():
        prefix, collection, rung = unit.rsplit("/", 2)
        for verdict in verdicts_of(folder, collection, rung, prefix).values():
            item, _, sample = verdict.id.rpartition("#")
            row = SecondScore(metadata["second_judge"]["model"], rung, item, int(sample), verdict.scores or {})
            found.setdefault(collection, []).append(row)
    return found
