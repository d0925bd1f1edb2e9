"""The command `lanewise`."""

import argparse
import sys
from collections.abc import Sequence

import lanewise as lw
from lanewise._selftest import command as selftest

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="lanewise", description=lw.__doc__)
    parser.add_argument("--version", action="version", version=lw.__version__)
    selftest.add_to(parser.add_subparsers(title="commands", required=True, metavar="COMMAND"))
    options = parser.parse_args(arguments)
    try:
        return int(options.run(options))
    except (lw.Error, OSError) as error:
        parser.exit(2, f"lanewise: {error}\n")
    except KeyboardInterrupt:
        return INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
