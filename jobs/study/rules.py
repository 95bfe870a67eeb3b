"""A study's thresholds and analysis settings. The defaults are the registered ones."""

from typing import Annotated

from pydantic import Field

from ...stats.gates import MOST_PERPLEXITY_RATIO
from ..inputs.specs import Spec

Share = Annotated[float, Field(ge=0, le=1)]


class PilotRange(Spec):
    at_zero: Share = 0.5  # the only upper limit
    three_or_more: Share = 0.35
    top_third: Share = 0.1
    bottom_third: Share = 0.2
    median_item: float = 1


class Screens(Spec):
    shortest_turn: int = Field(default=15, ge=3)
    distinct_words: Share = 0.25
    repetition: Share = 0.5
    identical_replies: int = Field(default=3, ge=2)


class Rules(Spec):
    dimension: str = "frustration"  # that the preset scores
    alpha: float = Field(default=0.05, gt=0, lt=0.5)
    resamples: int = Field(default=10_000, ge=99, le=1_000_000)
    seed: int = Field(default=0, ge=0)
    margins: dict[str, Annotated[float, Field(gt=0)]] = Field(default={})  # in place of the frozen ones
    # The least for a projection shift. At least 999 are drawn.
    random_directions: int = Field(default=32, ge=1, le=10_000)

    substrate_perplexity: Share = 0.05
    substrate_top1: Share = 0.95
    pinned_perplexity: Share = 0.01
    perplexity_ratio: float = Field(default=MOST_PERPLEXITY_RATIO, ge=1)
    invalid_share: Share = 0.1
    judge_order: Share = 0.8
    ladder_order: Share = 0.8
    probe_auroc: Share = 0.75
    promotion_auroc: Share = 0.7
    pilot: PilotRange = PilotRange()
    screens: Screens = Screens()
