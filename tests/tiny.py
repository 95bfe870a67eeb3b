"""Tiny random models of real families, and plain transformers passes to check the product against."""

import json

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, PreTrainedTokenizerFast

SHAPE = {
    "vocab_size": 300,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 1024,
    "initializer_range": 0.15,  # large enough that attention is far from uniform
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
MIXED = {"sliding_window": 19, "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
LONGROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
FAMILIES = {
    "llama": {"tie_word_embeddings": True},
    "qwen2": {"use_sliding_window": True, **MIXED},
    "qwen3": {"num_attention_heads": 6, "head_dim": 24},
    "mistral": {"sliding_window": 19},
    "gemma": {},
    "gemma2": {"attn_logit_softcapping": 1.5, "query_pre_attn_scalar": 9, **MIXED},
    "gemma3_text": {"query_pre_attn_scalar": 9, **MIXED},
    "phi3": {"sliding_window": 70, "original_max_position_embeddings": 100, "rope_parameters": LONGROPE},
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "granite": {"attention_multiplier": 0.4, "residual_multiplier": 0.5, "embedding_multiplier": 3.0},
    "olmo2": {},
    "smollm3": {"no_rope_layers": [1, 0, 1]},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 48},
    "mixtral": {"num_local_experts": 4, "sliding_window": 19},
    # These cannot be packed: attention sinks, ALiBi with tuple outputs, and a convolution along the sequence.
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2, **MIXED},
    "bloom": {},
    "lfm2": {"layer_types": ["conv", "full_attention", "conv"]},
}
UNPACKABLE = ("gpt_oss", "bloom", "lfm2")


def tiny_model(family="llama", seed=0, **changes):
    torch.manual_seed(seed)
    settings = {**SHAPE, **FAMILIES.get(family, {}), **changes}
    config = AutoConfig.for_model(family, **{k: dict(v) if isinstance(v, dict) else v for k, v in settings.items()})
    return AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


@torch.inference_mode()
def plain_states(model, tokens, layers):
    """(token, layer, hidden) from one unbatched pass. The last layer's value is taken before the final norm."""
    decoder, unnormed = model.get_decoder(), []
    norm = next(getattr(decoder, name) for name in ("norm", "ln_f", "embedding_norm") if hasattr(decoder, name))
    with norm.register_forward_pre_hook(lambda _module, inputs: unnormed.append(inputs[0])):
        ids = torch.tensor(np.array([tokens]), dtype=torch.long, device=model.device)
        states = [*model(ids, output_hidden_states=True, use_cache=False).hidden_states[:-1], unnormed[0]]
    return torch.stack([states[layer + 1][0] for layer in layers], 1).double().cpu().numpy()


def plain_pooled(model, replays, layers):
    passes = [(plain_states(model, tokens, layers), spans) for tokens, spans in replays]
    return np.stack([states[start:end].mean(0) for states, spans in passes for start, end in spans])


def plain_rtn(weight, bits, group=128):
    """The definition, in NumPy, a group at a time. `weight` is (output, input)."""
    values, qmax = weight.detach().float().cpu().numpy().copy(), np.float32(2 ** (bits - 1) - 1)
    for start in range(0, values.shape[1], group):
        block = values[:, start : start + group]
        scale = np.abs(block).max(1, keepdims=True) / qmax
        scale[scale == 0] = 1
        block[:] = np.clip(np.rint(block / scale), -qmax, qmax) * scale
    return torch.from_numpy(values).to(weight.dtype)


def relative_errors(found, expected):
    return np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)


CHATML = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
WORDS = "the cat sat on a mat and then it ran to see what was wrong with my answer".split()  # noqa: SIM905


def tiny_tokenizer(template=CHATML):
    """A real byte-level BPE that adds a BOS token of its own, as Llama's does."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special, alphabet = ["<s>", "<|im_start|>", "<|im_end|>"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=300, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([" ".join(WORDS), " cat cat"], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="<|im_end|>", chat_template=template
    )


def save_tiny(folder, family="llama", seed=0):
    tiny_model(family, seed).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


def chat(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]


def random_chats(items, samples=2, seed=0):
    rng = np.random.default_rng(seed)

    def text():
        return " ".join(rng.choice(WORDS, rng.integers(2, 9)))

    return [
        {"id": f"c{item}-{n}", "item": f"i{item}", "sample": n, "messages": chat(f"task {item}", *replies)}
        for item in range(items)
        for n in range(samples)
        for replies in [[text() for _ in range(1 + 2 * rng.integers(3))]]
    ]


def random_pairs(count=6, seed=0):
    chats = random_chats(count, seed=seed + 100)
    return [{"pair": c["item"], "pole": ("pos", "neg")[c["sample"]], "messages": c["messages"]} for c in chats]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def plain_spans(tokenizer, messages):
    """The definition: the tokens of the whole render, and a span for each assistant message."""

    def length(count, prompt):
        return len(tokenizer.apply_chat_template(messages[:count], tokenize=False, add_generation_prompt=prompt))

    whole = tokenizer.apply_chat_template(messages, tokenize=False)
    encoded, spans = tokenizer(whole, add_special_tokens=False, return_offsets_mapping=True), {}
    for i in (i for i, message in enumerate(messages) if message["role"] == "assistant"):
        first, last = length(i, True), length(i + 1, False)
        inside = [t for t, (a, b) in enumerate(encoded["offset_mapping"]) if b > first and a < last]
        spans[i] = (inside[0], inside[-1] + 1)
    return encoded["input_ids"], spans


def plain_rung(folder, dtype=torch.float32, bits=None, group=128):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, attn_implementation="eager")
    for module in model.model.layers.modules() if bits else ():
        if isinstance(module, torch.nn.Linear):
            module.weight.data = plain_rtn(module.weight, bits, group)
    return model


def plain_turns(model, tokenizer, chats, layers):
    """Every span's (token, layer, hidden) states, by conversation id and message index."""
    turns = {}
    for conversation in chats:
        tokens, spans = plain_spans(tokenizer, conversation["messages"])
        states = plain_states(model, tokens, layers)
        turns |= {(conversation["id"], i): states[start:end] for i, (start, end) in spans.items()}
    return turns


def tiny_multimodal(family, **changes):
    """Gemma 3 or Mistral Small 3.1: a text decoder beside a vision tower."""
    torch.manual_seed(0)
    text, vision = {"gemma3": ("gemma3_text", "siglip_vision_model"), "mistral3": ("mistral", "pixtral")}[family]
    tower = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.for_model(
        family,
        text_config={"model_type": text, **SHAPE, **FAMILIES[text], **changes},
        vision_config={"model_type": vision, **tower, "head_dim": 16, "image_size": 28, "patch_size": 14},
        image_token_index=299,
        mm_tokens_per_image=4,
    )
    return AutoModelForImageTextToText.from_config(config, attn_implementation="eager").eval()
