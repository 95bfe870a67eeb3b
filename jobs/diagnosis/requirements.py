"""What a config asks of the nodes, as the probes that test it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ...capture.rungs import parse_quantizer
from ...cluster.visits import NodeCheck
from ..capture.spec import CaptureSpec
from ..inputs.model_spec import SubjectSpec
from ..inputs.paths import model_location
from ..inputs.specs import load_spec
from ..inputs.yaml_files import read_yaml
from ..kinds import configured
from ..study.spec import StudySpec
from . import probes

MODEL_FIX = "check the model's name, and if it is gated set HF_TOKEN where Ray is started"
SERVER_FIX = "check the server's url, its model's name, and that this node can reach it"


@dataclass(frozen=True)
class Requirements:
    """Without a config, the nodes are checked as for a capture of any model."""

    models: Sequence[NodeCheck] = ()  # for every node, since the driver reads them too
    servers: Sequence[NodeCheck] = ()  # for nodes that would have workers
    kind: str | None = None
    writes: Sequence[str] = ()  # in the run folder
    engines: Sequence[str] = ()  # that generate or judge

    @property
    def captures(self) -> bool:
        return self.kind != "simulation"


def requirements_of(config: Path) -> Requirements:
    writes = configured(config).WRITES
    kind = read_yaml(config)["kind"]
    return replace(_of_kind(config, kind), kind=kind, writes=writes)


def _of_kind(config: Path, kind: str) -> Requirements:
    if kind == "simulation":
        return _of_simulation(config)
    spec = load_spec(config, CaptureSpec) if kind == "capture" else load_spec(config, StudySpec)
    models = _subject_models(config, spec)
    if isinstance(spec, CaptureSpec) and not spec.prompts:
        return Requirements([*_model_probes(models), *_library_probes(spec)])
    judges = list(filter(None, [spec.judge, getattr(spec, "second_judge", None)]))
    servers = [
        NodeCheck("server", partial(probes.rung_server, server.connection), SERVER_FIX)
        for server in spec.generation.servers.values()
    ]
    for judge in judges:
        judging = _model(config, judge.model, judge.revision, not judge.server) if judge.model else None
        if judge.server:
            check = partial(probes.judge_server, judge.server.connection, judge.template_kwargs, judging)
            servers.append(NodeCheck("judge", check, SERVER_FIX))
        models += [judging] if judging else []
    engines = [section.engine for section in (spec.generation, *judges)]
    return Requirements([*_model_probes(models), *_library_probes(spec)], servers, engines=engines)


def _of_simulation(config: Path) -> Requirements:
    from ..simulation.experiment import load_experiment

    experiment = load_experiment(config)
    if not experiment.files:
        return Requirements()
    check = partial(probes.simulation_model, experiment.task(experiment.spec.cells[0]), experiment.files, str(config))
    return Requirements([NodeCheck("model", check, "install what the model imports on every node")])


def _subject_models(config: Path, spec: SubjectSpec) -> list[probes.Model]:
    checkpoints = [
        replace(
            _model(config, rung.checkpoint, rung.revision, True),
            needs_tokenizer=False,
            file=rung.file,
            is_gguf=rung.is_gguf,
        )
        for rung in spec.rungs
        if rung.checkpoint
    ]
    return [_model(config, spec.model, spec.revision, len(checkpoints) < len(spec.rungs)), *checkpoints]


def _library_probes(spec: SubjectSpec) -> list[NodeCheck]:
    needed = {rung.name: "gguf" for rung in spec.rungs if rung.is_gguf}
    for rung in (rung for rung in spec.rungs if not rung.checkpoint):
        quantizer = parse_quantizer(rung.rung or rung.name)
        if quantizer and quantizer.library:
            needed[rung.name] = quantizer.library
    check = partial(probes.format_libraries, needed)
    return [NodeCheck("formats", check, "install the same environment on every node")] if needed else []


def _model(config: Path, name: str, revision: str | None, needs_weights: bool) -> probes.Model:
    return probes.Model(model_location(name, config.parent), revision, needs_weights)


def _model_probes(models: Sequence[probes.Model]) -> list[NodeCheck]:
    return [NodeCheck("model", partial(probes.models, list(dict.fromkeys(models))), MODEL_FIX)]
