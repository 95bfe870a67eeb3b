"""Tokenizes and checks a corpus, then cuts it into shards. It is spooled to disk, so memory stays flat."""

import hashlib
import json
import math
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import Unusable
from .labels import label_arrays, label_names
from .packing import TokenSequence
from .replays import ReplayText, TokenTurn, own_template, prompt_text, replay_texts, token_turns
from .shards import SERIES, Tokenized
from .spans import surely_exceeds, tokenize
from .templates import Template
from .token_choices import SPANS, TokenChoice, position_label
from .transcripts import Conversation, Transcripts

if TYPE_CHECKING:
    from .models import Shape

PROJECTED_SHARE = 0.05
BATCH = 128
LONG = 1_000_000  # characters: about as many as are tokenized at once, since each takes memory

_SCHEMA = """
CREATE TABLE conversations (id TEXT PRIMARY KEY, place TEXT, item TEXT, sample TEXT, final INT, draw BLOB, labels TEXT);
CREATE UNIQUE INDEX samples ON conversations (item, sample);
CREATE TABLE items (item TEXT PRIMARY KEY, samples INT);
CREATE TABLE replays (conversation TEXT, turns TEXT, tokens BLOB);
CREATE TABLE measured (conversation TEXT, tokens BLOB);
CREATE TABLE chosen (series TEXT, conversation TEXT, PRIMARY KEY (conversation, series));
CREATE TABLE shards (number INT, key TEXT, data BLOB, PRIMARY KEY (number, key));
"""
_IN_ORDER = "FROM replays JOIN conversations ON id = conversation ORDER BY tokens, id, turns"  # of a store's rows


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
        self._template = template
        self._shape = shape
        self._choice = choice = transcripts.choice
        path = transcripts.place
        pairs = transcripts.pairs
        self._read(transcripts, unanswered=False)
        if not self.about["turns"] and choice.spans == "assistant" and choice.reads_prompts:
            self._read(transcripts, unanswered=True)
        if not self.about["turns"]:
            raise Unusable(f"{path}: it has no {SPANS[choice.spans]} to capture{_for_prompts(choice, pairs)}")
        for (pair,) in self._db.execute("SELECT item FROM items WHERE samples < 2") if pairs else ():
            needs = f"both a pos and a neg line, each with {'an' if choice.spans == 'assistant' else 'a'}"
            raise Unusable(f"{path}: the pair '{pair}' needs {needs} {SPANS[choice.spans]}")
        self._check_measured(path, pairs)
        self._names = label_names(self._fields)
        self.about |= {"labels": choice.labels} if choice.labels else {}
        self.about |= {"fields": list(self._names.values())} if self._names else {}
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

    @cached_property
    def labels(self) -> dict[str, np.ndarray]:
        """The transcripts' own plain fields, each with a value for every turn in the order of a store's rows."""
        rows = []
        for labels, turns in self._db.execute(f"SELECT labels, turns {_IN_ORDER}") if self._names else ():
            rows += [json.loads(labels)] * len(json.loads(turns))
        return label_arrays(self._names, rows)

    def _read(self, transcripts: Transcripts, unanswered: bool) -> None:
        """If they are `unanswered`, each conversation gives the turn that it awaits."""
        self._db = sqlite3.connect("")  # a temporary file, which goes with the process
        self._db.executescript(_SCHEMA)
        self._fields: dict[str, None] = {}
        self.span_tokens = 0
        self.about: dict[str, Any] = {"conversations": 0, "turns": 0, "tokens": 0, "longest": 0, "skipped": []}
        self.about |= {"unanswered": True} if unanswered else {}
        for batch in _batches(transcripts.read()):
            self._add(batch)

    def _add(self, batch: Sequence[Conversation]) -> None:
        tokenizer = self._template.tokenizer
        waiting: dict[bool, list[tuple[Conversation, int | None, ReplayText]]] = {False: [], True: []}
        for conversation in batch:
            try:
                texts = self._render(conversation)
                self._refuse_far_too_long(max((text.rendered.text for text in texts), key=len, default=""))
            except Unusable as error:
                raise _refusal(conversation, str(error)) from None
            final = max((turn.message for text in texts for turn in text.turns), default=None)
            self._register(conversation, final)
            plain = conversation.text is not None and not conversation.text.startswith(tokenizer.bos_token or "\0")
            waiting[plain] += [(conversation, final, text) for text in texts]
        for special, entries in waiting.items():
            replays = tokenize(tokenizer, [text.rendered for *_, text in entries], special)
            for (conversation, final, text), replay in zip(entries, replays, strict=True):
                try:
                    self._check(replay.tokens)
                    turns = token_turns(conversation, text, replay, self._choice)
                except Unusable as error:
                    raise _refusal(conversation, str(error)) from None
                self._keep(conversation, replay.tokens, turns, final)

    def _keep(self, conversation: Conversation, tokens: np.ndarray, turns: list[TokenTurn], final: int | None) -> None:
        self._db.execute("INSERT INTO replays VALUES (?, ?, ?)", (conversation.id, json.dumps(turns), tokens.tobytes()))
        self.span_tokens += sum(turn.end - turn.start for turn in turns)
        self.about["turns"] += len(turns)
        self.about["tokens"] += len(tokens)
        self.about["longest"] = max(self.about["longest"], len(tokens))
        choice = self._choice
        turn = turns[-1]
        if turn.message == final and (choice.spans, choice.measured) != ("assistant", "mean"):
            last = turn.labels.get(position_label(choice.measured), turn.end - 1)
            digest = hashlib.sha256(tokens[: last + 1].tobytes()).digest()
            self._db.execute("INSERT INTO measured VALUES (?, ?)", (conversation.id, digest))

    def _check_measured(self, path: str, pairs: bool) -> None:
        """Where what differs comes after the token that is measured, any difference would be rounding error."""
        choice = self._choice
        read = f"the last token that `spans: {choice.spans}` and `measure_pooling: {choice.measured}` read"
        joined = "FROM measured JOIN conversations ON id = conversation"
        if pairs:
            variants = [count for (count,) in self._db.execute(f"SELECT count(DISTINCT tokens) {joined} GROUP BY item")]
            if variants and max(variants) == 1:
                raise Unusable(
                    f"{path}: in every pair, pos and neg are the same up to {read}; they must differ by then"
                )
        elif choice.measured == "prompt_end":
            counts = f"SELECT count(DISTINCT coalesce(item, id)), count(DISTINCT tokens) {joined}"
            items, variants = self._db.execute(counts).fetchone()
            if items > 1 and variants == 1:
                raise Unusable(f"{path}: all its conversations are the same up to {read}; choose another pooling")

    def _render(self, conversation: Conversation) -> list[ReplayText]:
        if self.about.get("unanswered"):
            return [prompt_text(self._template, conversation)] if conversation.messages else []
        replies = [i for i, message in enumerate(conversation.messages) if message["role"] == "assistant"]
        read = conversation.messages[: replies[-1] + (self._choice.spans != "user")] if replies else []
        if read and _characters(conversation) > LONG:  # before a text is made for each of its turns
            renderer = own_template(self._template, conversation).chat(conversation.tools)
            self._refuse_far_too_long(renderer.text(read))
        return replay_texts(self._template, conversation, self._choice)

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
            self._fields |= dict.fromkeys(conversation.labels)
        asks_more = final is not None and any(x["role"] == "user" for x in conversation.messages[final + 1 :])
        if asks_more and "prompt_end" in self._choice.single_tokens:
            self.about["last_prompt_unread"] = self.about.get("last_prompt_unread", 0) + 1
        if item is not None and final is not None:
            counting = (
                "INSERT INTO items VALUES (?, 1) ON CONFLICT DO UPDATE SET samples = samples + 1 RETURNING samples"
            )
            (count,) = self._db.execute(counting, (item,)).fetchone()
            sample = sample or f"#{count}"
        draw = hashlib.sha256(conversation.id.encode()).digest()[:8]
        try:
            row = (conversation.id, conversation.place.rpartition(", ")[2], item, sample, final, draw)
            self._db.execute(
                "INSERT INTO conversations VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, json.dumps(conversation.labels))
            )
        except sqlite3.IntegrityError:
            twin = "SELECT id, place FROM conversations WHERE id = ? OR (item = ? AND sample = ?)"
            other, place = self._db.execute(twin, (conversation.id, item, sample)).fetchone()
            what = "id" if other == conversation.id else f"item and sample ('{item}', '{sample}')"
            raise _refusal(conversation, f"duplicate {what}, first on {place}; make each distinct") from None

    def _check(self, tokens: np.ndarray) -> None:
        context = self._shape.context
        if context and len(tokens) > context:
            raise Unusable(_too_long(f"its {len(tokens):,} tokens", context))
        if tokens.max(initial=0) >= self._shape.vocabulary:
            raise Unusable(f"its token {tokens.max()} is beyond the model's vocabulary")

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
                    rows[chosen] += sum(end - start for _, start, end, _ in turns)
                shard.replays.append(
                    TokenSequence(np.frombuffer(tokens, np.int32), [(start, end) for _, start, end, _ in turns])
                )
                for message, _, _, own in turns:
                    labels = {"conversation_id": name, "message_index": message, "final": message == final}
                    for key, value in (labels | {"item": item or name, "sample": sample if item else ""} | own).items():
                        shard.labels.setdefault(key, []).append(value)
            rows = {series: -(-rows[series] // chunk) * chunk for series, chunk in SERIES.items()}  # a chunk, a writer
            for key, data in shard.files(f"{prefix}/{number}").items():
                digest.update(data)
                self._db.execute("INSERT INTO shards VALUES (?, ?, ?)", (number, key, data))
        self.about |= {"shard_size": shard_size, "series_rows": rows, "digest": digest.hexdigest()}

    def _pieces(self, shard_size: int) -> Iterator[list[tuple[list[Any], list[list[Any]], bytes]]]:
        """Each shard's replays, sorted by their tokens so that those with a shared prefix meet in one pack."""
        pieces, room = [], shard_size
        for *labels, turns, tokens in self._db.execute(
            f"""SELECT id, item, sample, final, (SELECT group_concat(series) FROM chosen WHERE conversation = id),
            turns, tokens {_IN_ORDER}"""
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


def _for_prompts(choice: TokenChoice, pairs: bool) -> str:
    if choice.reads_prompts:
        return ""
    last_token = "`measure_pooling: prompt_end`"
    return f"; to read prompts set `spans: user` or {last_token}" + ("" if pairs else ", or list it under `prompts`")


def _too_long(tokens: str, context: int) -> str:
    return f"{tokens} exceed the model's context of {context:,}; shorten or remove it"


def _refusal(conversation: Conversation, problem: str) -> Unusable:
    return Unusable(f"{conversation.place} (id {conversation.id}): {problem}")
