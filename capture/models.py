"""Loading a rung onto a device, and learning a model's shape without its weights."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, get_ident
from typing import Any
from unittest import mock

import torch
import transformers
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.quantizers.auto import AutoHfQuantizer
from transformers.quantizers.base import HfQuantizer

from .blocks import site_module
from .checkpoints import gguf_parts
from .errors import Unusable
from .formats import (
    PLAIN_BACKENDS,
    cast_unquantized,
    check_library,
    decompress,
    quantization,
    quantization_method,
    unpack_integers,
)
from .layers import decoder_layers, spread
from .libraries import kept_to_itself
from .loaded_models import copy_as_rung, devices_of
from .quantize import quantize, scoped_weights
from .rungs import Rung, Scope
from .tensors import Mismatch, find_mismatches, refuse

# Where a format's checkpoint can be opened without reading its weights, as can an unquantized one on "meta".
# bitsandbytes reads its settings from tensors, and leaves the rest memory-mapped. Other formats need a worker's device.
OUTLINE_DEVICES = {"compressed-tensors": "meta", "fp8": "meta", "mxfp8": "meta", "bitsandbytes": "cpu"}

_silencing = Lock()  # two threads could each restore the other's standard error
_cutting = Lock()


@dataclass(frozen=True)
class Shape:
    family: str
    layers: int
    hidden: int
    vocabulary: int
    context: int | None
    dtype: str
    quantized: bool
    parameters: int  # of the embeddings and the layers that are loaded
    all_parameters: int  # of every layer and the head too


def read_config(folder: str | Path) -> Any:
    with _from_config():
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)


def skeleton(config: Any) -> Any:
    """The model without weights."""
    with _from_config(), torch.device("meta"):
        return _auto_class(config).from_config(config, trust_remote_code=False)


def inspect(folder: str | Path, deepest: int) -> Shape:
    """Refuses a model that cannot be captured."""
    return shape_of(skeleton(read_config(folder)), deepest)


def shape_of(model: Any, deepest: int) -> Shape:
    config = model.config
    decoder = model.get_decoder()
    layers = decoder_layers(decoder)
    whole = torch.nn.ModuleList([decoder, model.get_output_embeddings()])
    unread = torch.nn.ModuleList(layers[deepest + 1 :])
    return Shape(
        family=decoder.config.model_type,
        layers=len(layers),
        hidden=decoder.config.hidden_size,
        vocabulary=decoder.get_input_embeddings().num_embeddings,
        context=getattr(decoder.config, "max_position_embeddings", None),
        dtype=str(config.dtype or torch.float32).removeprefix("torch."),
        quantized=quantization(config) is not None,
        parameters=_count(decoder) - _count(unread),
        all_parameters=_count(whole),
    )


def _count(module: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def check_scope(folder: str | Path, scope: Scope, deepest: int | None) -> None:
    """Refuses a model in which this part, as far as layer `deepest`, cannot be quantized in memory."""
    config = read_config(folder)
    if quantization(config):
        raise Unusable("it needs unquantized weights, and this model is already quantized")
    layers = decoder_layers(skeleton(config).get_decoder())
    if deepest is not None:
        del layers[deepest + 1 :]
    if not list(scoped_weights(layers, scope)):
        raise Unusable(f"those layers have no {' or '.join(scope.modules or ['linear'])} weights")


def check_sites(folder: str | Path, layers: Sequence[int], sites: Sequence[str]) -> None:
    modules = decoder_layers(skeleton(read_config(folder)).get_decoder())
    for layer in layers:
        for site in sites:
            site_module(modules[layer], site)


def check_format(folder: str | Path) -> None:
    """Refuses a quantized checkpoint whose library is missing. It needs only the config."""
    with _quietly():
        check_library(read_config(folder))


def outline(folder: str | Path) -> tuple[Any, list[Mismatch]] | None:
    """The model as a worker would load it, but from the weights' headers. None where only a worker can tell."""
    config = read_config(folder)
    with _quietly():
        check_library(config)
        settings = quantization(config)
        known = settings and AutoHfQuantizer.supports_quant_method(settings)
        device = OUTLINE_DEVICES.get(quantization_method(config) or "") if known else "meta"
        try:
            return _open(folder, config, dtype="auto", device_map=device, use_kernels=False) if device else None
        except (OSError, SafetensorError) as error:
            raise Unusable(f"its weights cannot be read ({_first_line(error)}); fetch or save them again") from None
        except RuntimeError:  # some models need their weights' values to load
            return None


def load_model(
    folder: Path, rung: Rung, devices: Sequence[torch.device], deepest: int | None = None, *, head: bool = False
) -> tuple[Any, dict[str, Any]]:
    """The rung, and what rounding did to it. If it is cut after layer `deepest`, it keeps its `head` only if asked.

    Weights are memory-mapped, so what is cut or has no part in reading text is never read.
    """
    loaded = None if rung.source.gguf else rung.source.loaded
    config = read_config(folder) if loaded is None else loaded.config
    quantized = quantization(config) is not None and not rung.source.gguf
    head = head or deepest is None
    if rung.source.gguf:
        from .gguf_files import GgufModel  # which needs an optional library

        model = GgufModel(config, gguf_parts(rung.source.gguf), rung.dtype).load(deepest, head)
    elif loaded is not None:
        model = copy_as_rung(loaded, rung, deepest, head)
        devices = devices_of(loaded)
    else:  # packed integer weights cannot be moved once they are loaded
        model = read(folder, rung.dtype, devices if quantized else None, deepest, head=head)
    decoder = model.get_decoder()
    if not quantized:
        spread(decoder, devices)
        if head:
            model.get_output_embeddings().to(devices[0])
    return model, quantize(decoder_layers(decoder), rung.quantizer, rung.scope) if rung.quantizer else {}


def read(
    folder: str | Path,
    dtype: str,
    devices: Sequence[torch.device] | None,
    deepest: int | None = None,
    *,
    head: bool = False,
) -> Any:
    """A checkpoint as it is, laid over `devices` by transformers. Refuses one whose tensors do not match its model."""
    config = read_config(folder)
    check_library(config)
    device_map = (devices[0] if len(devices) == 1 else "auto") if devices else None
    method = quantization_method(config)
    settings: dict[str, Any] = {"dtype": dtype, "device_map": device_map}
    if method in PLAIN_BACKENDS:
        config.quantization_config = (quantization(config) or {}) | {"backend": PLAIN_BACKENDS[method]}
        settings["config"] = config
    with _quantized_only_to(deepest), kept_to_itself() if method in PLAIN_BACKENDS else nullcontext():
        model, mismatches = _open(folder, config, **settings)
    refuse(mismatches, deepest)
    decoder = model.get_decoder()
    if deepest is not None:
        del decoder_layers(decoder)[deepest + 1 :]
    used = [decoder, model.get_output_embeddings()] if head or deepest is None else [decoder]
    decompress(model, torch.nn.ModuleList(used))
    if method in PLAIN_BACKENDS:
        unpack_integers(model, torch.nn.ModuleList(used))
    if dtype != "auto" and method == "bitsandbytes":
        cast_unquantized(model, torch.nn.ModuleList(used))
    return model.eval().requires_grad_(False)


@contextmanager
def _quantized_only_to(deepest: int | None) -> Iterator[None]:
    """Cut a quantized model once it is built and before its weights are placed, which copies them to the GPUs.

    A config with fewer layers would not do: in some families a layer depends on how many there are.
    """
    prepare, thread = HfQuantizer.preprocess_model, get_ident()

    def prepare_and_cut(quantizer: Any, model: Any, **settings: Any) -> None:
        prepare(quantizer, model, **settings)
        if deepest is not None and get_ident() == thread:
            del decoder_layers(model.get_decoder())[deepest + 1 :]

    with _cutting, mock.patch.object(HfQuantizer, "preprocess_model", prepare_and_cut):
        yield


def _open(folder: str | Path, config: Any, /, **settings: Any) -> tuple[Any, list[Mismatch]]:
    if getattr(config.get_text_config(), "attn_logit_softcapping", None):
        settings["attn_implementation"] = "eager"  # the default kernel cannot soft-cap
    try:
        model, loading = _auto_class(config).from_pretrained(
            folder, output_loading_info=True, ignore_mismatched_sizes=True, trust_remote_code=False, **settings
        )
    except (AttributeError, RuntimeError) as error:
        # A failed conversion points to a report that is silenced. Any other RuntimeError may be the device's.
        if not quantization(config) or (isinstance(error, RuntimeError) and "automatic conversion" not in str(error)):
            raise
        cause = _first_line(error).partition(" For details")[0]
        raise Unusable(f"transformers cannot load this checkpoint's scheme ({cause}); use another") from error
    return model, find_mismatches(model, loading, Path(folder), quantization_method(config))


def _auto_class(config: Any) -> Any:
    """transformers lists some multimodal models, such as Mistral Small 3.1, only as readers of images and text."""
    causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    decoder_only = not getattr(config, "is_encoder_decoder", False)
    if not causal and decoder_only and type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return AutoModelForImageTextToText
    return AutoModelForCausalLM


@contextmanager
def _from_config() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError) as error:
        reason = _first_line(error)
        raise Unusable(f"transformers cannot build a causal language model from its config.json: {reason}") from None


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the libraries' progress bars and warnings, which would bury the one message of a refusal."""
    with _silencing, redirect_stderr(io.StringIO()):
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()
        try:
            yield
        finally:
            transformers.logging.set_verbosity(verbosity)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
