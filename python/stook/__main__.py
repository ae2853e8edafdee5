"""The `stook` command."""

import signal
import sys

from . import _engine


def main() -> int:
    # Python's own handler would wait until the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _engine.main(["stook", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
