#!/bin/sh
# The image's entry point. Numba ignores a cache that it cannot write to, so it gets a copy.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "$(dirname "$0")/../kernels/." "$NUMBA_CACHE_DIR"
exec ticktree "$@"
