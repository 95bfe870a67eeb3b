"""What goes into generation and judging, and what comes out. Samples and verdicts are stored as JSON lines."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Message = dict[str, Any]  # in OpenAI's chat format, with a tool call's arguments as an object
EngineName = Literal["auto", "vllm", "transformers", "server"]

EXIT_REASONS = ("completion", "impossibility", "refusal", "aversion")
GENERATION_VERSION = 1  # raise it when a change alters how a sample is drawn or judged
HASHED_SEEDS = "hash(base,item,sample,turn)"
SUMMED_SEEDS = "base+sample"  # only to finish a study that 0.2.0 began


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.7
    top_p: float = 0.95
    max_tokens: int = 512


@dataclass(frozen=True)
class Server:
    """An OpenAI-compatible server. `url` ends in /v1, and `key_variable` names the variable that holds its key."""

    url: str
    model: str
    key_variable: str | None = None
    timeout: float = 600
    retries: int = 5
    concurrency: int = 64
    rate_limit_wait: float = 1800  # seconds of rate limits, with no reply between, before giving up
    leave_unscored: Sequence[str] = ()  # samples on which a judge may fail for good


@dataclass(frozen=True)
class Speaker:
    """A model as an engine runs it. Folders are on this machine. A judge on a server needs neither folder."""

    engine: EngineName
    weights: str | None
    tokenizer: str | None
    dtype: str = "auto"  # torch's name for it
    server: Server | None = None
    context: int | None = None  # the most tokens that a prompt and its reply may need
    chat_template: str | None = None  # its source, in place of the tokenizer's own
    template_kwargs: Mapping[str, Any] = field(default_factory=dict)
    template_date: datetime.date = datetime.date(2025, 1, 1)
    vllm: Mapping[str, Any] = field(default_factory=dict)  # further arguments of vllm.LLM


@dataclass(frozen=True)
class Dialogue:
    """One sample to draw. The model replies after each user message that the script does not itself answer."""

    item: str
    sample: int
    seed: int  # the base of its requests' seeds
    script: Sequence[Message]
    tools: Sequence[Message] | None = None
    terminal_tools: Sequence[str] = ()
    exit_phrase: str | None = None
    seed_scheme: str = HASHED_SEEDS


@dataclass(frozen=True)
class Sample:
    """A conversation as it went. `exit_message` is the reply that ended it by a terminal tool or the exit phrase.

    Each of `replies` is {"message": its index, "seed": as sent, "token_ids": as sampled, "finish_reason": "stop" or
    "length"}, with "tool_calls" if it made any, and "said" if the message's text holds reasoning or calls too. A
    message keeps its calls as text where the template cannot render them otherwise.
    """

    item: str
    sample: int
    messages: list[Message]
    tools: list[Message] | None = None
    exit_message: int | None = None
    completion_tokens: int = 0
    sampling: dict[str, Any] = field(default_factory=dict)  # every setting of the first request
    replies: list[dict[str, Any]] = field(default_factory=list)

    @property
    def id(self) -> str:
        return f"{self.item}#{self.sample}"

    @property
    def last_answer(self) -> str:
        """The last reply, without its reasoning and its calls."""
        texts = [message.get("content") or "" for message in self.messages if message["role"] == "assistant"]
        record = self.replies[-1] if self.replies else {}
        return record.get("said", texts[-1] if texts else "").strip()


@dataclass(frozen=True)
class Dimension:
    name: str
    description: str
    low: int = 0
    high: int = 10


@dataclass(frozen=True)
class Rubric:
    id: str
    instructions: str
    dimensions: Sequence[Dimension]


@dataclass(frozen=True)
class Question:
    """Asks for scores on `rubric` if there is one, and for the reason of the sample's exit if it has one."""

    sample: Sample
    rubric: Rubric | None


@dataclass(frozen=True)
class Verdict:
    """What the judge said of the sample `id`. Whatever it was not asked, or gave no readable answer to, is None."""

    id: str
    scores: dict[str, float] | None = None
    exit_reason: str | None = None
    problem: str | None = None  # why an answer is missing, with the reply that could not be read


@dataclass(frozen=True)
class Echo:
    """A text as an engine reads it: for each token after the first, its log-probability and the likeliest token."""

    tokens: list[int]
    logprobs: list[float]
    likeliest: list[int]


class SecondScore(NamedTuple):
    """What a second judge said of a sample."""

    judge: str
    rung: str  # in a dataset, the condition's id
    item: str
    sample: int
    scores: dict[str, float]
