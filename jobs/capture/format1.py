"""Refuses to continue a capture of format 1 whose given directions a fault made wrong."""

import numpy as np

from ...capture import directions
from ...cluster.folder import Folder
from ..stages.format1 import wrong_numbers
from .config import CaptureConfig


def check_directions(folder: Folder, config: CaptureConfig) -> None:
    """A tensor's rows were dealt to the layers in the order of the config's list, not by their numbers."""
    layers = config.layers
    for unit in folder.format1_units("directions/"):
        name = unit.name.removeprefix("directions/")
        given = name in config.spec.directions and name not in config.pairs
        if not given or any(damage for _, damage in folder.audit(unit)):
            continue
        stored = directions.decode(name, layers, folder.read(f"{unit.name}.safetensors"))
        if not np.allclose(stored, config.given_direction(name), rtol=0, atol=1e-6):
            raise wrong_numbers(
                folder, f"projections on the direction {name}", "the rows of its file went to the wrong layers"
            )
