"""Tiny quantized checkpoints, written by their formats' own libraries."""

import json

import torch
from safetensors.torch import load_file, save_file
from tiny import tiny_model, tiny_tokenizer
from transformers import AutoModelForCausalLM, BitsAndBytesConfig
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeMLP

from rungway.capture.libraries import imported

WIDTHS = {
    "hidden_size": 128,
    "head_dim": 32,
    "intermediate_size": 256,
    "initializer_range": 0.08,
}  # whole groups of 128
FP8 = {"num_bits": 8, "type": "float", "strategy": "tensor"}
OWN_SCHEMES = {
    "FP8_PER_PASS": {
        "config_groups": {"all": {"targets": ["Linear"], "weights": FP8, "input_activations": FP8 | {"dynamic": True}}}
    },
    "FP8_CACHE": {"config_groups": {"FP8": ["Linear"]}, "kv_cache_scheme": FP8},
    "FP8_ATTENTION": {"config_groups": {"all": {"targets": ["LlamaAttention"], "input_activations": FP8}}},
}
BITSANDBYTES = {
    "nf4": {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"},
    "int8": {"load_in_8bit": True, "llm_int8_threshold": 3.0},
}


def save_quantized(folder, scheme, model=None):
    """`scheme` is a preset of compressed-tensors, one of `OWN_SCHEMES`, or one of `BITSANDBYTES`."""
    model = (model or tiny_model(**WIDTHS)).bfloat16()
    if scheme in BITSANDBYTES:
        imported("bitsandbytes")
        model.save_pretrained(dense := folder.with_name(f"{folder.name}-dense"))
        settings = BitsAndBytesConfig(**BITSANDBYTES[scheme])
        AutoModelForCausalLM.from_pretrained(dense, quantization_config=settings, device_map="cpu").save_pretrained(
            folder
        )
    else:
        _save_compressed(folder, scheme, model)
    tiny_tokenizer().save_pretrained(folder)
    return folder


def with_linear_experts():
    """A mixture as llm-compressor saves one, with three modules for each expert. It cannot run until it is loaded."""
    model = tiny_model("qwen3_moe", **WIDTHS, moe_intermediate_size=128, num_hidden_layers=2)
    for layer in model.model.layers:
        layer.mlp.experts = torch.nn.ModuleList(Qwen3MoeMLP(model.config, 128) for _ in range(4))
    return model


def _save_compressed(folder, scheme, model):
    from compressed_tensors import ModelCompressor, QuantizationConfig
    from compressed_tensors.quantization import apply_quantization_config
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    groups = OWN_SCHEMES.get(scheme, {"config_groups": {scheme: ["Linear"]}})
    ignore = ["lm_head", "re:.*vision_tower.*", "re:.*multi_modal_projector.*"]
    apply_quantization_config(model, QuantizationConfig(**groups, ignore=ignore))
    for module in model.modules():
        if not hasattr(module, "quantization_scheme"):
            continue
        own = dict(module.named_parameters(recurse=False))
        for name in own.keys() & {"input_scale", "q_scale", "k_scale", "v_scale"}:
            own[name].data.fill_(0.05)
        if "input_global_scale" in own:
            own["input_global_scale"].data.fill_(100)
        if weights := module.quantization_scheme.weights:
            blocks = module.weight.data.reshape(*module.weight_scale.shape, -1)
            overall = None
            if "weight_global_scale" in own:
                overall = module.weight_global_scale.data.copy_(generate_gparam(blocks.min(), blocks.max()))
            scale, zero = calculate_qparams(blocks.amin(-1), blocks.amax(-1), weights, overall)
            module.weight_scale.data.copy_(scale)
            module.weight_zero_point.data.copy_(zero)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)


def edit_config(folder, **changes):
    """A value of None removes the key."""
    config = json.loads((folder / "config.json").read_text()) | changes
    kept = {key: value for key, value in config.items() if changes.get(key, True) is not None}
    (folder / "config.json").write_text(json.dumps(kept))
    return folder


def add_tensors(folder, *names):
    path = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(tensors | {name: torch.ones(1) for name in names}, path, {"format": "pt"})
    return folder
