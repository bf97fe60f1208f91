"""Runs a container's command as a plain process, since tests cannot count on a container engine.

Each host gets a loopback address of its own, so that ports stay as they are. The paths that
containers mount move into a folder that holds only what the manifest mounts there.
"""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path

from tests.harness.processes import Process, tool

_MOUNT_POINTS = re.compile(
    r"(?<![\w/.-])/(?:run/secrets|etc/redis|etc/prometheus|data|prometheus|tmp)(?![\w.-])"
)
_SUBNET = f"127.{random.SystemRandom().randrange(1, 255)}.{os.getpid() % 256}"
HOSTS = {
    name: f"{_SUBNET}.{number}"
    for number, name in enumerate(
        [
            *("redis", "redis-0", "redis-1", "redis-2", "redis.example.com"),
            *("predictor", "predictor-2", "evaluator", "feed", "prometheus"),
        ],
        start=1,
    )
}
_HOST_NAMES = re.compile(r"\bredis-[012]\b|(?<![\w.-])[a-z][a-z.-]*(?=:\d{4})")


class Container(Process):
    """Given an image, `command` is its entry point's arguments. Otherwise it is a tool of ours."""

    def __init__(self, host, command, env, image=None):
        super().__init__()
        self.ip = HOSTS[host]
        self.root = self.folder / "root"
        self.command = [self.localise(part) for part in command]
        env = (image.env if image else {}) | env
        self.env = {name: self.localise(value) for name, value in env.items()} | {"no_proxy": "*"}
        if image:
            self.command[:0] = image.entrypoint
            self.env["PATH"] = image.env["PATH"]
        else:
            folders = [str(Path(tool(name)).parent) for name in ("redis-server", "prometheus")]
            self.env["PATH"] = os.pathsep.join([*folders, os.environ["PATH"]])

    def localise(self, text):
        """Any host that is not one of ours is an error, so nothing can leave loopback."""
        text = re.sub(r"\b0\.0\.0\.0\b|\blocalhost\b", self.ip, text)
        text = _HOST_NAMES.sub(lambda match: HOSTS[match[0]], text)
        return _MOUNT_POINTS.sub(lambda match: f"{self.root}{match[0]}", text)

    def _place(self, path):
        place = self.root / path.lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    def mount_text(self, path, text):
        self._place(path).write_text(self.localise(text))

    def mount_secret(self, path, source):
        shutil.copy(source, self._place(path))

    def mount_volume(self, path, folder=None):
        folder = folder or self.folder / "volumes" / path.strip("/")
        folder.mkdir(parents=True, exist_ok=True)
        self._place(path).symlink_to(folder)

    def passes(self, command):
        """Whether a probe's command succeeds in this container."""
        assert self.running, self.output
        command = [self.localise(part) for part in command]
        done = subprocess.run(command, env=os.environ | self.env, capture_output=True, timeout=60)
        return done.returncode == 0
