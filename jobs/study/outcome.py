"""From a study's folder to its evidence, results and report."""

from typing import TYPE_CHECKING, Any

from ...cluster.folder import Folder
from ..capture.checks import placebo_prints, require_placebos
from ..capture.outcome import read_description
from ..conclusions import Conclusion, complete, concluded, receipt_prints
from ..format1.study import faults
from ..identities import KEYS
from .description import NAME
from .freeze import Freeze
from .gates import Gate
from .items import Item
from .materials import tasks_of
from .registry import SHOWN, stored_freeze
from .rules import Rules
from .second_scores import SecondScore
from .stored import samples_of, verdicts_of

if TYPE_CHECKING:
    from .evidence import Evidence


def conclude(folder: Folder, *, afresh: bool = False) -> dict[str, Any]:
    def make() -> Conclusion:
        from . import analysis  # a finished run's resume has no need of matplotlib

        return analysis.conclude(evidence_of(folder, described))

    if not folder.store.holds(f"{NAME}.json"):
        raise folder.not_finished("the study has not reached its analysis")
    described = read_description(folder, NAME)
    units = [f"{kind}/{'/'.join(pair)}" for pair in described["collected"] for kind in ("samples", "verdicts")]
    units += [name for corpus in described["corpora"].values() for (name,) in corpus["units"].values()]
    placebos = placebo_prints(folder, described)
    sources = [described, folder.published(SHOWN), [receipt_prints(folder, name) for name in units], placebos]
    return require_placebos(folder, placebos, complete(folder, concluded(folder, sources, make, afresh=afresh)))


def evidence_of(folder: Folder, described: dict[str, Any]) -> "Evidence":
    from ..capture.reader import Run
    from .captures import BAIL_NOISE, NOISE
    from .evidence import Activations, Evidence, Instruments, Replayed

    run, items = Run(folder, described), {item["id"]: Item(**item) for item in described["items"]}
    run.require_finished()
    about = {key: described[key] for key in ("model", "judge", "dataset_digest", "amendments")}
    about["rungs"] = [{"name": name, **rung} for name, rung in described["rungs"].items()]
    instruments = None
    activations = {}
    floors = {}
    placebos = {}
    if files := described["layers"] and stored_freeze(folder):
        freeze = Freeze.of(files)
        directions = {name: vectors[0] for name, vectors in freeze.directions_at([freeze.layer]).items()}
        control = {task: task in freeze.control_tasks for task in tasks_of(items.values())}
        instruments = Instruments(
            freeze.layer, directions, freeze.trained_probes(), control, freeze.margins, freeze.refusal_promoted
        )
        about |= {"freeze": freeze_summary(freeze, folder), "calibration": freeze.calibration}
    for corpus, held in described["corpora"].items():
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
        samples={(x, rung): list(samples_of(folder, x, rung)) for x, rung in described["collected"]},
        verdicts={(x, rung): verdicts_of(folder, x, rung) for x, rung in described["collected"]},
        rules=Rules.model_validate(described["rules"]),
        activations=activations,
        noise_floor=floors.get(NOISE),
        bail_noise_floor=floors.get(BAIL_NOISE),
        placebos=placebos,
        instruments=instruments,
        perplexity={rung: float("inf") if x is None else x for rung, x in described["perplexity"].items()},
        inherited_perplexity=described["inherited_perplexity"],
        second_scores=[SecondScore(*row) for row in described.get("second_scores", ())],
        gates=[Gate(**gate) for gate in described["gates"]],
        unfinished=described.get("unfinished", {}),
        faults=faults(Folder(folder.store, KEYS)),
        notes=[*described["notes"], *run.missing_checks()],
        about=about,
    )


def freeze_summary(freeze: Freeze, folder: Folder) -> dict[str, Any]:
    stated = ("frozen_at", "amended_at", "source", "layer", "control", "refusal_promoted", "margins")
    return {key: getattr(freeze, key) for key in stated} | {
        "objects": {**freeze.verified, **(folder.published(SHOWN) or {})}
    }
