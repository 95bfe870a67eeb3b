"""A config that has been shipped, with its files, means what it meant."""

import yaml
from workspace import Workspace

from rungway import jobs
from rungway.jobs.kinds import configured


def capture(folder):
    return Workspace(
        folder,
        rungs=["FP32", "rtn-w4", {"name": "other", "checkpoint": "model"}],
        transcripts=[{"file": "chat*.jsonl", "fields": {"ignore": "notes"}}],
        directions={"calm": "pairs.jsonl"},
        template_date="2024-02-03",
        analysis={"endpoints": {"calm": {"measure": "calm", "margin": 1e-7}}},
    )


def test_its_plan_is_the_same_from_its_own_files(tmp_path):
    (here := tmp_path / "here").mkdir()
    job = capture(here)
    planned, bundle = jobs.plan(job.path), configured(job.path).bundle(job.path)
    for name, source in bundle.files.items():
        (tmp_path / "there" / name).parent.mkdir(parents=True)
        (tmp_path / "there" / name).write_bytes(source.read_bytes())
    for path in filter(lambda path: path.is_file(), here.iterdir()):
        path.unlink()
    (tmp_path / "there/config.yaml").write_text(yaml.safe_dump(bundle.document))
    assert bundle.document["model"] == str(job.model)
    assert jobs.plan(tmp_path / "there/config.yaml") | {"summary": None} == planned | {"summary": None}
