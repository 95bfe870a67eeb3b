import datetime

import pytest
from tiny import CHATML, chat, plain_states, relative_errors, tiny_model, tiny_tokenizer

from rungway.capture import spans
from rungway.capture.corpus import Corpus
from rungway.capture.engine import Engine
from rungway.capture.errors import Unusable
from rungway.capture.models import Shape
from rungway.capture.pooling import CaptureOptions
from rungway.capture.shards import Tokenized
from rungway.capture.templates import Template
from rungway.capture.transcripts import Conversation, Transcripts

TOKENIZER = tiny_tokenizer()


def conversation(name, messages, **fields):
    return Conversation("chats.jsonl, line 1", name, None, None, messages, None, None, **fields)


def replays(conversations, source=CHATML, context=1024, **kwargs):
    """By id, for conversations of one turn."""
    transcripts = Transcripts("chats", "chats.jsonl", "", lambda: conversations)
    template = Template(TOKENIZER, source, kwargs, datetime.date(2025, 1, 1))
    shape = Shape("llama", 1, 8, len(TOKENIZER), context, "float32", False, 0, 0)
    files = Corpus(transcripts, template, shape, 100).shard(0)
    shard = Tokenized.read(f"{transcripts.prefix}/0", files.__getitem__)
    return dict(zip(shard.labels["conversation_id"], shard.replays, strict=True))


def test_a_rows_variables_override_the_configs_for_that_row_alone():
    rows = [conversation("own", chat("q", "a"), template_kwargs={"mood": "sad"}), conversation("usual", chat("q", "a"))]
    found = replays(rows, "{{ mood }} {{ pet }}" + CHATML, mood="calm", pet="cat")
    openings = {name: TOKENIZER.decode(replay.tokens).partition("<s>")[0] for name, replay in found.items()}
    assert openings == {"own": "sad cat", "usual": "calm cat"}


def test_last_holds_the_newline_after_the_end_of_turn_marker():
    replay = replays([conversation("a", chat("q", "a", "more"))])["a"]
    tokens = TOKENIZER.apply_chat_template(chat("q", "a"))["input_ids"]
    assert [TOKENIZER.decode([token]) for token in tokens[-2:]] == ["<|im_end|>", "\n"]
    model = tiny_model("llama")
    expected = plain_states(model, tokens, [1])[-1:]
    found = Engine(model.get_decoder(), [1]).capture([replay], CaptureOptions(["last"]))
    assert relative_errors(found.by_span["last"], expected).max() < 1e-4


def test_a_templates_refusal_names_the_conversation():
    messages = [*chat("q"), {"role": "assistant", "content": "a", "reasoning_content": "hmm"}]
    with pytest.raises(Unusable, match=r"line 1 \(id musing\).*reasoning of assistant message 1"):
        replays([conversation("fine", chat("q", "a")), conversation("musing", messages)])


@pytest.mark.parametrize("turns", [1, 40])
def test_a_huge_conversation_is_refused_without_being_tokenized_whole(turns, monkeypatch):
    lengths, encode = [], spans._encode
    monkeypatch.setattr(spans, "_encode", lambda *a: lengths.extend(map(len, a[1])) or encode(*a))
    with pytest.raises(Unusable, match=r"id epic.*exceed the model's context of 1,024"):
        replays([conversation("epic", chat("q", " cat" * (1_000_000 // turns)) * turns)])
    assert sum(lengths) <= spans.PIECE


def test_a_long_conversation_that_just_fits_is_kept(monkeypatch):
    monkeypatch.setattr("rungway.capture.corpus.LONG", 100)
    monkeypatch.setattr(spans, "PIECE", 51)
    messages = chat("q", " cat" * 1_000)
    tokens = TOKENIZER.apply_chat_template(messages)["input_ids"]
    assert replays([conversation("long", messages)], context=len(tokens))["long"].tokens.tolist() == tokens
