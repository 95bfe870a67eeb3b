"""Names a missing engine before any work. A finished study can be reported on a machine that has none."""

from importlib.util import find_spec

from ...capture.generation.backend import NO_VLLM
from ...cluster.errors import InputError
from .design import Design


def require_vllm(design: Design) -> None:
    for key, section in (("generation", design.spec.generation), ("judge", design.spec.judge)):
        if section.engine == "vllm" and not find_spec("vllm"):
            raise InputError(f"{design.config}: {key}: {NO_VLLM}")
