"""From a study's folder to its evidence, results and report."""

from typing import TYPE_CHECKING, Any

from ...capture.generation.records import SecondScore
from ...cluster.folder import Folder
from ...stats.gates import Gate
from ..inputs.batteries import Item
from ..reports.result import Result
from ..reports.run_folder import write_run_result
from ..stages.checks import stored_placebos
from ..stages.identity_keys import KEYS
from ..stages.stored import read_metadata, receipt_prints, samples_of, verdicts_of
from .format1 import faults
from .freeze import Freeze
from .freeze_store import SHOWN, stored_freeze
from .materials import tasks_of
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
    return write_run_result(folder, sources, make, afresh=afresh, lacking=lacking)


def evidence_of(folder: Folder, metadata: dict[str, Any]) -> "Evidence":
    from ..stages.activations import Run
    from .captures import BAIL_NOISE, NOISE
    from .evidence import Activations, Evidence, Instruments, Replayed

    run = Run(folder, metadata)
    items = {item["id"]: Item(**item) for item in metadata["items"]}
    run.require_finished()
    about = {key: metadata[key] for key in ("model", "judge", "dataset_digest", "amendments")}
    about["rungs"] = [{"name": name, **rung} for name, rung in metadata["rungs"].items()]
    instruments = None
    activations = {}
    floors = {}
    placebos = {}
    if files := metadata["layers"] and stored_freeze(folder):
        freeze = Freeze.of(files)
        directions = {name: vectors[0] for name, vectors in freeze.directions_at([freeze.layer]).items()}
        control = {task: task in freeze.control_tasks for task in tasks_of(items.values())}
        instruments = Instruments(
            freeze.layer, directions, freeze.trained_probes(), control, freeze.margins, freeze.refusal_promoted
        )
        about |= {"freeze": freeze_summary(freeze, folder), "calibration": freeze.calibration}
    for corpus, held in metadata["corpora"].items():
        collection, _, author = corpus.partition(".")
        for rung in held["units"]:
            turns = run.activations(corpus, rung).sel(layer=run.layers[0])
            if corpus in (NOISE, BAIL_NOISE):
                floors[corpus] = Activations(turns)
                continue
            key = Replayed(collection, author, rung)
            activations[key] = Activations(turns, run.token_projections(corpus, rung).sel(layer=run.layers[0]))
            if stores := run.placebos(corpus, rung):
                placebos[key] = [Activations(store.sel(layer=run.layers[0])) for store in stores]
    return Evidence(
        rungs=run.rungs,
        items=items,
        samples={(x, rung): list(samples_of(folder, x, rung)) for x, rung in metadata["collected"]},
        verdicts={(x, rung): verdicts_of(folder, x, rung) for x, rung in metadata["collected"]},
        rules=Rules.model_validate(metadata["rules"]),
        activations=activations,
        noise_floor=floors.get(NOISE),
        bail_noise_floor=floors.get(BAIL_NOISE),
        placebos=placebos,
        instruments=instruments,
        perplexity={rung: float("inf") if x is None else x for rung, x in metadata["perplexity"].items()},
        inherited_perplexity=metadata["inherited_perplexity"],
        second_scores=[SecondScore(*row) for row in metadata.get("second_scores", ())],
        gates=[Gate(**gate) for gate in metadata["gates"]],
        unfinished=metadata.get("unfinished", {}),
        faults=faults(Folder(folder.store, KEYS)),
        notes=[*metadata["notes"], *run.missing_checks()],
        about=about,
    )


def freeze_summary(freeze: Freeze, folder: Folder) -> dict[str, Any]:
    stated = ("frozen_at", "amended_at", "source", "layer", "control", "refusal_promoted", "margins")
    return {key: getattr(freeze, key) for key in stated} | {
        "objects": {**freeze.verified, **(folder.published(SHOWN) or {})}
    }
