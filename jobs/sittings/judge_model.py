"""The model of a judge that has no subject beside it: where it is, and how much room it needs."""

import datetime
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path

from ...capture.checkpoints import locate, source_digest
from ...capture.generation.backend import NO_VLLM
from ...capture.generation.records import Sample, Speaker
from ...capture.rungs import DTYPES, Rung, Source
from ...cluster.errors import InputError
from ...cluster.placement import Needs
from ..stages.engines import JUDGE_PROMPT
from ..stages.judge import Judge
from ..stages.memory import CPU_WORKERS_PER_NODE, gpu_memory
from ..stages.subject import blaming


@dataclass(frozen=True)
class JudgeModel:
    plan: Path
    template_date: datetime.date = Speaker.template_date

    def locate(self, key: str, name: str, revision: str | None) -> Source:
        with blaming(self.plan, key):
            return locate(name, revision, self.plan.absolute().parent)

    def weights(self, source: Source) -> str:
        with blaming(self.plan, "judge: model"):
            return source_digest(source)

    def needs(self, judge: Judge) -> Needs:
        """Refuses a model that cannot be loaded."""
        if not judge.source or not judge.spec or judge.spec.server:
            return Needs()
        if judge.spec.engine == "vllm" and not find_spec("vllm"):
            raise InputError(f"{self.plan}: judge: {NO_VLLM}")
        from ...capture.generation.vllm_backend import gpu_counts
        from ...capture.models import inspect, read_config

        with blaming(self.plan, f"judge: model: {judge.spec.model}"):
            shape = asdict(inspect(judge.source.folder, 10**6))
        rung = Rung("judge", judge.source, DTYPES.get(judge.spec.dtype or "", "auto"))
        counts = gpu_counts(read_config(judge.source.folder))
        return Needs(gpu_memory([rung], shape), most_per_node=CPU_WORKERS_PER_NODE, gpu_counts=counts)


def context_for(samples: Sequence[Sample]) -> int:
    """Tokens that hold any of these with the rubric, at one a byte, so only the model's own limit refuses an answer."""
    from ...capture.generation.judge import transcript

    return JUDGE_PROMPT + max(len(transcript(sample).encode(errors="replace")) for sample in samples)
