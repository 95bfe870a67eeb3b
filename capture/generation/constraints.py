"""Holds the transformers engine to a form, with llguidance, which vLLM is told to use too."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import Unusable
from .backend import Request


class Constraints:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._vocabulary: Any = None  # takes a second to build, which a subject need not pay

    def matcher(self, request: Request) -> Any:
        """Follows one reply through its form; None for a free reply."""
        if not request.form:
            return None
        from llguidance import LLMatcher, hf

        if self._vocabulary is None:
            self._vocabulary = hf.from_tokenizer(self._tokenizer, eos_token=list(request.stops))
        matcher = LLMatcher(self._vocabulary, LLMatcher.grammar_from_regex(request.form.pattern), log_level=0)
        if matcher.is_error():
            raise Unusable(f"the judge cannot be held to the form of its answer: {matcher.get_error()}")
        return matcher

    @staticmethod
    def restrict(logits: Tensor, matchers: Sequence[Any]) -> None:
        """Rule out, in place, each token that would take its row out of its form."""
        for row, matcher in enumerate(matchers):
            if matcher:
                bits = np.frombuffer(matcher.compute_bitmask(), np.uint8)
                allowed = np.unpackbits(bits, count=logits.shape[1], bitorder="little")
                logits[row].masked_fill_(torch.from_numpy(allowed == 0).to(logits.device), -torch.inf)
