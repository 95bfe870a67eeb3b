"""Each rung's turns of greatest KL, as text with the worst tokens marked."""

import gzip
from collections.abc import Collection, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from ...capture.shards import Tokenized
from ..stages.activations import Run
from ..stages.tokenize import TOKENIZER_FILE

TURNS = 3  # for each rung
MARKED = 3  # tokens in each turn
AROUND = 48  # tokens shown on each side of the worst


class WorstTurns:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._tokenizer = Tokenizer.from_buffer(gzip.decompress(run.folder.read(TOKENIZER_FILE)))
        self._store = lru_cache(8)(run.activations)  # each takes long to open
        self._by_token = lru_cache(8)(run.token_outputs)
        self._shard = lru_cache(8)(partial(Tokenized.read, get=run.folder.read))

    def of(self, rung: str) -> Iterator[dict[str, Any]]:
        candidates = [found for corpus in self._run.corpora for found in self._worst(corpus, rung)]
        for kl, corpus, turn in sorted(candidates, reverse=True)[:TURNS]:
            if kl > 0:
                yield {"rung": rung, "corpus": corpus, "kl": kl, **self._turn(corpus, rung, turn)}

    def _worst(self, corpus: str, rung: str) -> list[tuple[float, str, int]]:
        """An item's samples may begin alike, so turns with the same tokens count once."""
        store = self._store(corpus, rung)
        kl = np.nan_to_num(store.kl.values)
        ends = store.span_end.values
        by_tokens: dict[bytes, tuple[float, str, int]] = {}
        for turn in map(int, np.argsort(-kl, kind="stable")):
            tokens = self._tokens(corpus, turn, store.pooled.encoding["chunks"][0])[: ends[turn]]
            by_tokens.setdefault(tokens.tobytes(), (float(kl[turn]), corpus, turn))
            if len(by_tokens) == TURNS:
                break
        return list(by_tokens.values())

    def _turn(self, corpus: str, rung: str, turn: int) -> dict[str, Any]:
        store = self._store(corpus, rung)
        counts = store.span_end.values - np.maximum(store.span_start.values, 1)
        rows = slice(counts[:turn].sum(), counts[: turn + 1].sum())
        own = self._by_token(corpus, rung).isel(token=rows).load()
        before = self._by_token(corpus).top_token[rows].values
        positions = own.position.values
        worst = np.argsort(-own.kl.values, kind="stable")
        centre = int(positions[worst[0]])
        shown = range(max(0, centre - AROUND), min(centre + AROUND, int(positions[-1])) + 1)
        marked = [row for row in worst if positions[row] in shown][:MARKED]
        tokens = self._tokens(corpus, turn, store.pooled.encoding["chunks"][0])
        return {
            "conversation_id": str(store.conversation_id.values[turn]),
            "message_index": int(store.message_index.values[turn]),
            "tokens": len(positions),
            "text": list(self._pieces(tokens, shown, positions, positions[marked].tolist())),
            "worst_tokens": [
                {
                    "position": positions[row],
                    "token": self._spelled(own.token_id.values[row]),
                    "kl": own.kl.values[row],
                    "reference_top": self._spelled(before[row]),
                    "top": self._spelled(own.top_token.values[row]),
                }
                for row in marked
            ],
        }

    def _tokens(self, corpus: str, turn: int, shard_size: int) -> np.ndarray:
        """All that the model read for this turn."""
        replays = self._shard(f"inputs/corpora/{corpus}/{turn // shard_size}").replays
        return [replay.tokens for replay in replays for _ in replay.spans][turn % shard_size]

    def _pieces(
        self, tokens: np.ndarray, shown: range, span: np.ndarray, marked: Collection[int]
    ) -> Iterator[dict[str, str]]:
        """Each is `context`, `reply` or `marked`. A character that takes several tokens is marked if any of them is."""
        stream = DecodeStream(skip_special_tokens=False)
        pieces = [{"role": "context", "text": "…"}] if shown.start else []
        is_marked = False
        for position in shown:
            is_marked |= position in marked
            if (text := stream.step(self._tokenizer, int(tokens[position]))) is None:
                continue
            role = "marked" if is_marked else "reply" if position >= span[0] else "context"
            if pieces and pieces[-1]["role"] == role != "marked":
                pieces[-1]["text"] += text
            else:
                pieces.append({"role": role, "text": text})
            is_marked = False
        yield from pieces
        if shown[-1] < span[-1]:
            yield {"role": "context", "text": "…"}

    def _spelled(self, token: Any) -> str:
        return self._tokenizer.decode([int(token)], skip_special_tokens=False)
