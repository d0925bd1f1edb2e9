"""Reads a model from a GGUF file, a safetensors folder or Hugging Face's hub."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import gguf
import huggingface_hub
import ml_dtypes
import numpy as np
import safetensors.numpy

import lanewise as lw
from llm.checkpoint import Array, Checkpoint, Config, ModelError, Weight

FLOATS = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


def locate(name: str, with_weights: bool = True) -> Path:
    if Path(name).exists():
        return Path(name)
    if name.count("/") != 1 or name.startswith((".", "/")) or name.endswith(".gguf"):
        raise ModelError(f"there is no file or folder {name}")
    try:
        wanted = ["*.json", "*.jinja", *["model*.safetensors"] * with_weights]
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=wanted))
    except Exception as error:  # The hub's HTTP and storage clients share no base class.
        failure = type(error).__name__
        raise ModelError(f"{name} is not here, nor could it be fetched ({failure})") from error


def read(path: Path) -> Checkpoint:
    try:
        config, weights = read_folder(path) if path.is_dir() else read_gguf(path)
    except KeyError as error:
        raise ModelError(f"{path} does not state {error}") from error
    except (OSError, TypeError, ValueError, IndexError, safetensors.SafetensorError) as error:
        kind = "a folder with config.json and safetensors" if path.is_dir() else "a GGUF file"
        raise ModelError(f"{path} cannot be read as {kind}: {error}") from error
    return Checkpoint(config, weights)


def require(what: str, found: object, *known: object) -> None:
    if found not in known:
        raise ModelError(f"the model's {what} is {found!r}; this runs only {known[0]!r}")


def read_folder(folder: Path) -> tuple[Config, dict[str, Weight]]:
    written = dict(json.loads((folder / "config.json").read_bytes()))
    stated = {key: value for key, value in written.items() if value is not None}
    require("architecture", stated["model_type"], "llama")
    require("activation", stated.get("hidden_act", "silu"), "silu")
    rope = stated.get("rope_parameters") or stated.get("rope_scaling") or {}
    heads = stated["num_attention_heads"]
    config = Config(
        width=stated["hidden_size"],
        hidden=stated["intermediate_size"],
        layers=stated["num_hidden_layers"],
        heads=heads,
        groups=stated.get("num_key_value_heads") or heads,
        head_size=stated.get("head_dim") or stated["hidden_size"] // max(heads, 1),
        vocabulary=stated["vocab_size"],
        epsilon=stated.get("rms_norm_eps", 1e-6),
        theta=rope.get("rope_theta") or stated.get("rope_theta", 10_000.0),
    )
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.layers)
    weights = {
        names.get_name(name.removesuffix(".weight")) or name: Weight.of(values)
        for file in sorted(folder.glob("[!.]*.safetensors"))
        for name, values in read_floats(file).items()
        if not name.endswith("inv_freq")
    }
    if stated.get("tie_word_embeddings") and "token_embd" in weights:
        weights.setdefault("output", weights["token_embd"])
    return replace(config, slowdowns=slowdowns(rope, config.frequencies())), weights


def read_floats(file: Path) -> dict[str, Array]:
    with safetensors.safe_open(file, "numpy") as opened:
        for name in opened.keys():  # noqa: SIM118 (it is no dict)
            if (kind := opened.get_slice(name).get_dtype().lower()) not in FLOATS:
                raise ModelError(f"{name} is in {kind}, which is none of {', '.join(FLOATS)}")
    return safetensors.numpy.load_file(file)


def slowdowns(rope: dict[str, Any], frequencies: Array) -> tuple[float, ...]:
    kind = rope.get("rope_type") or rope.get("type") or "default"
    require("scaling of positions", kind, "default", "linear", "llama3")
    if kind != "llama3":
        return (rope["factor"] if kind == "linear" else 1.0,)
    turns = rope["original_max_position_embeddings"] * frequencies / math.tau
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return tuple(1 / (kept + (1 - kept) / rope["factor"]))


def read_gguf(path: Path) -> tuple[Config, dict[str, Weight]]:
    reader = gguf.GGUFReader(path)

    def stated(key: str, default: object = None) -> Any:
        return default if default and key not in reader.fields else reader.fields[key].contents()

    require("architecture", stated("general.architecture"), "llama")
    scaling = stated("llama.rope.scaling.type", "linear")
    require("scaling of positions", scaling, "none", "linear")
    weights = {tensor.name.removesuffix(".weight"): weight_of(tensor) for tensor in reader.tensors}
    factors = weights.pop("rope_freqs", Weight.of(np.ones(1))).data
    if scaling == "linear":
        factors = factors * stated("llama.rope.scaling.factor", 1.0)
    weights.setdefault("output", weights["token_embd"])
    width, heads = stated("llama.embedding_length"), stated("llama.attention.head_count")
    config = Config(
        width=width,
        hidden=stated("llama.feed_forward_length"),
        layers=stated("llama.block_count"),
        heads=heads,
        groups=stated("llama.attention.head_count_kv", heads),
        head_size=stated("llama.attention.key_length", width // max(heads, 1)),
        vocabulary=weights["token_embd"].shape[0],
        epsilon=stated("llama.attention.layer_norm_rms_epsilon"),
        theta=stated("llama.rope.freq_base", 10_000.0),
        slowdowns=tuple(factors),
    )
    # GGUF puts the two rows that rotate together side by side; the kernels take a head in halves.
    for name, weight in weights.items():
        if name.endswith(("attn_q", "attn_k")):
            pairs = weight.data.reshape(-1, config.head_size // 2, 2, weight.data.shape[1])
            weights[name] = replace(weight, data=pairs.swapaxes(1, 2).reshape(weight.data.shape))
    return config, weights


def weight_of(tensor: Any) -> Weight:
    kind = tensor.tensor_type.name.lower()
    if kind in FLOATS:
        return Weight.of(np.asarray(tensor.data).view(FLOATS[kind]))
    if kind not in lw.formats():
        raise ModelError(f"{tensor.name} is in {kind}, which is none of {', '.join(lw.formats())}")
    return Weight(np.asarray(tensor.data), kind, tuple(map(int, reversed(tensor.shape))))
