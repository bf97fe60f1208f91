"""Numba's cache must notice every edit that changes a kernel, and no other."""

import subprocess
import sys

import numba
import numpy as np
import pytest

from ticktree.jit import kernel, step

SOURCES = {
    "limits.py": "import enum\nLIMIT = 3\nUNUSED = 1\nclass Side(enum.IntEnum):\n    LONG = 1\n",
    "deep/inner.py": """
import limits
from limits import Side
from ticktree.jit import step
@step
def scale(x):
    return x * limits.LIMIT + Side.LONG.value
""",
    "top.py": """
from deep import inner
from ticktree.jit import kernel
@kernel
def run(x):
    return inner.scale(x)
""",
}


def run(folder):
    script = "from top import run; print(run(10), len(run.stats.cache_hits))"
    command = [sys.executable, "-B", "-c", script]
    result, hits = subprocess.check_output(command, cwd=folder, text=True).split()
    return int(result), "cached" if int(hits) else "compiled"


def test_the_cache_follows_steps_and_constants_in_other_files(tmp_path):
    def edit(name, old, new):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
        return run(tmp_path)

    (tmp_path / "deep").mkdir()
    for name, text in SOURCES.items():
        (tmp_path / name).write_text(text)
    assert run(tmp_path) == (31, "compiled")
    assert edit("limits.py", "UNUSED = 1", "UNUSED = 2") == (31, "cached")
    assert edit("limits.py", "LIMIT = 3", "LIMIT = 4") == (41, "compiled")
    assert edit("limits.py", "LONG = 1", "LONG = 2") == (42, "compiled")
    assert edit("deep/inner.py", " + ", " - ") == (38, "compiled")


def test_a_kernel_cannot_use_what_its_fingerprint_has_not_seen():
    def early():
        return DEFINED_LATER  # noqa: F821

    with pytest.raises(NameError, match="Define DEFINED_LATER above the kernel early"):
        kernel(early)


def test_numbas_private_option_nrt_still_turns_off_reference_counts():
    """If this fails, Numba has changed `_nrt`, which `step` uses to keep a tick fast."""

    @step
    def first(values):
        return values[0]

    @step
    def allocates(values):
        return np.zeros(len(values))[0]

    assert numba.njit(lambda values: first(values))(np.ones(1)) == 1
    with pytest.raises(Exception, match="NRT required but not enabled"):
        numba.njit(lambda values: allocates(values))(np.ones(1))
