"""How a job is run, as opposed to what it computes."""

import math
from dataclasses import dataclass

from .errors import InputError


@dataclass(frozen=True)
class Options:
    workers: int | None = None
    address: str | None = None
    progress: bool = True
    gpus: float | None = None  # for each actor: 0, a fraction, or a whole number
    gpu_type: str | None = None
    wait: float | None = None  # seconds to wait with no worker at all
    stall: float = 600  # seconds without progress after which a worker is replaced
    until: str | None = None  # the last stage to run, in a job that has stages
    in_process: bool | None = None  # without Ray; by default only for a short job

    @property
    def for_actors(self) -> list[str]:
        """The flags that were given and that mean nothing without Ray."""
        given = {"--address": self.address, "--workers": self.workers, "--wait": self.wait, "--gpu-type": self.gpu_type}
        return [flag for flag, value in given.items() if value is not None]

    def __post_init__(self) -> None:
        if self.in_process and self.for_actors:
            raise InputError(f"--in-process runs without Ray, so {self.for_actors[0]} has no meaning; leave out either")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers {self.workers}: give 1 or more")
        if self.gpus and not (0.01 <= self.gpus < 1 or (1 <= self.gpus <= 64 and self.gpus % 1 == 0)):
            raise InputError(f"--gpus {self.gpus:g}: give 0, a fraction of one GPU, or a whole number")
        if self.gpus == 0 and self.gpu_type:
            raise InputError("--gpu-type needs a GPU; leave out either it or --gpus 0")
        for name, seconds in (("wait", self.wait), ("stall", self.stall)):
            if seconds is not None and not 0 < seconds < math.inf:
                raise InputError(f"--{name} {seconds:g}: give a number of seconds above 0")
