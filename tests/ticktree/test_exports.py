import subprocess
import sys

CHECK = """
import sys, ticktree
assert not {"grpc", "numpy"} & sys.modules.keys()
for name in ticktree.__all__:
    getattr(ticktree, name)
assert not {"numba", "pandas", "polars"} & sys.modules.keys()
assert not hasattr(ticktree, "Nothing")
"""


def test_every_export_loads_and_nothing_heavy_comes_with_it(tmp_path):
    subprocess.run([sys.executable, "-c", CHECK], check=True, cwd=tmp_path)
