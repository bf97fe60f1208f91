"""Fill Numba's cache by starting each service once: a service compiles before it is ready."""

import subprocess
import sys
import tempfile
from pathlib import Path


def start_and_stop(*arguments: str) -> None:
    command = [str(Path(sys.executable).with_name("ticktree")), *arguments]
    with subprocess.Popen(
        [*command, "--listen", "127.0.0.1:0"], stderr=subprocess.PIPE, text=True
    ) as server:
        for line in server.stderr or ():
            print(line, end="", file=sys.stderr)
            if '"event": "ready"' in line:
                server.terminate()
    if server.returncode:
        sys.exit(f"ticktree {arguments[0]} failed.")


with tempfile.TemporaryDirectory() as folder:
    start_and_stop("predictor", "--store", f"sqlite://{folder}/store.db")
    start_and_stop("evaluator")
