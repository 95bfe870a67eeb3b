"""What the formats of quantized checkpoints need: their libraries, unpacking, and care in batching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from transformers.quantizers.auto import AutoHfQuantizer

from .errors import Unusable
from .libraries import imported, kept_to_itself

# For the other formats, transformers' own message says what to install.
LIBRARIES = {
    "awq": "gptqmodel",
    "bitsandbytes": "bitsandbytes",
    "compressed-tensors": "compressed-tensors",
    "gptq": "gptqmodel optimum",
    "hqq": "hqq",
    "quark": "amd-quark",
}
EXTRAS = {"awq": "gptq", "bitsandbytes": "bitsandbytes", "compressed-tensors": "compressed-tensors", "gptq": "gptq"}
# gptqmodel's kernels in plain torch. Its others are compiled on the spot, and some round activations.
PLAIN_BACKENDS = {"awq": "torch_awq", "gptq": "torch"}
WEIGHT_ONLY = ("awq", "bitsandbytes", "compressed-tensors", "gptq", "hqq")  # unless their settings say otherwise


def quantization(config: Any) -> dict[str, Any] | None:
    """The `quantization_config` of a config.json, from where transformers looks for it."""
    own = getattr(config, "quantization_config", None)
    return own or getattr(config.get_text_config(decoder=True), "quantization_config", None)


def quantization_method(config: Any) -> str | None:
    settings = quantization(config) or {}
    if settings.get("load_in_4bit") or settings.get("load_in_8bit"):  # older checkpoints give no method
        return "bitsandbytes"
    return settings.get("quant_method")


def quantizes_activations(config: Any) -> bool:
    """What `rounds_activations` tells of a loaded model, from its config alone."""
    settings = quantization(config) or {}
    groups = (settings.get("config_groups") or {}).values()
    in_groups = any(group.get("input_activations") or group.get("output_activations") for group in groups)
    by_method = quantization_method(config) in ("fp8", "fbgemm_fp8", "mxfp8")
    return bool(in_groups or by_method or settings.get("kv_cache_scheme") or settings.get("load_in_8bit"))


def check_library(config: Any) -> None:
    """Refuses a format that transformers cannot read with what is installed. Hardware is left to the workers."""
    settings = quantization(config)
    method = quantization_method(config)
    if settings is None:
        return
    if method is None:
        raise Unusable(
            "the quantization_config in its config.json has no quant_method, so transformers cannot read its weights; "
            "restore that key, or use a checkpoint in a format such as compressed-tensors"
        )
    if not AutoHfQuantizer.supports_quant_method(settings):
        return  # its weights are read as they are, and any scales are refused as unused
    if method == "bitsandbytes":
        with suppress(ImportError):
            imported("bitsandbytes")
    try:
        with kept_to_itself():
            quantizer = AutoHfQuantizer.from_config(dict(settings), pre_quantized=True)
        with suppress(RuntimeError, ValueError):  # it wants a GPU, or a device map
            quantizer.validate_environment(device_map=None, weights_only=True)
    except ImportError as error:
        if method in LIBRARIES:
            fix = f"run `pip install -U {LIBRARIES[method]}` on every node"
            fix += f", or install rungway's `{EXTRAS[method]}` extra" if method in EXTRAS else ""
            raise Unusable(f"its {method} format needs a library that is missing or too old; {fix}") from None
        if "install" in str(error):  # some report a missing GPU as an ImportError too
            raise Unusable(f"its {method} format needs a library on every node: {error}") from None
    except (ValueError, TypeError) as error:
        raise Unusable(f"transformers cannot read its {method} format: {' '.join(str(error).split())}") from None


def unpack_integers(model: Any, parts: nn.Module) -> None:
    """Make plain linear layers of the GPTQ or AWQ layers in these `parts`, so that they run as the reference's do."""
    from gptqmodel.nn_modules.qlinear import BaseQuantLinear  # pyright: ignore[reportMissingImports]
    from gptqmodel.quantization.awq.utils.packing_utils import dequantize_gemm  # pyright: ignore[reportMissingImports]

    is_awq = model.config.quantization_config.quant_method == "awq"
    wanted = {id(module) for module in parts.modules() if isinstance(module, BaseQuantLinear)}
    for name in [name for name, module in model.named_modules() if id(module) in wanted]:
        packed = model.get_submodule(name)
        if is_awq:
            weight = dequantize_gemm(packed.qweight, packed.qzeros, packed.scales, packed.bits, packed.group_size)
        else:
            weight = type(packed).dequantize_weight(packed)  # the instance's own would be compiled first
        linear = nn.Linear(packed.in_features, packed.out_features, packed.bias is not None, device="meta")
        linear.weight = nn.Parameter(weight.T.to(model.config.dtype).contiguous())
        if packed.bias is not None:
            linear.bias = nn.Parameter(packed.bias.to(model.config.dtype))
        model.set_submodule(name, linear)
    del model.config.quantization_config
    model.is_quantized = False


def compressed_modules(part: nn.Module) -> list[Any]:
    """Those whose weights compressed-tensors has yet to unpack and scale."""
    return [module for module in part.modules() if getattr(module, "quantization_status", None) == "compressed"]


def decompress(model: Any, parts: nn.Module) -> None:
    """Unpack these `parts` of a compressed-tensors model. The library would wait for the top model's first pass."""
    if not hasattr(model, "ct_decompress_hook"):
        return
    from compressed_tensors.compressors import decompress_module

    for module in compressed_modules(parts):
        decompress_module(module)
    model.hf_quantizer.compressor.remove_decompression_hook(model)
    # 4-bit floats always unpack to bf16, and some releases of transformers leave a renamed tensor in its saved dtype.
    for parameter in parts.parameters():
        if parameter.dtype in (torch.bfloat16, torch.float16):
            parameter.data = parameter.data.to(model.config.dtype)


def cast_unquantized(model: Any, parts: nn.Module) -> None:
    """transformers leaves a bitsandbytes checkpoint's other tensors as they were saved, whatever dtype is asked for."""
    saved = model.get_input_embeddings().weight.dtype
    for parameter in parts.parameters():
        if type(parameter) is nn.Parameter and parameter.dtype == saved:  # packed weights have a class of their own
            parameter.data = parameter.data.to(model.config.dtype)


def is_packed(module: Any) -> bool:
    """Whether it is a quantizer's linear layer, whose weights only its own kernel reads."""
    shape = (getattr(module, "out_features", None), getattr(module, "in_features", None))
    weight = getattr(module, "weight", None)
    dense = isinstance(weight, Tensor) and weight.is_floating_point() and weight.shape == shape
    return all(shape) and not dense and not list(module.children())


def unpacked_weight(module: Any, forward: Callable[[Tensor], Tensor], dtype: torch.dtype) -> Tensor:
    """A packed linear layer shows the weights that it computes with when its `forward` is given the identity."""
    device = next(iter([*module.parameters(), *module.buffers()])).device
    bias = module.bias
    module.bias = None
    try:
        return forward(torch.eye(module.in_features, dtype=dtype, device=device)).T
    finally:
        module.bias = bias


@contextmanager
def exact_weights(module: Any) -> Iterator[None]:
    """Have a widened compressed-tensors module put its weights back on their grid, which unpacking to bf16 left."""
    weights = getattr(getattr(module, "quantization_scheme", None), "weights", None)
    if not weights or (weights.type, weights.num_bits) == ("float", 4):  # those unpack to bf16 in any pass
        yield
        return
    from compressed_tensors.quantization import QuantizationStatus

    with mock.patch.object(module, "quantization_status", QuantizationStatus.FROZEN):
        yield


def has_schemes(decoder: nn.Module) -> bool:
    """Whether compressed-tensors runs some of its modules, and may round their activations."""
    return any(hasattr(module, "quantization_scheme") for module in decoder.modules())


def quantizes_queries(decoder: Any) -> bool:
    """compressed-tensors does that in an attention function of its own, which must then stay."""
    return decoder.config._attn_implementation == "ct_hooked_attention"


def rounds_activations(part: nn.Module) -> bool:
    """Whether it quantizes activations, which turns a difference in the last place into one of a whole step."""
    return mixes_rows(part) or any(_activation_schemes(part))


def mixes_rows(part: Any) -> bool:
    """Whether a token's rounding depends on the other tokens of its pass."""
    # LLM.int8 keeps a column in fp16 if any row has an outlier there.
    if any(type(module).__name__ == "Linear8bitLt" and module.state.threshold for module in part.modules()):
        return True
    return any(scheme.dynamic and scheme.strategy == "tensor" for scheme in _activation_schemes(part))


def _activation_schemes(part: nn.Module) -> Iterator[Any]:
    for module in part.modules():
        if scheme := getattr(module, "quantization_scheme", None):
            yield from filter(None, [scheme.input_activations, scheme.output_activations])
