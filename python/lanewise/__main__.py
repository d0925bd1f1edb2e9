"""The command `lanewise`."""

import argparse
import signal
import sys
from collections.abc import Sequence

import lanewise as lw
from lanewise._cli import bench, build, check, devices, tune
from lanewise._selftest import command as selftest

EPILOG = """\
examples:
  lanewise devices
  lanewise check kernels.py:gemv
  lanewise bench kernels.py:gemv --set n=4096
  lanewise build kernels.py:gemv --target webgpu:baseline -o bundle

`lanewise COMMAND --help` says more. The exit status is 1 if a result is wrong, and 2 if the command
cannot do its work.
"""


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="lanewise",
        description=lw.__doc__,
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=lw.__version__)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for module in (devices, build, check, bench, tune, selftest):
        module.add_to(commands)
    # Only a command's own parser can take positional arguments on both sides of an option.
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or words[0] not in commands.choices:
        parser.parse_args(words[:1])  # Prints the help, the version or an error, and exits.
    options = commands.choices[words[0]].parse_intermixed_args(words[1:])
    # Python would put off Ctrl-C until the compiler or the interpreter returns, and would report a
    # closed pipe. Ending at once is safe, since files are replaced atomically.
    before = {each: signal.signal(each, signal.SIG_DFL) for each in (signal.SIGINT, signal.SIGPIPE)}
    try:
        status = int(options.run(options))
        sys.stdout.flush()
    except (lw.Error, OSError) as error:
        parser.exit(2, f"lanewise: {error}\n")
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
    return status


if __name__ == "__main__":
    sys.exit(main())
