"""The `silt` command, which `python -m siltdb` also runs."""

import signal
import sys

from ._native import run_shell


def main() -> int:
    # The shell deals with Ctrl-C itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return 0 if run_shell(["silt", *sys.argv[1:]]) else 1


if __name__ == "__main__":
    sys.exit(main())
