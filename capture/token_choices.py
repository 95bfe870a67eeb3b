"""Which messages of a conversation are captured, and what is stored for each beside its span's mean vector."""

from dataclasses import dataclass
from typing import Any

SPANS = {"assistant": "assistant turn", "user": "user turn", "all": "message"}
"""Each choice of spans, with what it calls one of them."""

SINGLE_TOKENS = ("last", "last_content", "prompt_end")
"""Each gives an array of its own name. `last` ends the span, and the others are found when the text is tokenized."""

POOLINGS = {
    "mean": "mean",
    "last": "last token",
    "last_content": "last token before the end-of-turn marker",
    "prompt_end": "preceding token",
}
"""Each with what it is of a span."""

TURN_OUTPUTS = ("kl", "flip", "nll")
"""With `outputs`, each is a mean over the span's tokens."""


def array_name(pooling: str) -> str:
    return "pooled" if pooling == "mean" else pooling


def position_label(pooling: str) -> str:
    """The label of a store's rows that says which token it is."""
    return f"{pooling}_position"


@dataclass(frozen=True)
class TokenChoice:
    spans: str = "assistant"
    single_tokens: tuple[str, ...] = ()  # in the order of SINGLE_TOKENS
    measured: str = "mean"  # the pooling that directions and measures use

    @property
    def located(self) -> list[str]:
        """The single tokens whose positions are stored."""
        return [name for name in self.single_tokens if name != "last"]

    @property
    def reads_prompts(self) -> bool:
        """Whether a conversation that nobody has answered can give a turn."""
        return self.spans != "assistant" or "prompt_end" in self.single_tokens

    @property
    def labels(self) -> dict[str, str]:
        """Those that it adds to a store's rows, with their dtypes."""
        role = {"role": "str"} if self.spans == "all" else {}
        return role | {position_label(name): "int32" for name in self.located}

    def for_measures(self) -> "TokenChoice":
        """Without the single tokens that are only stored."""
        return TokenChoice(self.spans, () if self.measured == "mean" else (self.measured,), self.measured)

    def identity(self) -> dict[str, Any]:
        """What it changes in a tokenized corpus."""
        spans = {} if self.spans == "assistant" else {"spans": self.spans}
        return spans | ({"single_tokens": self.located} if self.located else {})
