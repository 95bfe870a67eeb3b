"""Reads the freeze that a config names: another run's, or the one published with the ladder study."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError

from ...cluster.errors import InputError
from ...cluster.storage import digest, fingerprint
from .freeze import FORMAT, MANIFEST, MODE_C, PROBE_PARTS, Freeze, mode_c_seed, sealed
from .gates import Gate
from .rules import Rules
from .spec import DIRECTIONS

MAX_BYTES = 1_000_000_000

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


def read_freeze(path: Path, rungs: Sequence[str]) -> Freeze:
    """Every digest in it is verified. `path` is the manifest, its folder, or a run folder."""
    manifest_path = _manifest(path)
    text = _read(manifest_path)
    try:
        manifest = json.loads(text)
        objects = _verified(manifest_path, manifest["objects"])
        if "format" not in manifest:
            return _published(manifest_path.parent, manifest, objects, rungs)
        if manifest["format"] > FORMAT:
            raise InputError(f"{manifest_path} has format {manifest['format']}, which needs a newer rungway")
        if sealed(manifest) != text:
            raise InputError(f"{manifest_path} has been edited since it was frozen; restore it")
        own = Freeze.of({MANIFEST: text, **objects})
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, SafetensorError) as error:
        raise InputError(f"{manifest_path}: not a study's freeze ({type(error).__name__}: {error})") from None
    gates = [replace(gate, inherited=True) for gate in own.gates]
    return replace(own, gates=gates, source=digest(text), verified={**own.verified, **manifest["objects"]})


def frozen_files(path: Path) -> dict[str, Path]:
    """What another machine needs of a freeze, by where it must lie. The manifest comes first."""
    manifest = _manifest(path).absolute()
    names = json.loads(_read(manifest))["objects"]
    root = _root(manifest, names)
    paths = [manifest, *manifest.parent.glob("*.json"), *(root / name for name in names)]
    return {str(file.relative_to(root)): file for file in paths}


def _manifest(path: Path) -> Path:
    return next((x for x in (path / MANIFEST, path / "freeze" / MANIFEST) if x.is_file()), path)


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than {MAX_BYTES:,} bytes, so it cannot be part of a freeze")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; a freeze needs every file that its {MANIFEST} names") from None


def _root(manifest: Path, names: Mapping[str, str]) -> Path:
    """The published manifest names its files from a folder above its own."""
    return max(manifest.absolute().parents, key=lambda folder: sum((folder / name).is_file() for name in names))


def _verified(manifest: Path, digests: Mapping[str, str]) -> dict[str, bytes]:
    root = _root(manifest, digests)
    files = {name: _read(root / name) for name in digests}
    for name in (name for name, data in files.items() if digest(data) != digests[name]):
        raise InputError(f"{root / name} has changed since {manifest} froze it; restore it")
    return files


def _published(folder: Path, manifest: dict[str, Any], objects: Mapping[str, bytes], rungs: Sequence[str]) -> Freeze:
    layer, control, digests = manifest["layer"], manifest["control_group"], manifest["objects"]
    by_name = {Path(name).name: name for name in objects}
    sources = {
        "exit": ("probes", "exit"),
        "band": ("probes-v3", "distress_band"),
        "control": ("probes-control", control),
    }
    read = {
        name: json.loads(_read(folder / f"{name}-bf16.json"))
        for name in ("directions", *(x for x, _ in sources.values()))
    }
    margins = json.loads(_read(folder / "mde-pinned.json"))

    def tensors(stem: str) -> dict[str, Any]:
        return safetensors.numpy.load(objects[by_name[f"{stem}-bf16.safetensors"]])

    directions = tensors("directions")
    gates, rules = [], Rules()
    for name in DIRECTIONS:
        right, held_out = read["directions"]["directions"][f"{name}-contrast"]["layers"][str(layer)][
            "held_out_sign_consistent"
        ]
        gates.append(Gate("instrument", f"held-out {name} pairs", None, right / held_out, 1, right == held_out, True))
    probes = {}
    for name, (stem, key) in sources.items():
        held, auroc = tensors(stem), read[stem][f"{key}|L{layer}"]["val_auroc"]
        probes |= {f"{name}|L{layer}|{part}": held[f"{key}|L{layer}|{part}"] for part in PROBE_PARTS}
        gates.append(
            Gate("instrument", f"{name} probe AUROC", None, auroc, rules.probe_auroc, auroc >= rules.probe_auroc, True)
        )
    unpublished = "its authors report a pass; its input is not published"
    gates += [
        Gate("instrument", "ladder order", None, None, rules.ladder_order, True, True, unpublished),
        Gate("pilot", "pilot range", None, None, None, True, True, unpublished),
        Gate("substrate", "pinned perplexity", None, None, rules.pinned_perplexity, True, True, unpublished),
    ]
    terms: dict[str, Any] = {MODE_C: [value for name, value in digests.items() if name.startswith("batteries/")]}
    terms |= {f"contrast_set:{name}": digests[by_name[f"{name}-contrast.textproto"]] for name in DIRECTIONS}
    for rung in rungs:  # one that it gives no seed was not registered, so it differs from any
        seeds = (seed for name, seed in manifest["mode_c_seeds"].items() if f"-{name}".endswith(f"-{rung}"))
        terms[mode_c_seed(rung)] = next(seeds, None)
    return Freeze(
        frozen_at=manifest["frozen_at"],
        amended_at=manifest.get("amended_at"),
        layer=layer,
        layers=[layer],
        control=control,
        control_tasks=_CONTROL_TASKS[control],
        margins={endpoint: margins[key] for endpoint, key in _MARGINS.items()},
        refusal_promoted=False,
        gates=gates,
        calibration={},
        terms=terms,
        directions={f"{name}|L{layer}": directions[f"{name}-contrast|L{layer}"] for name in DIRECTIONS},
        probes=probes,
        source=fingerprint([manifest, margins, read]),
        made_for=_WEIGHTS,
        verified=digests,
    )
