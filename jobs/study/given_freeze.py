"""Reads the freeze that a config names: another run's, or the one published with the ladder study."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import SerializationInfo
from safetensors import SafetensorError

from ...cluster.errors import InputError
from ...cluster.storage import digest
from ..inputs.files import read_bytes
from ..inputs.paths import JobBundle
from ..model_welfare.freeze import MAX_FREEZE_BYTES, published_freeze
from .freeze import FORMAT, MANIFEST, Freeze, sealed


def read_freeze(path: Path, rungs: Sequence[str]) -> Freeze:
    """Every digest in it is verified. `path` is the manifest, its folder, or a run folder."""
    manifest_path = _manifest(path)
    text = _read(manifest_path)
    try:
        manifest = json.loads(text)
        objects = _verified(manifest_path, manifest["objects"])
        if "format" not in manifest:
            return Freeze(**published_freeze(manifest_path.parent, manifest, objects, rungs))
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


def ship_freeze(path: Path, info: SerializationInfo) -> str:
    """A config's `freeze` takes along all that its manifest names, laid out as it is here."""
    if not isinstance(bundle := info.context, JobBundle):
        return str(path)
    read_freeze(path, [])
    manifest = _manifest(path).absolute()
    names = json.loads(_read(manifest))["objects"]
    root = _root(manifest, names)
    for file in (manifest, *manifest.parent.glob("*.json"), *(root / name for name in names)):
        bundle.files[f"frozen/{file.relative_to(root)}"] = file
    return f"frozen/{manifest.relative_to(root)}"


def _read(path: Path) -> bytes:
    try:
        return read_bytes(path, MAX_FREEZE_BYTES)
    except InputError as error:
        raise InputError(f"{error}; a freeze needs every file that its {MANIFEST} names") from None


def _manifest(path: Path) -> Path:
    return next((x for x in (path / MANIFEST, path / "freeze" / MANIFEST) if x.is_file()), path)


def _root(manifest: Path, names: Mapping[str, str]) -> Path:
    """The published manifest names its files from a folder above its own."""
    return max(manifest.absolute().parents, key=lambda folder: sum((folder / name).is_file() for name in names))


def _verified(manifest: Path, digests: Mapping[str, str]) -> dict[str, bytes]:
    root = _root(manifest, digests)
    files = {name: _read(root / name) for name in digests}
    for name in (name for name, data in files.items() if digest(data) != digests[name]):
        raise InputError(f"{root / name} has changed since {manifest} froze it; restore it")
    return files
