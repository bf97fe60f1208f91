"""Other processes: the peers, in environments of their own, and Ticktree's second client."""

import json
import shutil
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any, Self

from benchmarks.timing import Round
from tests.harness.processes import ROOT, Process, free_port

REQUIREMENTS = Path(__file__).with_name("requirements")
_SHOWN = {"mlserver", "grpcio", "uvloop", "river", "vectorbt", "vectorbt-rust"}

# The versions in each environment that this run has used.
versions: dict[str, dict[str, str]] = {}


@cache
def environment(name: str) -> Path:
    """The Python of an environment under .tools/, installed if its pins have changed."""
    pins, folder = REQUIREMENTS / f"{name}.txt", ROOT / ".tools" / "bench" / name
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text() != pins.read_text():
        print(f"Installing the {name} environment into {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "-r", pins], check=True, stdout=sys.stderr)
        shutil.copy(pins, installed)
    pinned = (line.split("==") for line in pins.read_text().split())
    versions[name] = {package: version for package, version in pinned if package in _SHOWN}
    return python


class Worker:
    """A module of benchmarks.workers, whose functions are called through a pipe."""

    def __init__(self, module: str, python: Path | str = sys.executable) -> None:
        self._module = module
        self._process = subprocess.Popen(
            [python, "-m", f"benchmarks.workers.{module}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=ROOT,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def call(self, function: str, *arguments: Any) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        print(json.dumps([function, *arguments]), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"The {self._module} worker failed in {function}.")
        return json.loads(line)

    def round(self, function: str, *arguments: Any) -> Round:
        """A round that the worker times itself, so that the pipe does not count."""
        return lambda: self.call(function, *arguments)


class MLServer(Process):
    """MLServer with a model that does nothing, and with all that would slow it turned off."""

    def __init__(self) -> None:
        super().__init__(env={"PYTHONPATH": str(ROOT)})
        self.port = free_port()
        self.command = [str(environment("mlserver")), "-m", "mlserver.cli.main", "start", "."]
        settings = {
            "host": "127.0.0.1",
            "grpc_port": self.port,
            "http_port": free_port(),
            "debug": False,
            "parallel_workers": 0,
            "metrics_endpoint": None,
        }
        model = {"name": "nothing", "implementation": "benchmarks.workers.mlserver_model.Nothing"}
        (self.folder / "settings.json").write_text(json.dumps(settings))
        (self.folder / "model-settings.json").write_text(json.dumps(model))

    def is_up(self) -> bool:
        with socket.socket() as probe:
            listening = probe.connect_ex(("127.0.0.1", self.port)) == 0
        return listening and "Loaded model" in self.output
