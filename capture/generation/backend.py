"""The little that an engine must do. Dialogues, tools and judging are written once, above it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from typing import Any, Protocol

from .records import Echo, Message, Sampling

# Sent with every request, since a server fills in from the model's generation_config whatever is left out.
NEUTRAL = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
NO_VLLM = "the engine `vllm` needs the extra of that name: uv sync --extra vllm"
AT_ONCE = {"enable_thinking": False}  # for a judge's template, since a form leaves no room to reason


@dataclass(frozen=True)
class Form:
    """The JSON that a reply must be: a regular expression where tokens are sent, a schema for a chat endpoint."""

    pattern: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class Request:
    key: int  # unique among the requests in progress
    tokens: Sequence[int]
    sampling: Sampling
    seed: int
    stops: Sequence[int]
    form: Form | None = None
    messages: Sequence[Message] | None = None  # in place of tokens, for a server that renders them itself
    name: str = ""  # of the sample that a judge is asked about

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that decides how the reply is drawn, under vLLM's names."""
        return {**asdict(self.sampling), **NEUTRAL, "seed": self.seed, "stop_token_ids": list(self.stops)}


@dataclass(frozen=True)
class Reply:
    tokens: list[int]  # with the stop token, if one ended it
    finish_reason: str  # "stop", "length", TOO_LONG, FILTERED or FAILED
    text: str | None = None  # from a chat endpoint, or a server's words for the last three

    def words(self, stops: Sequence[int]) -> list[int]:
        return self.tokens[:-1] if self.tokens and self.tokens[-1] in stops else self.tokens


TOO_LONG = "too long"  # a server turned the prompt down for its length
FILTERED = "filtered"  # or for its content
FAILED = "failed"  # or keeps failing on it, and the user has said to go on
Then = Callable[[Request, Reply], Request | None]
Keep = Callable[[Request, Reply], None]


def keep_nothing(_request: Request, _reply: Reply) -> None:
    """For a caller that has nowhere to keep replies."""


class Replier(Protocol):
    context: int | None
    facts: dict[str, Any]

    def run(self, requests: Sequence[Request], then: Then) -> None:
        """Hand each reply to `then`, on the calling thread, and run the request that it returns too."""
        ...


class Backend(Replier, Protocol):
    def run(self, requests: Sequence[Request], then: Then, keep: Keep = keep_nothing) -> None:
        """Each reply goes to `keep` first, as soon as it has ended, on any thread."""
        ...

    def echo(self, texts: Sequence[Sequence[int]]) -> list[Echo]: ...

    def close(self) -> None: ...


def chosen_engine(name: str) -> str:
    """What `auto` means on this machine, for a model that no server holds."""
    if name != "auto":
        return name
    from ..devices import gpu_count  # which imports torch

    return "vllm" if gpu_count() and find_spec("vllm") else "transformers"


def echo_from_candidates(tokens: Sequence[int], candidates: Sequence[dict[int, float]]) -> Echo:
    """From vLLM's log-probabilities of each token after the first and of its best rival. Ties go as in argmax."""
    logprobs = [found[token] for token, found in zip(tokens[1:], candidates, strict=True)]
    return Echo(list(tokens), logprobs, [max(sorted(found), key=found.__getitem__) for found in candidates])
