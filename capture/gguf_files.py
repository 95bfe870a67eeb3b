"""A GGUF file's weights, dequantized by the gguf package into the model that `model`'s config describes."""

import copy
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from accelerate import init_empty_weights
from transformers import AutoModelForCausalLM
from transformers.pytorch_utils import Conv1D

from .errors import Unusable
from .layers import decoder_layers
from .progress import progress

# The families whose layout in a GGUF file is known, with what llama.cpp's converter calls them. Each has a test.
ARCHITECTURES = {
    "gemma": "gemma",
    "gemma2": "gemma2",
    "gemma3_text": "gemma3",
    "gpt2": "gpt2",
    "granite": "granite",
    "granitemoehybrid": "granite",
    "llama": "llama",
    "mistral": "llama",
    "mixtral": "llama",
    "olmo2": "olmo2",
    "olmo3": "olmo2",
    "phi3": "phi3",
    "qwen2": "qwen2",
    "qwen2_moe": "qwen2moe",
    "qwen3": "qwen3",
    "qwen3_moe": "qwen3moe",
    "smollm3": "smollm3",
}
INTERLEAVED_ROTARY = ("granite", "llama", "smollm3")  # their query and key rows are permuted
NORMS_PLUS_ONE = ("gemma", "gemma2", "gemma3")
# Parameters of a layer that the gguf package has no name for, each with the tensors that are stacked to make it.
STACKED = {
    "mlp.experts.gate_up_proj": ("ffn_gate_exps", "ffn_up_exps"),
    "mlp.experts.down_proj": ("ffn_down_exps",),
    "shared_mlp.input_linear.weight": ("ffn_gate", "ffn_up"),
    "shared_mlp.output_linear.weight": ("ffn_down",),
}
FROM_THE_CONFIG = ("rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight")
ROWS_JOINED = 16  # the package takes 16 rows at a time, which is too little work to let go of the interpreter's lock
MOST_PADDING = 1024  # rows that a model's embeddings may have beyond the file's


class _Reader(gguf.GGUFReader):
    """Steps over arrays of strings. The package takes ten seconds to parse a large vocabulary, which is not used."""

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        kinds = gguf.GGUFValueType
        if raw_type != kinds.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        data = self.data.data
        kind, count = struct.unpack_from("<IQ", data, orig_offs)
        end = orig_offs + 12
        if kind == kinds.STRING:
            for _ in range(count):
                end += 8 + struct.unpack_from("<Q", data, end)[0]
        else:
            end += count * np.dtype(self.gguf_scalar_to_np[kinds(kind)]).itemsize
        return end - orig_offs, [], [], [kinds.ARRAY]


def read_tensors(files: Sequence[Path]) -> tuple[str, dict[str, gguf.ReaderTensor]]:
    """The architecture and the memory-mapped tensors of a file, or of the parts of a split one."""
    tensors = {}
    architecture = ""
    for path in files:
        try:
            reader = _Reader(path)
        except (ValueError, LookupError, OverflowError, struct.error) as error:
            raise Unusable(
                f"the gguf package cannot read {path.name} ({error}); fetch it again, or upgrade that package"
            ) from None
        if field := reader.get_field("general.architecture"):
            architecture = field.contents()
        tensors |= {tensor.name: tensor for tensor in reader.tensors}
    return architecture, tensors


def check_family(config: Any) -> str:
    """The architecture that a GGUF file of this model has."""
    family = config.get_text_config().model_type
    if family not in ARCHITECTURES:
        raise Unusable(
            f"rungway does not know how a GGUF file lays out a {family} model; it knows {', '.join(ARCHITECTURES)}"
        )
    return ARCHITECTURES[family]


class GgufModel:
    """Creating one reads no weight. It refuses a file unless each tensor fills a parameter, and all are filled."""

    def __init__(self, config: Any, files: Sequence[Path], dtype: str = "auto") -> None:
        self._architecture = check_family(config)
        stated, self._tensors = read_tensors(files)
        self._config = text = copy.deepcopy(config.get_text_config())
        if stated != self._architecture or "token_embd.weight" not in self._tensors:
            raise Unusable(
                f"{files[0].name} holds {f'a {stated} model' if stated else 'no model'}, and `model` is a "
                f"{self._architecture} one; give a file that was made from it"
            )
        rows = _shape(self._tensors["token_embd.weight"])[0]
        if text.vocab_size - MOST_PADDING <= rows < text.vocab_size:
            text.vocab_size = rows
        text.tie_word_embeddings = "output.weight" not in self._tensors
        vars(text).pop("quantization_config", None)
        self._dtype = (config.dtype or torch.float32) if dtype == "auto" else getattr(torch, dtype)
        soft_capped = getattr(text, "attn_logit_softcapping", None)
        with init_empty_weights(include_buffers=False):
            self._model: Any = AutoModelForCausalLM.from_config(
                text, dtype=self._dtype, attn_implementation="eager" if soft_capped else None
            )
        self._model.tie_weights()
        self._sources = dict(self._matched())
        used = {tensor.name for tensors in self._sources.values() for tensor in tensors}
        for name in sorted(self._tensors.keys() - used - {*FROM_THE_CONFIG}):
            raise Unusable(f"it holds {name}, which `model` has no place for; give a file that was made from it")

    def load(self, deepest: int | None, head: bool) -> Any:
        """On the CPU, and cut after layer `deepest`."""
        model = self._model
        if deepest is not None:
            del decoder_layers(model.get_decoder())[deepest + 1 :]
        names = [name for name, _ in model.named_parameters() if head or not name.startswith("lm_head.")]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            weights = dict(zip(names, pool.map(self._weight, names), strict=True))
        model.load_state_dict(weights, strict=False, assign=True)
        model.tie_weights()
        return model.eval().requires_grad_(False)

    def _matched(self) -> Iterator[tuple[str, list[gguf.ReaderTensor]]]:
        architecture = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == self._architecture)
        known = gguf.get_tensor_name_map(architecture, self._config.num_hidden_layers)
        for name, parameter in self._model.named_parameters():
            wanted = _stacked_names(name, self._tensors) or [known.get_name(name, (".weight", ".bias")) or name]
            for missing in (each for each in wanted if each not in self._tensors):
                raise Unusable(f"it lacks {missing}, which `model` needs; give a file that was made from it")
            tensors = [self._tensors[each] for each in wanted]
            found = list(_shape(tensors[0]))
            if len(tensors) > 1:
                found[-2] = sum(_shape(tensor)[-2] for tensor in tensors)
            expected = list(parameter.shape[::-1] if self._is_transposed(name) else parameter.shape)
            if [size for size in found if size > 1] != [size for size in expected if size > 1]:
                raise Unusable(
                    f"its {wanted[0]} has the shape {found}, and `model` asks for {expected}; "
                    "give a file that was made from it"
                )
            yield name, tensors

    def _is_transposed(self, name: str) -> bool:
        return name.endswith(".weight") and isinstance(self._model.get_submodule(name.rpartition(".")[0]), Conv1D)

    def _weight(self, name: str) -> torch.Tensor:
        progress.debug("dequantizing %s", name)
        parts = [_dequantized(tensor) for tensor in self._sources[name]]
        weight = torch.cat(parts, -2) if len(parts) > 1 else parts[0]
        if self._is_transposed(name):
            weight = weight.T
        if self._architecture in NORMS_PLUS_ONE and name.endswith("norm.weight"):
            weight = weight - 1
        heads = {"q_proj": "num_attention_heads", "k_proj": "num_key_value_heads"}.get(name.split(".")[-2])
        if self._architecture in INTERLEAVED_ROTARY and heads:
            weight = weight.unflatten(0, (getattr(self._config, heads), -1, 2)).transpose(1, 2).flatten(0, 2)
        return weight.to(self._dtype).reshape(self._model.get_parameter(name).shape).contiguous()


def _stacked_names(name: str, tensors: Mapping[str, Any]) -> list[str]:
    number, _, within = name.removeprefix("model.layers.").partition(".")
    if within == "mlp.experts.gate_up_proj" and (fused := f"blk.{number}.ffn_gate_up_exps.weight") in tensors:
        return [fused]
    return [f"blk.{number}.{part}.weight" for part in STACKED.get(within, ())]


def _shape(tensor: gguf.ReaderTensor) -> list[int]:
    return tensor.shape.tolist()[::-1]


def _dequantized(tensor: gguf.ReaderTensor) -> torch.Tensor:
    data = np.asarray(tensor.data)
    rows = data.size // data.shape[-1]
    joined = math.gcd(rows, ROWS_JOINED)
    try:
        values = gguf.dequantize(data.reshape(rows // joined, -1), tensor.tensor_type).reshape(_shape(tensor))
    except NotImplementedError:
        raise Unusable(f"the gguf package cannot dequantize {tensor.tensor_type.name}; upgrade it") from None
    return torch.from_numpy(values if values.flags.writeable else values.copy())
