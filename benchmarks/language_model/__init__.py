"""Holds examples/llm against llama.cpp for speed, and against `transformers` for its values."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "examples"))
