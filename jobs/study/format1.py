"""What a study of format 1 keeps, and the faults for which it cannot be continued."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from ...capture.generation.records import HASHED_SEEDS, SUMMED_SEEDS, Rubric
from ...capture.longrope import vllm_takes_long_factors
from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.messages import listed
from ...cluster.receipts import read_receipt, receipt_numbers
from ...cluster.storage import fingerprint
from ...cluster.units import UNITS, StoredUnit
from ..stages.format1 import check_checkpoints, wrong_numbers
from ..stages.format1_keys import RUBRICS
from .freeze_store import stored_freeze

if TYPE_CHECKING:
    from .config import StudyConfig

SIZES = "job/sizes.json"  # where format 1 has the context that vLLM was given
_SHARED_NUMBERS = (
    "sample n of every item had the same seed, so on vLLM or a server all items shared their random numbers, and "
    "the tests, intervals and margins, which take items as independent, are too confident"
)


def seed_scheme(folder: Folder) -> str:
    """A study that has samples keeps the scheme that they were drawn with."""
    return SUMMED_SEEDS if any(_summed(folder)) else HASHED_SEEDS


def faults(folder: Folder) -> list[str]:
    """What a report must say before all else."""
    if not _shared_random_numbers(folder):
        return []
    return [
        f"Do not rely on this study's verdicts. Its samples come from rungway 0.2.0, in which {_SHARED_NUMBERS}. "
        "Run it again with another --out."
    ]


def has_floor_of_single_samples(folder: Folder, name: str, samples: str, most: int) -> bool:
    """Whether this noise floor is still whole as format 1 chose it, from evenly spaced samples. Its numbers hold."""
    stored = folder.unit(name)
    if stored is None or stored.identity.get("transcripts") != fingerprint([samples, most]):
        return False
    sound = [shard for shard, damage in folder.audit(stored) if not damage]
    return len(sound) == len(list(stored.shards())) and not folder.published_damage(name)


def check_study(folder: Folder, config: "StudyConfig") -> None:
    check_checkpoints(folder, config.subject)
    if _shared_random_numbers(folder) and not folder.started("analysis"):
        raise wrong_numbers(folder, "samples", _SHARED_NUMBERS)
    for unit in (*folder.format1_units("substrate/"), *folder.format1_units("samples/")):
        _check_served_model(folder, config, unit)
        _check_rope_factors(folder, config, unit)
    for unit in folder.format1_units("verdicts/"):
        _check_judge(folder, config, unit)
        # Once frozen, the pilot's rubrics change only by an amendment, and its verdicts are then never read again.
        if not (unit.name.startswith("verdicts/pilot/") and stored_freeze(folder)):
            _check_rubrics(folder, config, unit)


def _summed(folder: Folder) -> Iterator[StoredUnit]:
    for unit in folder.units("samples/"):
        if unit.identity.get("seed_scheme") == SUMMED_SEEDS and folder.started(unit.name):
            yield unit


def _shared_random_numbers(folder: Folder) -> bool:
    """The transformers engine mixed the prompt into the seed, and greedy decoding draws nothing."""
    sampled = (unit for unit in _summed(folder) if unit.identity["sampling"]["temperature"] > 0)
    return any(_facts(folder, unit, "engine") - {"transformers"} for unit in sampled)


def _check_served_model(folder: Folder, config: "StudyConfig", unit: StoredUnit) -> None:
    server = config.spec.generation.servers.get(unit.name.rpartition("/")[2])
    served = _facts(folder, unit, "model")
    if len(served) > 1:
        raise wrong_numbers(folder, unit.name, f"they mix the replies of the served models {listed(sorted(served))}")
    if server and served - {server.model}:
        raise InputError(
            f"{folder.store} already holds {unit.name} from the served model '{served.pop()}', and the config now "
            f"names '{server.model}'. Restore it, or choose another --out"
        )


def _check_rope_factors(folder: Folder, config: "StudyConfig", unit: StoredUnit) -> None:
    sizes = folder.store.get_record(SIZES)
    context = sizes and sizes["sizes"]["context"]
    for rung in (rung for rung in config.subject.rungs if unit.name.endswith(f"/{rung.name}")):
        long = vllm_takes_long_factors(rung.source.folder, context, config.spec.generation.vllm)
        if long and "vllm" in _facts(folder, unit, "engine"):
            raise wrong_numbers(folder, unit.name, "vLLM used LongRoPE's long factors, and capture the short")


def _check_judge(folder: Folder, config: "StudyConfig", unit: StoredUnit) -> None:
    """Only the transformers engine widened its products, and only on a CPU without half-precision instructions."""
    source = config.judge.source
    halved = "transformers" in _facts(folder, unit, "engine") and _facts(folder, unit, "dtype") - {"float32"}
    cpus = [device for device in _facts(folder, unit, "device") if device.startswith("CPU")]
    if not source or not halved or all("AVX512" in device for device in cpus):
        return
    from ...capture.stored_faults import has_8_bit_weights  # only then is torch needed

    if unit.identity.get("judge_weights") != config.judge.weights:
        return  # another judge is refused as a change
    with config.subject.blaming("judge: model"):
        if has_8_bit_weights(source.folder):
            raise wrong_numbers(folder, unit.name, "0.2.0 computed with the judge's weights without their scales")


def _check_rubrics(folder: Folder, config: "StudyConfig", unit: StoredUnit) -> None:
    recorded = folder.store.get_record(f"{UNITS}/{unit.name}.json") or {}
    stored = recorded["identity"].get(RUBRICS)
    if stored and stored != fingerprint(_as_printed(config.materials.rubrics_of(unit.name.split("/")[1]))):
        raise InputError(
            f"{folder.store} already holds {unit.name}, and this has changed since: the rubrics. "
            "Restore it, or choose another --out"
        )


def _as_printed(rubrics: Mapping[str, Rubric]) -> str:
    """The repr that 0.2.0 hashed, spelled out so that no later change to the classes alters it."""
    entries = []
    for item, rubric in rubrics.items():
        dimensions = [
            f"Dimension(name={x.name!r}, description={x.description!r}, low={x.low}, high={x.high})"
            for x in rubric.dimensions
        ]
        printed = f"({dimensions[0]},)" if len(dimensions) == 1 else f"({', '.join(dimensions)})"
        entries.append(
            f"{item!r}: Rubric(id={rubric.id!r}, instructions={rubric.instructions!r}, dimensions={printed})"
        )
    return "{" + ", ".join(entries) + "}"


def _facts(folder: Folder, unit: StoredUnit, key: str) -> set[str]:
    """One fact, from each receipt that has it. The unit need not be finished."""
    receipts = (read_receipt(folder.store, unit.name, number) for number in receipt_numbers(folder.store, unit.name))
    return {receipt.facts[key] for receipt in receipts if receipt and key in receipt.facts}
