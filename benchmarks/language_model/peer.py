"""llama.cpp's Vulkan back end, on a checkpoint of ours."""

import json
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np

from llm.checkpoint import Checkpoint
from llm.speed import DEPTH, TIMED


def gguf_writer(checkpoint: Checkpoint, path: Path) -> gguf.GGUFWriter:
    """With everything but a tokenizer."""
    config = checkpoint.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(8192)
    writer.add_block_count(config.layers)
    writer.add_vocab_size(config.vocabulary)
    writer.add_embedding_length(config.width)
    writer.add_feed_forward_length(config.hidden)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.groups)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_layer_norm_rms_eps(config.epsilon)
    writer.add_rope_freq_base(config.theta)
    if len(config.slowdowns) > 1:
        writer.add_tensor("rope_freqs.weight", np.array(config.slowdowns, np.float32))
    names = {"float32": "F32", "float16": "F16", "bfloat16": "BF16"}
    for name, weight in checkpoint.weights.items():
        if name == "output" and weight is checkpoint.weights["token_embd"]:
            continue
        data = weight.data
        if name.endswith(("attn_q", "attn_k")):
            halves = data.reshape(-1, 2, config.head_size // 2, data.shape[1])
            data = halves.swapaxes(1, 2).reshape(data.shape)
        kind = gguf.GGMLQuantizationType[names.get(weight.kind, weight.kind.upper())]
        writer.add_tensor(f"{name}.weight", data.view(np.uint8), raw_dtype=kind)
    return writer


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tokens_a_second(checkpoint: Checkpoint) -> float:
    """With flash attention, which is the faster setting on an H100."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.gguf"
        writer = gguf_writer(checkpoint, path)
        writer.add_tokenizer_model("none")
        finish(writer)
        settings = f"-ngl 99 -fa 1 -p 0 -n {TIMED} -d {DEPTH} -r 3 -o json".split()
        command = ["llama-bench", "-m", str(path), *settings]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"llama-bench failed: {done.stderr}")
    (row,) = json.loads(done.stdout)
    if "Vulkan" not in row["backends"] or not row["gpu_info"]:
        raise RuntimeError(f"llama-bench used no Vulkan device, but {row['backends']}")
    return float(row["avg_ts"])
