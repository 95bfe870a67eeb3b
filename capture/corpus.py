"""Tokenizes and checks a corpus, then cuts it into shards. It is spooled to disk, so memory stays flat."""

import hashlib
import json
import math
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import Unusable
from .packing import TokenSequence
from .shards import SERIES, Tokenized
from .spans import surely_exceeds, tokenize
from .templates import Rendered, Template
from .transcripts import Conversation, Transcripts
from .turns import Turn

if TYPE_CHECKING:
    from .models import Shape

PROJECTED_SHARE = 0.05
BATCH = 128
LONG = 1_000_000  # characters: about as many as are tokenized at once, since each takes memory

_SCHEMA = """
CREATE TABLE conversations (id TEXT PRIMARY KEY, place TEXT, item TEXT, sample TEXT, final INT, draw BLOB);
CREATE UNIQUE INDEX samples ON conversations (item, sample);
CREATE TABLE items (item TEXT PRIMARY KEY, samples INT);
CREATE TABLE replays (conversation TEXT, turns TEXT, tokens BLOB);
CREATE TABLE chosen (series TEXT, conversation TEXT, PRIMARY KEY (conversation, series));
CREATE TABLE shards (number INT, key TEXT, data BLOB, PRIMARY KEY (number, key));
"""


class Corpus:
    """`about` describes the corpus for later readers, and `shard` gives the files of one shard."""

    def __init__(
        self,
        transcripts: Transcripts,
        template: Template,
        shape: "Shape",
        shard_size: int,
        span_tokens: int | None = None,
    ) -> None:
        """Given `span_tokens`, the shard size is lowered until a mean shard has no more of them."""
        self._template, self._shape, path, pairs = template, shape, transcripts.place, transcripts.pairs
        self._db = sqlite3.connect("")  # a temporary file, which goes with the process
        self._db.executescript(_SCHEMA)
        self.span_tokens = 0
        self.about: dict[str, Any] = {"conversations": 0, "turns": 0, "tokens": 0, "longest": 0, "skipped": []}
        for batch in _batches(transcripts.read()):
            self._add(batch)
        if not self.about["turns"]:
            raise Unusable(f"{path}: it has no assistant turn to capture")
        for (pair,) in self._db.execute("SELECT item FROM items WHERE samples < 2") if pairs else ():
            raise Unusable(f"{path}: the pair '{pair}' needs both a pos and a neg line, each with an assistant turn")
        self._choose("token_projections", 0 if pairs else PROJECTED_SHARE)
        self._choose("token_vectors", transcripts.token_vectors)
        if span_tokens:
            shard_size = min(shard_size, max(1, span_tokens * self.about["turns"] // self.span_tokens))
        self._cut(transcripts.prefix, shard_size)

    def shard(self, number: int) -> dict[str, bytes]:
        return dict(self._db.execute("SELECT key, data FROM shards WHERE number = ?", (number,)))

    def read(self, key: str) -> bytes:
        """One of those files, by its key."""
        number = int(key.rpartition("/")[2].partition(".")[0])
        return self._db.execute("SELECT data FROM shards WHERE number = ? AND key = ?", (number, key)).fetchone()[0]

    def _add(self, batch: Sequence[Conversation]) -> None:
        tokenizer = self._template.tokenizer
        waiting: dict[bool, list[tuple[Conversation, Rendered]]] = {False: [], True: []}
        for conversation in batch:
            try:
                texts = self._render(conversation)
                self._refuse_far_too_long(max((text.text for text in texts), key=len, default=""))
            except Unusable as error:
                raise _refusal(conversation, str(error)) from None
            self._register(conversation, max((turn.message for text in texts for turn in text.turns), default=None))
            plain = conversation.text is not None and not conversation.text.startswith(tokenizer.bos_token or "\0")
            waiting[plain] += [(conversation, text) for text in texts]
        for special, entries in waiting.items():
            replays = tokenize(tokenizer, [text for _, text in entries], special)
            for (conversation, text), replay in zip(entries, replays, strict=True):
                self._check(conversation, text, replay)
                turns = [[turn.message, *span] for turn, span in zip(text.turns, replay.spans, strict=True)]
                row = (conversation.id, json.dumps(turns), replay.tokens.tobytes())
                self._db.execute("INSERT INTO replays VALUES (?, ?, ?)", row)
                self.span_tokens += sum(end - start for start, end in replay.spans)
                self.about["turns"] += len(turns)
                self.about["tokens"] += len(replay.tokens)
                self.about["longest"] = max(self.about["longest"], len(replay.tokens))

    def _render(self, conversation: Conversation) -> list[Rendered]:
        if conversation.text is not None:
            return [Rendered(conversation.text, [Turn(0, 0, len(conversation.text))])]
        replies = [i for i, message in enumerate(conversation.messages) if message["role"] == "assistant"]
        if not replies:
            return []
        template = replace(self._template, kwargs={**self._template.kwargs, **conversation.template_kwargs})
        if _characters(conversation) > LONG:  # before a text is made for each of its turns
            self._refuse_far_too_long(template.chat(conversation.tools).text(conversation.messages[: replies[-1] + 1]))
        return template.render(conversation.messages, conversation.tools)

    def _refuse_far_too_long(self, text: str) -> None:
        context = self._shape.context
        if context and len(text) > LONG and surely_exceeds(self._template.tokenizer, text, context):
            raise Unusable(_too_long(f"the tokens of its {len(text):,} characters", context))

    def _register(self, conversation: Conversation, final: int | None) -> None:
        item, sample = conversation.item, conversation.sample
        if final is None:
            self.about["skipped"].append(conversation.id)
        else:
            self.about["conversations"] += 1
        if item is not None and final is not None:
            counting = (
                "INSERT INTO items VALUES (?, 1) ON CONFLICT DO UPDATE SET samples = samples + 1 RETURNING samples"
            )
            (count,) = self._db.execute(counting, (item,)).fetchone()
            sample = sample or f"#{count}"
        draw = hashlib.sha256(conversation.id.encode()).digest()[:8]
        try:
            row = (conversation.id, conversation.place.rpartition(", ")[2], item, sample, final, draw)
            self._db.execute("INSERT INTO conversations VALUES (?, ?, ?, ?, ?, ?)", row)
        except sqlite3.IntegrityError:
            twin = "SELECT id, place FROM conversations WHERE id = ? OR (item = ? AND sample = ?)"
            other, place = self._db.execute(twin, (conversation.id, item, sample)).fetchone()
            what = "id" if other == conversation.id else f"item and sample ('{item}', '{sample}')"
            raise _refusal(conversation, f"duplicate {what}, first on {place}; make each distinct") from None

    def _check(self, conversation: Conversation, text: Rendered, replay: TokenSequence) -> None:
        length, context = len(replay.tokens), self._shape.context
        if context and length > context:
            raise _refusal(conversation, _too_long(f"its {length:,} tokens", context))
        for turn, (start, end) in zip(text.turns, replay.spans, strict=True):
            if start == end:
                raise _refusal(conversation, f"message {turn.message} has no token to capture; remove it")
        if replay.tokens.max() >= self._shape.vocabulary:
            raise _refusal(conversation, f"its token {replay.tokens.max()} is beyond the model's vocabulary")

    def _choose(self, series: str, share: float) -> None:
        """A fixed sample, stratified by item: evenly spaced along the items, shuffled within each by a hash."""
        total = self.about["conversations"]
        count = math.ceil(round(total * share, 6))
        ordered = self._db.execute("SELECT id FROM conversations WHERE final IS NOT NULL ORDER BY item, draw")
        chosen = ((series, name) for i, (name,) in enumerate(ordered) if i * count % total < count)
        self._db.executemany("INSERT INTO chosen VALUES (?, ?)", chosen)

    def _cut(self, prefix: str, shard_size: int) -> None:
        rows, digest = dict.fromkeys(SERIES, 0), hashlib.sha256()
        for number, pieces in enumerate(self._pieces(shard_size)):
            shard = Tokenized([], {}, {series: [] for series in SERIES}, dict(rows))
            for (name, item, sample, final, series), turns, tokens in pieces:
                for chosen in series.split(",") if series else ():
                    shard.series[chosen].append(len(shard.replays))
                    rows[chosen] += sum(end - start for _, start, end in turns)
                shard.replays.append(
                    TokenSequence(np.frombuffer(tokens, np.int32), [(start, end) for _, start, end in turns])
                )
                for message, _, _ in turns:
                    labels = {"conversation_id": name, "message_index": message, "final": message == final}
                    for key, value in (labels | {"item": item or name, "sample": sample if item else ""}).items():
                        shard.labels.setdefault(key, []).append(value)
            rows = {series: -(-rows[series] // chunk) * chunk for series, chunk in SERIES.items()}  # a chunk, a writer
            for key, data in shard.files(f"{prefix}/{number}").items():
                digest.update(data)
                self._db.execute("INSERT INTO shards VALUES (?, ?, ?)", (number, key, data))
        self.about |= {"shard_size": shard_size, "series_rows": rows, "digest": digest.hexdigest()}

    def _pieces(self, shard_size: int) -> Iterator[list[tuple[list[Any], list[list[int]], bytes]]]:
        """Each shard's replays, sorted by their tokens so that those with a shared prefix meet in one pack."""
        pieces, room = [], shard_size
        for *labels, turns, tokens in self._db.execute(
            """SELECT id, item, sample, final, (SELECT group_concat(series) FROM chosen WHERE conversation = id),
            turns, tokens FROM replays JOIN conversations ON id = conversation ORDER BY tokens, id, turns"""
        ):
            turns = json.loads(turns)
            while turns:
                taken, turns = turns[:room], turns[room:]
                pieces.append((labels, taken, tokens))
                room -= len(taken)
                if not room:
                    yield pieces
                    pieces, room = [], shard_size
        if pieces:
            yield pieces


def _batches(conversations: Iterable[Conversation]) -> Iterator[list[Conversation]]:
    batch = []
    characters = 0
    for conversation in conversations:
        batch.append(conversation)
        characters += _characters(conversation)
        if len(batch) == BATCH or characters > LONG:
            yield batch
            batch = []
            characters = 0
    if batch:
        yield batch


def _characters(conversation: Conversation) -> int:
    return len(conversation.text or str([conversation.messages, conversation.tools]))


def _too_long(tokens: str, context: int) -> str:
    return f"{tokens} exceed the model's context of {context:,}; shorten or remove it"


def _refusal(conversation: Conversation, problem: str) -> Unusable:
    return Unusable(f"{conversation.place} (id {conversation.id}): {problem}")
