"""What the fork server loads once, so that a predictor forked from it starts in an instant.

It makes no server, channel or thread: gRPC cannot be forked once it is in use.
"""

import gc
import os
import sys
from importlib import import_module

from predictor_service.core.instrument import compile_kernels
from ticktree_lab.cli.main import run

for module in ("pytest", "predictor_service.server", "ticktree_lab.cli.serve"):
    import_module(module)
compile_kernels()
gc.freeze()


def main(arguments, log):
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    for name in [name for name in os.environ if name.startswith("TICKTREE_")]:
        del os.environ[name]
    sys.exit(run(arguments))
