"""A model that converses, judges and reads texts, on whichever engine its speaker names."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from transformers import AutoConfig

from ..devices import release_memory
from ..errors import Unusable
from ..progress import progress
from ..rungs import Steering
from ..spans import load_tokenizer
from ..templates import Template
from .backend import Backend, Replier, chosen_engine
from .conversations import converse
from .judge import judge
from .kept_replies import KeptReplies, ReplyStore
from .logits import check_readable
from .prompts import Prompter
from .records import Dialogue, Echo, Question, Sample, Sampling, Speaker, Verdict
from .stop_tokens import checkpoint_stops


class Talker:
    """Holds one model until `close`. `facts` says what runs it.

    Given somewhere to keep replies, a call that is made again asks only for those that did not end the first time.
    """

    def __init__(self, speaker: Speaker) -> None:
        progress.info("loading %s", speaker.server.url if speaker.server else speaker.weights)
        self._folders = [Path(folder) for folder in (speaker.weights, speaker.tokenizer) if folder]
        self._template = None
        if speaker.tokenizer:
            tokenizer = load_tokenizer(speaker.tokenizer)
            self._template = Template(tokenizer, speaker.chat_template, speaker.template_kwargs, speaker.template_date)
        limits = filter(None, [speaker.context, *map(_positions, self._folders[:1])])
        release_memory()
        self._backend: Backend | None = _start(speaker, min(limits, default=None), self._template)
        self.facts: dict[str, Any] = self._backend.facts

    def converse(
        self, dialogues: Sequence[Dialogue], sampling: Sampling, kept: ReplyStore | None = None
    ) -> list[Sample]:
        return converse(self._through(kept), self._own_template, self._stops, dialogues, sampling)

    def judge(
        self, questions: Sequence[Question], exit_prompt: str | None = None, kept: ReplyStore | None = None
    ) -> list[Verdict]:
        stops = self._stops if self._template else []
        return judge(self._through(kept), self._template, stops, questions, exit_prompt)

    def echo(self, texts: Sequence[str]) -> list[Echo]:
        """Read plain texts, with the special tokens that the tokenizer adds of its own."""
        tokens = [self._own_template.tokenizer(text, verbose=False)["input_ids"] for text in texts]
        check_readable(tokens, self._running.context)
        progress.info("reading texts")
        return self._running.echo(tokens)

    def steered(self, steering: Steering | None) -> AbstractContextManager[None]:
        """Within it, the model converses and reads with this steering."""
        if steering is None:
            return nullcontext()
        from .transformers_backend import TransformersBackend

        if not isinstance(self._running, TransformersBackend):
            raise Unusable("only the engine `transformers` can steer a model")
        return self._running.steered(steering)

    def close(self) -> None:
        if self._backend:
            self._backend.close()
        self._backend = None
        release_memory()

    def _through(self, kept: ReplyStore | None) -> Replier:
        return KeptReplies(self._running, kept) if kept else self._running

    @property
    def _running(self) -> Backend:
        if self._backend is None:
            raise RuntimeError("this talker is closed")
        return self._backend

    @property
    def _own_template(self) -> Template:
        if self._template is None:
            raise Unusable("a subject needs its tokenizer on this machine, even when a server generates for it")
        return self._template

    @cached_property
    def _stops(self) -> list[int]:
        """Tokenizer, template and checkpoint each name tokens that end a reply, and often not the same ones."""
        stops = {self._own_template.tokenizer.eos_token_id, *Prompter(self._own_template).end_of_turn}
        for folder in self._folders:
            stops.update(checkpoint_stops(folder))
        if not (stops := stops - {None}):
            raise Unusable("neither the tokenizer, the chat template nor the config names a token that ends a reply")
        return sorted(stops)


def _start(speaker: Speaker, context: int | None, template: Template | None) -> Backend:
    engine = "server" if speaker.engine == "auto" and speaker.server else chosen_engine(speaker.engine)
    if engine == "server":
        from .server_backend import ServerBackend

        if not speaker.server:
            raise Unusable("the engine `server` needs a server's url and model")
        return ServerBackend(speaker.server, context, speaker.template_kwargs)
    if not speaker.weights or not template:
        raise Unusable(f"the engine `{engine}` needs a model's weights and tokenizer")
    if engine == "vllm":
        from .vllm_backend import VllmBackend

        return VllmBackend(speaker, context)
    from .transformers_backend import TransformersBackend

    return TransformersBackend(speaker.weights, speaker.dtype, context, template.tokenizer)


def _positions(folder: Path) -> int | None:
    if not (folder / "config.json").is_file():
        return None
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False).get_text_config()
    return getattr(config, "max_position_embeddings", None)
