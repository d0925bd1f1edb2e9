"""Finds the demo's weight matrix: in a user's file, in a published model, or from a seed."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import ml_dtypes
import numpy as np
import safetensors
from numpy.typing import NDArray

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FLOAT_TYPES = ("F32", "F16", "BF16")
# A layer that every device can bind. Embedding tables tend to be larger, and are passed over.
PREFERRED_ELEMENTS = 1 << 24


class WeightsError(Exception):
    """The file cannot give a matrix to quantize."""


@dataclass(frozen=True)
class Weights:
    origin: str
    matrix: NDArray[Any]


def find_weights(path: Path | None, tensor: str | None) -> Weights:
    if path is not None:
        return read_weights(path, tensor, str(path))
    print(f"Fetching {MODEL} (269 MB, kept in Hugging Face's cache).", flush=True)
    try:
        path = Path(huggingface_hub.hf_hub_download(MODEL, "model.safetensors"))
    except Exception as error:  # The hub's HTTP and storage clients share no base class.
        failure = f"{MODEL} could not be fetched ({type(error).__name__})"
        if tensor is not None:
            raise WeightsError(f"{failure}; name a file that holds {tensor!r}") from error
        print(f"{failure}, and no file was named: using seeded weights.")
        seeded = np.random.default_rng(0).normal(0, 0.2, (576, 1536))
        return Weights("seeded weights", seeded.astype(ml_dtypes.bfloat16))
    return read_weights(path, tensor, MODEL)


def read_weights(path: Path, tensor: str | None, origin: str) -> Weights:
    """Read one tensor as a matrix. Axes after the first are merged, as for a convolution."""
    if not path.is_file():
        raise WeightsError(f"{path} is not a file; name a .safetensors file")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            name = choose_tensor(file, tensor, origin)
            values = file.get_tensor(name)
    except (safetensors.SafetensorError, OSError) as error:
        raise WeightsError(f"{path} cannot be read as a safetensors file: {error}") from error

    unusable = ~np.isfinite(values)
    if unusable.any():
        first = [int(index) for index in np.unravel_index(unusable.argmax(), values.shape)]
        raise WeightsError(
            f"{name!r} has {unusable.sum()} infinite or NaN weights, the first at {first}, which "
            "no scale can represent; choose another with --tensor"
        )
    return Weights(f"{name!r} of {origin}", values.reshape(len(values), -1))


def choose_tensor(file: Any, wanted: str | None, origin: str) -> str:
    slices = {name: file.get_slice(name) for name in sorted(file.keys())}
    sizes: dict[str, int] = {
        name: math.prod(part.get_shape())
        for name, part in slices.items()
        if part.get_dtype() in FLOAT_TYPES and len(part.get_shape()) >= 2 and all(part.get_shape())
    }
    needed = f"non-empty matrix of {', '.join(FLOAT_TYPES)}"
    if not sizes:
        raise WeightsError(f"{origin} holds {len(slices)} tensors, but no {needed}")
    if wanted is None:
        modest = [name for name, size in sizes.items() if size <= PREFERRED_ELEMENTS]
        return max(modest, key=sizes.__getitem__) if modest else min(sizes, key=sizes.__getitem__)
    if wanted in sizes:
        return wanted
    others = f"its matrices include {', '.join(map(repr, list(sizes)[:8]))}"
    if wanted not in slices:
        raise WeightsError(f"{origin} has no tensor {wanted!r}; {others}")
    found = f"{slices[wanted].get_dtype()} {slices[wanted].get_shape()}"
    raise WeightsError(f"{wanted!r} of {origin} is {found}, not a {needed}; {others}")
