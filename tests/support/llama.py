"""A tiny Llama: its files as users have them, and its logits by NumPy in float64."""

import json

import gguf
import numpy as np
import safetensors.numpy
import tokenizers

from benchmarks.language_model import peer
from llm.checkpoint import Config, seeded

END = "<|end|>"
VOCABULARY = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "he", END]
TEMPLATE = "{% for m in messages %}[{{ m.content }}]{% endfor %}"
TINY = Config(96, 160, 2, 6, 2, 32, len(VOCABULARY), theta=1000.0)
NAMES = {
    "token_embd": "model.embed_tokens",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "output_norm": "model.norm",
    "output": "lm_head",
}


def tiny():
    return seeded(TINY)


def logits(checkpoint, tokens):
    """At every position at once, with a causal mask and no cache."""
    config, count = checkpoint.config, len(tokens)

    def values(name):
        weight = checkpoint.weights[name]
        if not weight.is_quantized:
            return weight.data.astype(np.float64)
        return gguf.dequantize(weight.data, gguf.GGMLQuantizationType[weight.kind.upper()])

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + config.epsilon) * values(name)

    def heads(x, name):
        split = (x @ values(name).T).reshape(count, -1, config.head_size)
        return split.repeat(config.heads // split.shape[1], axis=1).swapaxes(0, 1)

    def turned(x):
        half = config.head_size // 2
        angles = np.outer(np.arange(count), config.theta ** (-np.arange(half) / half))
        z = (x[..., :half] + 1j * x[..., half:]) * np.exp(1j * angles / config.slowdowns)
        return np.concatenate([z.real, z.imag], -1)

    x = values("token_embd")[tokens].astype(np.float64)
    for layer in (f"blk.{n}." for n in range(config.layers)):
        q, k, v = (heads(norm(x, layer + "attn_norm"), f"{layer}attn_{part}") for part in "qkv")
        odds = np.tril(np.exp(turned(q) @ turned(k).swapaxes(1, 2) / np.sqrt(config.head_size)))
        attended = (odds @ v / odds.sum(-1, keepdims=True)).swapaxes(0, 1).reshape(count, -1)
        x = x + attended @ values(layer + "attn_output").T
        gate, up = (
            norm(x, layer + "ffn_norm") @ values(f"{layer}ffn_{p}").T for p in ("gate", "up")
        )
        x = x + (gate / (1 + np.exp(-gate)) * up) @ values(layer + "ffn_down").T
    return norm(x, "output_norm") @ values("output").T


def greedy(checkpoint, prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits(checkpoint, tokens)[-1].argmax()))
    return tokens[len(prompt) :]


def tokenizer():
    made = tokenizers.ByteLevelBPETokenizer({t: n for n, t in enumerate(VOCABULARY)}, [("h", "e")])
    made.add_special_tokens([END])
    return made


def write_folder(folder, checkpoint, **stated):
    """In two shards."""
    config = checkpoint.config
    folder.mkdir()
    shards = [{}, {}]
    for number, (name, weight) in enumerate(checkpoint.weights.items()):
        *layer, part = name.split(".")
        prefix = f"model.layers.{layer[1]}." if layer else ""
        shards[number % 2][f"{prefix}{NAMES[part]}.weight"] = weight.data
    for number, shard in enumerate(shards):
        safetensors.numpy.save_file(shard, folder / f"model-{number}.safetensors")
    settings = {
        "model_type": "llama",
        "hidden_size": config.width,
        "intermediate_size": config.hidden,
        "num_hidden_layers": config.layers,
        "num_attention_heads": config.heads,
        "num_key_value_heads": config.groups,
        "head_dim": config.head_size,
        "vocab_size": config.vocabulary,
        "rms_norm_eps": config.epsilon,
        "rope_theta": config.theta,
    }
    (folder / "config.json").write_text(json.dumps(settings | stated))
    tokenizer().save(str(folder / "tokenizer.json"))
    extras = {"eos_token": END, "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(extras))
    return folder


def write_gguf(path, checkpoint):
    writer = peer.gguf_writer(checkpoint, path)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(VOCABULARY)
    writer.add_token_types([gguf.TokenType.CONTROL if t == END else 1 for t in VOCABULARY])
    writer.add_token_merges(["h e"])
    writer.add_bos_token_id(VOCABULARY.index(END))
    writer.add_eos_token_id(VOCABULARY.index(END))
    writer.add_chat_template(TEMPLATE)
    peer.finish(writer)
    return path
