"""Runs a `ticktree` server that ends with its parent, even with one that is killed."""

import os
import signal
import threading

from ticktree_lab.cli.main import main


def _end_with_parent() -> None:
    # Standard input is a pipe that only the parent holds, and never writes to.
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    main()
