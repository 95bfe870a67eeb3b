"""A model that the caller has loaded. The engine changes the modules that it runs, so it is given copies of them."""

import copy
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from types import MethodType
from typing import Any

import torch
from torch import nn
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel

from .errors import Unusable
from .formats import quantization
from .layers import decoder_layers
from .rungs import Rung

_BOUND = ("forward", "_old_forward", "_hf_hook", "_compiled_call_impl")  # accelerate's and torch.compile's
_LIBRARIES = ("torch.", "transformers.")


def check_loaded(model: Any, tokenizer: Any) -> None:
    if not isinstance(model, PreTrainedModel):
        raise Unusable(
            f"a {type(model).__name__} is not a model of transformers; give an id, a folder, or the model inside it "
            "(for PEFT, the result of `merge_and_unload()`)"
        )
    if not getattr(tokenizer, "is_fast", False):
        raise Unusable("a loaded model needs `tokenizer=`, one that gives offsets, as AutoTokenizer's do")
    if quantization(model.config):
        raise Unusable("it was loaded quantized; give its id or folder, or an unquantized model and a rung such as nf4")
    if any(parameter.is_meta for parameter in model.parameters()):
        raise Unusable("some of its weights are offloaded or absent; give its id or folder")
    for name, module in model.named_modules():
        if "forward" in vars(module) and "_hf_hook" not in vars(module):
            raise Unusable(f"the `forward` of {name or 'the model'} was replaced; use a forward hook in its place")


def save_config(model: Any, folder: Path) -> None:
    """With the dtype that its weights have now."""
    config = copy.deepcopy(model.config)
    config.dtype = model.dtype
    config.save_pretrained(folder)


def save_model(model: Any, tokenizer: Any, folder: Path) -> None:
    for alteration in alterations(model):
        raise Unusable(f"it has {alteration}, which a stored run could not record; remove that, or leave out `out`")
    if model.get_output_embeddings() is None:
        raise Unusable("it has no head, which a stored run needs; load it with AutoModelForCausalLM")
    shared_copy(model).save_pretrained(folder)  # which writes to the config
    for edit in _edits(model, type(model).from_pretrained(folder, dtype=model.dtype)):
        raise Unusable(
            f"{edit} was changed in memory, which a stored run could not record; undo that, or leave out `out`"
        )
    tokenizer = copy.deepcopy(tokenizer)
    # What its last call happened to leave there would be saved, and a resume would see another tokenizer.
    tokenizer.backend_tokenizer.no_padding()
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.save_pretrained(folder)


def _edits(model: Any, reloaded: Any) -> Iterator[str]:
    """The modules, settings and buffers in which a model differs from its own checkpoint."""
    modules = dict(reloaded.named_modules(remove_duplicate=False))
    for name, module in model.named_modules(remove_duplicate=False):
        saved = modules.get(name)
        if type(saved) is not type(module):
            yield name
            continue
        settings = {key: x for key, x in vars(saved).items() if isinstance(x, float)}
        yield from (f"{name}.{key}" for key, value in settings.items() if getattr(module, key, None) != value)
        for key, buffer in module.named_buffers(recurse=False):
            stored = getattr(saved, key, None)
            if stored is None or not torch.equal(buffer.cpu(), stored.to(buffer.dtype)):
                yield f"{name}.{key}"


def alterations(model: Any) -> Iterator[str]:
    """What it has that a checkpoint could not hold. transformers leaves some idle hooks of its own."""
    for name, module in model.named_modules():
        if not type(module).__module__.startswith(_LIBRARIES):
            yield f"a {type(module).__name__} at {name or 'the top'}"
        for hook in chain(module._forward_pre_hooks.values(), module._forward_hooks.values()):
            if not (getattr(hook, "__module__", None) or "").startswith(_LIBRARIES):
                yield f"a hook on {name or 'the model'}"


def devices_of(model: Any) -> list[torch.device]:
    """The GPUs that hold its layers, or else the CPU."""
    devices = dict.fromkeys(parameter.device for parameter in decoder_layers(model.get_decoder()).parameters())
    return [device for device in devices if device.type == "cuda"] or [torch.device("cpu")]


def shared_copy(model: Any) -> Any:
    """New modules and a new config, in eval mode, which share the model's tensors' memory and its hooks."""
    modules = list(model.modules())
    copies: dict[int, Any] = {id(module): object.__new__(type(module)) for module in modules}
    copies |= {id(x): nn.Parameter(x.detach(), requires_grad=False) for x in model.parameters()}
    copies |= {id(x): x.detach() for x in model.buffers()}
    for module in modules:
        state = vars(copies[id(module)])
        for name, value in vars(module).items():
            if name in ("_modules", "_parameters", "_buffers"):
                state[name] = {key: copies.get(id(member)) for key, member in value.items()}
            elif isinstance(value, dict | set | list):
                state[name] = value.copy()
            elif isinstance(value, PreTrainedConfig | GenerationConfig):
                state[name] = copy.deepcopy(value, copies)
            elif name not in _BOUND:
                is_own_method = isinstance(value, MethodType) and value.__self__ is module
                state[name] = MethodType(value.__func__, copies[id(module)]) if is_own_method else value
        state["training"] = False
    return copies[id(model)]


def copy_as_rung(model: Any, rung: Rung, deepest: int | None, head: bool) -> Any:
    """In the rung's dtype, cut after layer `deepest`, and with its own memory for weights that are to be rounded."""
    if head and model.get_output_embeddings() is None:
        raise Unusable("it has no head, which `outputs` needs; load it with AutoModelForCausalLM")
    own = _in_dtype(model, rung.dtype)
    decoder = own.get_decoder()
    if getattr(decoder.config, "attn_logit_softcapping", None):
        decoder.config._attn_implementation = "eager"  # the default kernel cannot soft-cap
    elif decoder.config._attn_implementation not in ("eager", "sdpa"):  # others suit only some dtypes and devices
        decoder.config._attn_implementation = "sdpa" if own._supports_sdpa else "eager"
    if deepest is not None:
        del decoder_layers(decoder)[deepest + 1 :]
    for parameter in decoder_layers(decoder).parameters() if rung.quantizer else ():
        parameter.data = parameter.data.clone()
    return own


def _in_dtype(model: Any, dtype: str) -> Any:
    """A shared copy, with the tensors that transformers would load in this dtype: it keeps some in float32."""
    own = shared_copy(model)
    if dtype == "auto" or getattr(torch, dtype) == model.dtype:
        return own
    recast = type(model).from_pretrained(
        None, config=copy.deepcopy(model.config), state_dict=own.state_dict(), dtype=dtype
    )
    loaded = dict(chain(recast.named_parameters(remove_duplicate=False), recast.named_buffers(remove_duplicate=False)))
    for name, tensor in chain(own.named_parameters(), own.named_buffers()):
        if name in loaded:
            tensor.data = loaded[name].data
        elif tensor.is_floating_point():
            tensor.data = tensor.to(getattr(torch, dtype))
    return own
