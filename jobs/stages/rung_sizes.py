"""Each rung's format and size, for a run's metadata."""

from collections.abc import Mapping
from typing import Any

from ...capture.checkpoints import UNHASHED
from ...capture.rungs import Rung
from ...cluster.storage import fingerprint
from .subject import Subject

SIZE_KEYS = ("format", "bits_per_weight", "bytes", "gguf_types")


def described_size(subject: Subject, rung: Rung, earlier: Mapping[str, Any] | None) -> dict[str, Any]:
    """As the `earlier` metadata has it, if that is of the same rung, since measuring it takes torch."""
    if subject.weights(rung.source) == UNHASHED:  # no report will read it
        return {}
    recipe = fingerprint(subject.rung_identity(rung))
    before = earlier["rungs"].get(rung.name, {}) if earlier else {}
    if before.get("recipe") == recipe:
        return {key: before[key] for key in ("recipe", *SIZE_KEYS)}
    from ...capture.sizes import rung_size

    return {"recipe": recipe, **rung_size(rung)}
