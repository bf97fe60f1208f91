import shutil
import subprocess
import sys
import tomllib
from zipfile import ZipFile

from tests.harness.processes import ROOT


def test_the_wheel_has_every_file_of_the_packages_and_nothing_else(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    source, expected = tmp_path / "source", set()
    for package, folder in project["tool"]["setuptools"]["package-dir"].items():
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
        files = (path for path in (source / folder).rglob("*") if path.is_file())
        expected |= {f"{package}/{path.relative_to(source / folder).as_posix()}" for path in files}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)

    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    done = subprocess.run(build, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
