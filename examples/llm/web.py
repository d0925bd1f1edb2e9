"""Exports the kernels, the weights and a page; and serves them, with the tokenizer."""

import functools
import http.server
import json
import shutil
from pathlib import Path
from typing import Any

import lanewise as lw
from llm.checkpoint import Checkpoint, ModelError, Weight
from llm.model import build
from llm.text import Tokenizer

PAGE = Path(__file__).parent / "page"
INDEX = "lanewise-model.json"
LONGEST_REQUEST = 1 << 22


def targets(checkpoint: Checkpoint) -> list[lw.Target]:
    """The page takes the first that its device can run."""
    largest = max(weight.data.nbytes for weight in checkpoint.weights.values())
    plain = lw.Target("webgpu:baseline").limits
    limits = {"buffer_bytes": max(plain["buffer_bytes"], largest)}
    return [
        lw.Target("webgpu:baseline", ["subgroups"], limits=limits | {"subgroup_size": 32}),
        lw.Target("webgpu:baseline", limits=limits),
    ]


def export(folder: Path, checkpoint: Checkpoint, context: int, title: str, ends: list[int]) -> None:
    if folder.exists() and not (folder / INDEX).exists() and any(folder.iterdir()):
        raise ModelError(f"{folder} holds other files; name a new folder, or an earlier export")
    programs = [build(checkpoint, context, target) for target in targets(checkpoint)]
    (folder / "weights").mkdir(parents=True, exist_ok=True)
    (folder / INDEX).write_text("null")
    names = programs[0].kernels
    lw.export(
        folder / "bundle", {name: [each.kernels[name] for each in programs] for name in names}
    )
    shutil.copytree(PAGE, folder, dirs_exist_ok=True)

    rotations = Weight.of(checkpoint.config.rotations(context))
    numbers = {w: n for n, w in enumerate(dict.fromkeys([rotations, *checkpoint.weights.values()]))}
    for weight, number in numbers.items():
        weight.data.tofile(folder / f"weights/{number}.bin")
    index = {
        "title": title,
        "context": context,
        "ends": ends,
        "cache": [checkpoint.config.groups, context, checkpoint.config.head_size],
        "weights": [
            {"shape": w.shape, "bytes": w.data.nbytes, "format": w.kind if w.is_quantized else None}
            for w in numbers
        ],
        "rotations": numbers[rotations],
        "steps": [
            {"kernel": kernel, "weights": {name: numbers[w] for name, w in weights.items()}}
            for kernel, weights in programs[0].steps
        ],
    }
    (folder / INDEX).write_text(json.dumps(index))


def server(folder: Path, tokenizer: Tokenizer, port: int) -> http.server.HTTPServer:
    """Listens on this machine alone."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_POST(self) -> None:
            try:
                size = int(self.headers["Content-Length"])
                if not 0 <= size <= LONGEST_REQUEST:
                    raise ValueError(f"a request may have {LONGEST_REQUEST} bytes")
                action: Any = {"/encode": tokenizer.encode, "/decode": tokenizer.decode}[self.path]
                status, answer = 200, action(json.loads(self.rfile.read(size)))
            except (KeyError, ModelError, OverflowError, TypeError, ValueError) as error:
                status, answer = 400, f"The tokenizer cannot take this: {error}"
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_: object) -> None:
            pass

    handler = functools.partial(Handler, directory=str(folder))
    return http.server.ThreadingHTTPServer(("127.0.0.1", port), handler)
