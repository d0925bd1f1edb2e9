"""Makes smollm2.npz: part of a real layer, and the same in each GGUF format, encoded by llama.cpp.

Usage: PYTHONPATH=examples:tests:python python tests/data/make_smollm2.py PATH/libggml-base.so

The weights are from HuggingFaceTB/SmolLM2-135M-Instruct, under the Apache License 2.0.
"""

import ctypes
import sys
from pathlib import Path

import gguf
import numpy as np
from support.formats import GGUF, gguf_type

from demo_weights import find_weights

weights = find_weights(None, "model.layers.10.mlp.down_proj.weight").matrix[:8, :768].copy()
values = weights.astype(np.float32)
quantize = ctypes.CDLL(sys.argv[1]).ggml_quantize_chunk
quantize.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3, ctypes.c_void_p]
arrays = {"weights": weights.view(np.uint16)}
for name in GGUF:
    arrays[name] = np.zeros(gguf.quant_shape_to_byte_shape(values.shape, gguf_type(name)), np.uint8)
    quantize(gguf_type(name), values.ctypes.data, arrays[name].ctypes.data, 0, *values.shape, None)
np.savez_compressed(Path(__file__).with_name("smollm2.npz"), **arrays)
