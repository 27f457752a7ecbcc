"""The `wlogit` command."""

import os
import signal
import sys
import tempfile

from . import _core


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Mesa prints errors when this is unset, as it is in most containers.
    os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())
    return _core.run_command(["wlogit", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
