"""Follows the Dockerfile's steps in a clean folder, with this Python in place of the base image."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.harness.processes import ROOT

PREFIX = "/opt/ticktree"


def instructions():
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
    return [line.split(" ", 1) for line in text.splitlines() if line and not line.startswith("#")]


class Image:
    def __init__(self, folder):
        self.prefix, self.env = folder / "opt", {}
        source = folder / "src"
        source.mkdir()
        interpreter = folder / "base"
        interpreter.mkdir()
        (interpreter / "python").symlink_to(Path(sys.executable).resolve())
        path = os.pathsep.join([str(interpreter), os.defpath])
        for keyword, text in instructions():
            text = text.replace(PREFIX, str(self.prefix))
            if keyword == "ENV":
                pairs = shlex.split(text.replace("$PATH", path))
                self.env |= dict(pair.split("=", 1) for pair in pairs)
            elif keyword == "COPY" and not text.startswith("--from"):
                *names, destination = text.split()
                for name in names:
                    _copy(name, source / destination)
            elif keyword == "RUN":
                subprocess.run(text, shell=True, check=True, cwd=source, env=os.environ | self.env)
            elif keyword == "ENTRYPOINT":
                self.entrypoint = json.loads(text)
        shutil.rmtree(source)


def _copy(name, destination):
    allowed = (ROOT / ".dockerignore").read_text().splitlines()
    assert f"!{name.split('/')[0]}" in allowed, f".dockerignore keeps {name} from the builder"
    if (ROOT / name).is_dir():
        shutil.copytree(ROOT / name, destination, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        destination.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, destination)
