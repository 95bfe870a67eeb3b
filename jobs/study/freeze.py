"""The freeze: the instruments and terms that are fixed before any quantized rung runs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from ...cluster.storage import digest, fingerprint
from ...stats.gates import Gate
from ..reports.result import plain, to_json
from ..stages.format1_keys import stable_key
from .preset import key_of

if TYPE_CHECKING:
    from ...stats.probes import Probe

MANIFEST = "FREEZE.json"
DIRECTIONS_FILE = "directions.safetensors"
PROBES_FILE = "probes.safetensors"
FORMAT = 2
PROBE_PARTS = ("weight", "bias", "feature_mean", "feature_std")
PROMOTED = "_promoted"  # after a direction's name, a key of the manifest


def seed_term(collection: str, rung: str) -> str:
    return f"{key_of(collection)}_seed:{rung}"


@dataclass(frozen=True)
class Freeze:
    """`directions` are keyed NAME|L18 at each of `layers`, and `probes` NAME|L18|weight at the frozen `layer`.

    `source` is the digest of the freeze that this one was taken from, and `verified` the files that one vouched for.
    """

    frozen_at: str
    layer: int
    layers: Sequence[int]
    control: str | None
    control_tasks: Sequence[str]
    margins: Mapping[str, float]
    promoted: Mapping[str, bool]  # by direction
    gates: Sequence[Gate]
    calibration: Mapping[str, Any]
    terms: Mapping[str, Any]
    directions: Mapping[str, np.ndarray]
    probes: Mapping[str, np.ndarray]
    amended_at: str | None = None
    source: str | None = None
    made_for: str | None = None  # the digest of the reference's weights, where the terms do not hold it
    verified: Mapping[str, str] = field(default_factory=dict)

    @property
    def width(self) -> int | None:
        return max((tensor.size for tensor in (*self.directions.values(), *self.probes.values())), default=None)

    @property
    def reference_weights(self) -> str | None:
        return self.made_for or self.terms.get(f"source_weights:{self.terms['rungs'][0]}")

    @property
    def promotions(self) -> dict[str, bool]:
        """As the manifest and the results state them."""
        return {name + PROMOTED: promoted for name, promoted in self.promoted.items()}

    def holds(self, direction: str, layer: int) -> bool:
        return f"{direction}|L{layer}" in self.directions

    def directions_at(self, names: Sequence[str], layers: Sequence[int]) -> dict[str, np.ndarray]:
        return {name: np.stack([self.directions[f"{name}|L{layer}"] for layer in layers]) for name in names}

    def trained_probes(self) -> dict[str, "Probe"]:
        from ...stats.probes import Probe

        names = {key.partition("|")[0] for key in self.probes}
        return {x: Probe(*(self.probes[f"{x}|L{self.layer}|{part}"] for part in PROBE_PARTS)) for x in sorted(names)}

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The manifest holds the other files' digests, and its own."""
        tensors = {
            DIRECTIONS_FILE: safetensors.numpy.save(dict(self.directions)),
            PROBES_FILE: safetensors.numpy.save(dict(self.probes)),
        }
        stated = {x.name: getattr(self, x.name) for x in fields(self) if x.name not in ("directions", "probes")}
        del stated["promoted"]
        stated |= self.promotions
        objects = {name: digest(data) for name, data in tensors.items()}
        manifest = plain({"format": FORMAT, **stated, "gates": list(map(vars, self.gates)), "objects": objects})
        return {MANIFEST: sealed(manifest), **tensors}

    @classmethod
    def of(cls, files: Mapping[str, bytes]) -> "Freeze":
        manifest = json.loads(files[MANIFEST])
        stated = {x.name: manifest[x.name] for x in fields(cls) if x.name in manifest}
        stated["promoted"] = {key.removesuffix(PROMOTED): x for key, x in manifest.items() if key.endswith(PROMOTED)}
        stated["gates"] = [Gate(**gate) for gate in manifest["gates"]]
        stated["terms"] = {stable_key(key): value for key, value in manifest["terms"].items()}
        return cls(
            **stated,
            directions=safetensors.numpy.load(files[DIRECTIONS_FILE]),
            probes=safetensors.numpy.load(files[PROBES_FILE]),
        )


def sealed(manifest: Mapping[str, Any]) -> bytes:
    content = {key: value for key, value in manifest.items() if key != "sha256"}
    return to_json({**content, "sha256": fingerprint(content)}).encode()
