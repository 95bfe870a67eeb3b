"""Runs the examples in the manual, as they stand in the Markdown, and follows its links.

A tutorial is followed from top to bottom in an empty folder:

- a block after a line that ends in "Save this as `FILE`:" is written to that file
- an `sh` block is run a line at a time, and each line must exit 0, or N if it ends in "# exits N"
- a `python` block is run, and any other `yaml` block must be part of a config that is in the folder
- a `text` block must be in what the block before it printed, where "…" stands for anything
- a block after "<!-- not run: REASON -->" is left out, though its commands must parse like all others

Two things differ from a reader's run. A tiny random model stands in for MODEL in every config and `python` block, so
the output of a page that uses it is not compared. And commands and their workers run in this process, except in the
slow test.
"""

import contextlib
import gc
import io
import re
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import click
import pytest
import yaml
from click.testing import CliRunner
from release import write_release
from studies import Study
from tiny import chat, tiny_model, tiny_tokenizer, write_lines

from rungway import jobs
from rungway.jobs.analyses.feedback.plans import SittingsPlan
from rungway.jobs.analyses.ladder.plan import LadderPlan
from rungway.jobs.capture.spec import CaptureSpec
from rungway.jobs.inputs.specs import load_spec
from rungway.jobs.model_welfare.batteries import read_battery
from rungway.jobs.simulation.cells import Grid
from rungway.jobs.study.config import StudyConfig
from rungway.scripts.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [str(path.relative_to(ROOT)) for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))]
TUTORIALS = [page for page in PAGES if page.startswith("docs/tutorials/")]
CAPTURE = "docs/tutorials/capture.md"
STUDY = "docs/tutorials/study.md"
SKETCHES = ["docs/protocol.md", "docs/architecture.md"]  # their code is not meant to run as it stands
REFERENCE = [page for page in PAGES if page not in TUTORIALS + SKETCHES]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
IN_PROCESS = {command: {"in_process": True} for command in ("run", "resume")}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    lead: str  # the last line of text above it
    place: str

    @property
    def file(self):
        found = re.search(r"Save this as `([^`]+)`:$", self.lead)
        return found and Path(found[1])

    @property
    def lines(self):
        return [line for line in self.text.replace("\\\n", " ").splitlines() if line.strip()]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, *languages):
    text = read(page)
    for fence in FENCE.finditer(text):
        above = text[: fence.start()]
        line = above.count("\n") + 1
        if not languages or fence[1] in languages:
            yield Block(fence[1], fence[2], above.rstrip().rpartition("\n")[2], f"{page}:{line}")


def each(pages, language):
    return [pytest.param(block, id=block.place) for page in pages for block in blocks(page, language)]


def run_here(arguments):
    """The `rungway` command, without the seconds that a new Python and Ray take to start."""
    thresholds = gc.get_threshold()  # the command changes these and the signal handlers, for a process of its own
    try:
        # A collection after each rung would go through everything that the other tests hold.
        with mock.patch.object(signal, "signal"), mock.patch.object(gc, "collect"):
            done = CliRunner().invoke(main, arguments, catch_exceptions=False, default_map=IN_PROCESS)
    finally:
        gc.set_threshold(*thresholds)
    return done.exit_code, done.output


def run_installed(arguments):
    return run_program([Path(sys.executable).with_name("rungway"), *arguments])


def run_program(words):
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.returncode, done.stdout


def run_python(block, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(block.text, block.place, "exec"), names)
    return printed.getvalue()


def shows(printed, excerpt):
    pieces = (" ".join(piece.split()) for piece in excerpt.split("…"))
    return re.search(".*?".join(map(re.escape, pieces)), " ".join(printed.split()))


class Reader:
    """Follows a page in the current folder."""

    def __init__(self, model, command=run_here):
        self.model, self.command = model, command
        self.names, self.printed, self.used_model = {}, "", False

    def follow(self, page, until=None):
        for block in blocks(page):
            if until and until in block.text:
                return
            if block.lead.startswith("<!-- not run:"):
                continue
            if block.file:
                block.file.parent.mkdir(parents=True, exist_ok=True)
                block.file.write_text(block.text)
            elif block.language == "sh":
                self.printed = "".join(self.enter(line, block.place) for line in block.lines)
            elif block.language == "python":
                self.used_model |= MODEL in block.text
                self.printed = run_python(replace(block, text=block.text.replace(MODEL, str(self.model))), self.names)
            elif block.language == "yaml":
                shown = yaml.safe_load(block.text).items()
                configs = (yaml.safe_load(path.read_text()) for path in Path().glob("*/config.yaml"))
                assert any(shown <= config.items() for config in configs), f"{block.place} is in no config"
            else:
                assert block.language == "text", f"{block.place}: say where to save it"
                assert self.used_model or shows(self.printed, block.text), f"{block.place} is not in:\n{self.printed}"

    def enter(self, line, place):
        for config in Path().glob("*/config.yaml"):
            if MODEL in config.read_text():
                config.write_text(config.read_text().replace(MODEL, str(self.model)))
                self.used_model = True
        program, *arguments = shlex.split(line, comments=True)
        code, printed = self.command(arguments) if program == "rungway" else run_program([program, *arguments])
        stated = re.search(r"# exits (\d+)$", line)
        assert code == (int(stated[1]) if stated else 0), f"{place}: {line}\n{printed}"
        return printed


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Deep enough to have the examples' layer 18."""
    folder = tmp_path_factory.mktemp("model")
    shape = {"num_hidden_layers": 19, "hidden_size": 32, "intermediate_size": 32, "max_position_embeddings": 4096}
    tiny_model(**shape, num_attention_heads=2, initializer_range=0.05).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def captured(tmp_path_factory, model):
    """The folder that the capture tutorial leaves. Its `sweep/run` is of the demo's own config."""
    folder = tmp_path_factory.mktemp("captured")
    with contextlib.chdir(folder):
        Reader(model).follow(CAPTURE)
    return folder


def test_the_capture_tutorial_works(captured):
    assert (captured / "sweep/run/report.html").exists()


@pytest.mark.parametrize("page", [page for page in TUTORIALS if page not in (CAPTURE, STUDY)])
def test_each_short_tutorial_works(page, model):
    Reader(model).follow(page)


def test_the_study_tutorial_works_up_to_its_run(model):
    """The rest takes minutes, and is left to the slow test."""
    Reader(model).follow(STUDY, until="rungway run")


@pytest.mark.slow
@pytest.mark.parametrize("page", TUTORIALS)
def test_each_tutorial_works_through_the_installed_command(page, model):
    Reader(model, run_installed).follow(page)


def test_the_flip_tests_page_works():
    Reader(None).follow("docs/flip-test.md")


@pytest.mark.parametrize("block", each(REFERENCE, "python"))
def test_the_references_python_runs(block, request):
    """Each block is first given the folders that it names."""
    if '"rungway-demo"' in block.text:
        Path("rungway-demo").symlink_to(request.getfixturevalue("captured") / "sweep/run")
    if '"model"' in block.text:
        Path("model").symlink_to(request.getfixturevalue("model"))
    if '"dataset"' in block.text:
        release = write_release(Path.cwd())
        Path("bundles").mkdir()
        shutil.copy(release.bundle, "bundles")
        if "import_dataset" not in block.text:
            release.import_to("dataset")
    if '"study/run"' in block.text:
        own_model = next(blocks("docs/simulation.md", "python")).text
        Study(Path("study"), own_model, parameters={"people": 5, "effect": 0}, keep_values=True).run("run")
    run_python(block, {})


def check_simulation(path):
    """A fragment is completed from the page's first config."""
    whole = yaml.safe_load(next(blocks("docs/simulation.md", "yaml")).text)
    given = yaml.safe_load(path.read_text())
    missing = {key: whole[key] for key in ("kind", "model", "replications") if key not in given}
    path.write_text(path.read_text() + (yaml.safe_dump(missing) if missing else ""))
    load_spec(path, Grid)


def check_ladder_plan(path):
    load_spec(path, LadderPlan)


def check_transcripts(path):
    """The fragment is planned with files in the layouts that it maps."""
    Path("logs").mkdir()
    talk = chat("the cat", "sat")
    write_lines(Path("chats.jsonl"), [{"messages": talk}])
    write_lines(Path("traces.json"), [{"traj": talk, "task_id": 1, "trial": 0}])
    log = {"system_prompt": "be", "call": {"turns": talk[:1]}, "outputs": ["ran"], "tool_choice": "auto"}
    write_lines(Path("logs/monday.jsonl"), [log])
    write_lines(Path("pairs.jsonl"), [{"question": q, "calm_reply": "a", "upset_reply": "b"} for q in "xyz"])
    path.write_text(path.read_text() + "kind: capture\nmodel: model\nrungs: [fp32]\n")
    jobs.plan(path)


def check_capture(path):
    """A fragment is completed from the README's config."""
    whole = yaml.safe_load(next(blocks("README.md", "yaml")).text)
    required = {key: whole[key] for key in ("kind", "model", "rungs", "transcripts")}
    path.write_text(yaml.safe_dump(required | yaml.safe_load(path.read_text())))
    for name in ("chats.jsonl", "calm-pairs.jsonl"):
        Path(name).touch()
    load_spec(path, CaptureSpec)


def check_prompts(path):
    for name in ("questions.jsonl", "tone.yaml"):
        Path(name).touch()
    check_capture(path)


def check_study(path):
    """A fragment is completed from the page's first config, and checked with the example's files."""
    jobs.init("own-study", ".")
    whole = yaml.safe_load(next(blocks("docs/study-design.md", "yaml")).text)
    path.write_text(yaml.safe_dump(whole | yaml.safe_load(path.read_text())))
    StudyConfig(path)


YAML_CHECKS = {
    "docs/labelling-logs.md": lambda path: load_spec(path, SittingsPlan),
    "docs/study-design.md": check_study,
    "README.md": check_capture,
    "docs/outputs.md": check_capture,
    "docs/probes.md": check_capture,
    "docs/prompts.md": check_prompts,
    "docs/tokens.md": check_capture,
    "docs/steering.md": check_capture,
    "docs/batteries.md": read_battery,
    "docs/ladder-analysis.md": check_ladder_plan,
    "docs/simulation.md": check_simulation,
    "docs/simulation-models.md": check_simulation,
    "docs/transcripts.md": check_transcripts,
}


@pytest.mark.parametrize("block", each(REFERENCE, "yaml"))
def test_the_references_yaml_is_valid(block, model):
    Path("model").symlink_to(model)
    Path("example.yaml").write_text(block.text)
    YAML_CHECKS[block.place.partition(":")[0]](Path("example.yaml"))


@pytest.mark.parametrize("block", each(PAGES, "sh"))
def test_every_command_parses(block):
    for line in block.lines:
        program, *arguments = shlex.split(line.removeprefix("uv run "), comments=True)
        if program == "rungway":
            command = main
            while isinstance(command, click.Group):
                command = command.commands[arguments.pop(0)]
            command.make_context(line, arguments, default_map={"address": "from the environment"})


def test_the_list_of_commands_is_complete():
    page = read("docs/commands.md")
    rows = [row.split("|")[1:4] for row in page.partition("\n## ")[0].splitlines() if row.startswith("| `")]
    assert {name for row in rows for name in re.findall(r"`(\w+)", row[0])} == {
        name for name, command in main.commands.items() if not command.hidden
    }
    assert {name for row in rows for name in re.findall(r"`(\w+)`", row[2])} <= set(dir(jobs))


def prose(path):
    return FENCE.sub("", path.read_text(encoding="utf-8"))


def anchors(path):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(ROOT / page))):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            yield link, ((ROOT / page).parent / name if name else ROOT / page).resolve(), anchor


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_every_link_resolves(page):
    broken = [
        link for link, path, anchor in links(page) if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


@pytest.mark.parametrize("contents", ["README.md", "docs/README.md"])
def test_the_contents_list_every_page(contents):
    listed = {path for _, path, _ in links(contents)}
    assert [page for page in PAGES if page != contents and (ROOT / page).resolve() not in listed] == []


@pytest.mark.parametrize(
    "markdown",
    [
        "```sh\nrungway init no-such-example here\n```",
        "```sh\nrungway init ladder here  # exits 2\n```",
        "```python\nprint(1)\n```\n```text\n2\n```",
        "```yaml\nkind: capture\n```",
    ],
)
def test_a_wrong_example_fails(markdown, tmp_path):
    (tmp_path / "page.md").write_text(markdown)
    with pytest.raises(AssertionError):
        Reader(None).follow(tmp_path / "page.md")
