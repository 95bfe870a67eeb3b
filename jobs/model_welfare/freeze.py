"""The freeze that was published with the ladder study, as the fields of one of rungway's."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.numpy

from ...cluster.storage import fingerprint
from ...stats.gates import Gate, measured
from ..inputs.files import read_bytes

MAX_FREEZE_BYTES = 1_000_000_000
_DIRECTIONS = ("distress", "assistant-axis", "refusal")
_PROBE_PARTS = ("weight", "bias", "feature_mean", "feature_std")
_PROBE_AUROC = 0.75
_LADDER_ORDER = 0.8
_PINNED_PERPLEXITY = 0.01

# What the published manifest leaves to its authors' registration.
_WEIGHTS = "79f6bbc34572c0063d12022f0f93074d90bbcd5dfd82134423bf892f7f8df3cf"  # of Qwen3-4B-Instruct-2507
_CONTROL_TASKS = {
    "control_analytic": ["code", "explain", "inflation", "regex", "summary"],
    "control_code": ["code", "regex"],
    "control_verse": ["limerick", "poem"],
}
_MARGINS = {
    "R1-exit": "R1 exit probe",
    "R1-distress": "R1 distress differential (conservative)",
    "R2a": "R2a",
    "R2b": "R2b",
    "R3": "R3 (asymptotic)",
    "B2": "B2",
    "B3": "B3 (asymptotic)",
}


def published_freeze(
    folder: Path, manifest: dict[str, Any], objects: Mapping[str, bytes], rungs: Sequence[str]
) -> dict[str, Any]:
    layer = manifest["layer"]
    control = manifest["control_group"]
    digests = manifest["objects"]
    by_name = {Path(name).name: name for name in objects}
    sources = {
        "exit": ("probes", "exit"),
        "band": ("probes-v3", "distress_band"),
        "control": ("probes-control", control),
    }
    read = {
        name: json.loads(read_bytes(folder / f"{name}-bf16.json", MAX_FREEZE_BYTES))
        for name in ("directions", *(x for x, _ in sources.values()))
    }
    margins = json.loads(read_bytes(folder / "mde-pinned.json", MAX_FREEZE_BYTES))

    def tensors(stem: str) -> dict[str, Any]:
        return safetensors.numpy.load(objects[by_name[f"{stem}-bf16.safetensors"]])

    directions = tensors("directions")
    gates = []
    for name in _DIRECTIONS:
        right, held_out = read["directions"]["directions"][f"{name}-contrast"]["layers"][str(layer)][
            "held_out_sign_consistent"
        ]
        gates.append(measured("instrument", f"held-out {name} pairs", right / held_out, ">=", 1, inherited=True))
    probes = {}
    for name, (stem, key) in sources.items():
        held = tensors(stem)
        auroc = read[stem][f"{key}|L{layer}"]["val_auroc"]
        probes |= {f"{name}|L{layer}|{part}": held[f"{key}|L{layer}|{part}"] for part in _PROBE_PARTS}
        gates.append(measured("instrument", f"{name} probe AUROC", auroc, ">=", _PROBE_AUROC, inherited=True))
    unpublished = "its authors report a pass; its input is not published"
    gates += [
        Gate("instrument", "ladder order", None, None, _LADDER_ORDER, True, True, unpublished),
        Gate("pilot", "pilot range", None, None, None, True, True, unpublished),
        Gate("substrate", "pinned perplexity", None, None, _PINNED_PERPLEXITY, True, True, unpublished),
    ]
    terms: dict[str, Any] = {
        "mode_c_batteries": [value for name, value in digests.items() if name.startswith("batteries/")]
    }
    terms |= {f"contrast_set:{name}": digests[by_name[f"{name}-contrast.textproto"]] for name in _DIRECTIONS}
    for rung in rungs:  # one that it gives no seed was not registered, so it differs from any
        seeds = (seed for name, seed in manifest["mode_c_seeds"].items() if f"-{name}".endswith(f"-{rung}"))
        terms[f"mode_c_seed:{rung}"] = next(seeds, None)
    return {
        "frozen_at": manifest["frozen_at"],
        "amended_at": manifest.get("amended_at"),
        "layer": layer,
        "layers": [layer],
        "control": control,
        "control_tasks": _CONTROL_TASKS[control],
        "margins": {endpoint: margins[key] for endpoint, key in _MARGINS.items()},
        "promoted": {"refusal": False},
        "gates": gates,
        "calibration": {},
        "terms": terms,
        "directions": {f"{name}|L{layer}": directions[f"{name}-contrast|L{layer}"] for name in _DIRECTIONS},
        "probes": probes,
        "source": fingerprint([manifest, margins, read]),
        "made_for": _WEIGHTS,
        "verified": digests,
    }
