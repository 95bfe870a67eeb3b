"""Names a missing engine before any work. A finished study can be reported on a machine that has none."""

from importlib.util import find_spec

from ...capture.generation.backend import NO_VLLM
from ...cluster.errors import InputError
from .config import StudyConfig


def require_vllm(config: StudyConfig) -> None:
    for key, section in (("generation", config.spec.generation), ("judge", config.spec.judge)):
        if section.engine == "vllm" and not find_spec("vllm"):
            raise InputError(f"{config.path}: {key}: {NO_VLLM}")
