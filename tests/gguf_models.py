"""Tiny models whose weights follow from their names, and GGUF files of them.

The files in capture/gguf_files were written by llama.cpp's own converter. To add one, run this module with the folder
of llama.cpp's source and the family.
"""

import sys
import tempfile
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from tiny import tiny_model

FILES = Path(__file__).parent / "capture" / "gguf_files"
SHAPE = {"vocab_size": 24, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "head_dim": 4}
FULL = {"layer_types": ["full_attention"]}
SETTINGS = {
    "gemma2": FULL,
    "gemma3_text": FULL,
    "gpt2": {"max_position_embeddings": 16, "n_ctx": 16},
    "granitemoehybrid": {"layer_types": ["attention"], "num_local_experts": 0, "shared_intermediate_size": 24}
    | {"position_embedding_type": "rope", "mamba_n_heads": 4, "num_experts_per_tok": 0},
    "llama": {"attention_bias": True},
    "mixtral": {"num_local_experts": 2},
    "olmo3": FULL,
    "phi3": {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4}},
    "qwen2": FULL,
    "qwen2_moe": {
        "num_experts": 2,
        "num_experts_per_tok": 1,
        "moe_intermediate_size": 8,
        "shared_expert_intermediate_size": 12,
    },
    "qwen3": {"num_attention_heads": 4},
    "qwen3_moe": {"num_experts": 2, "moe_intermediate_size": 8},
    "smollm3": {"no_rope_layers": [1]},
}


def named_model(family):
    """Every weight is a multiple of 1/64, which 16 bits hold exactly."""
    model = tiny_model(family, **SHAPE | SETTINGS.get(family, {}))
    for name, parameter in model.named_parameters():
        draws = np.random.PCG64(zlib.crc32(name.encode())).random_raw(parameter.numel()) % 64
        parameter.data = torch.from_numpy(draws / 64 - 0.5).float().reshape(parameter.shape)
    return model


def write_gguf(path, model, kinds, **splitting):
    """A Qwen model, whose tensors llama.cpp leaves as they are. `kinds` gives each matrix's type."""
    import gguf

    writer = gguf.GGUFWriter(path, model.config.model_type, **splitting)
    writer.add_token_list(["a", "bc"])
    writer.add_token_scores([0.0, 1.0])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, model.config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        kind = gguf.GGMLQuantizationType[kinds(name) if parameter.ndim > 1 else "F32"]
        data = gguf.quantize(parameter.detach().numpy(), kind)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def convert(source, family):
    sys.path[:0] = [source, f"{source}/gguf-py"]
    import conversion
    import gguf

    folder = Path(tempfile.mkdtemp())
    model = named_model(family)
    model.save_pretrained(folder)
    if family == "granitemoehybrid":  # as its makers' own configs spell it
        config = folder / "config.json"
        config.write_text(config.read_text().replace("full_attention", "attention"))
    (folder / "tokenizer.json").write_text(f'{{"model": {{"vocab": {list(range(24))}}}, "added_tokens": []}}')
    kind = conversion.get_model_class(type(model).__name__)
    with mock.patch.object(kind, "set_vocab"):
        kind(folder, gguf.LlamaFileType.MOSTLY_F16, FILES / f"{family}.gguf", model_name=family).write()


if __name__ == "__main__":
    for family in sys.argv[2:]:
        convert(sys.argv[1], family)
