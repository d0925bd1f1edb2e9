"""Runs as `python examples/llm`, and as `python -m examples.llm`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parent.parent))
    from llm.command import main

    sys.exit(main())
