"""A child process that tests can kill, freeze and start again."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
_ports = random.SystemRandom()
_given_out = set()


def tool(name):
    """The path of a program that `make` put in .tools/, or else of the system's."""
    folders = [*map(str, sorted(ROOT.glob(".tools/*/bin"))), os.environ["PATH"]]
    path = shutil.which(name, path=os.pathsep.join(folders))
    assert path, f"{name} is not installed; `make test` and `make check-deploy` install their tools"
    return path


def free_port():
    """A port below the range of outgoing connections, so that it stays free across a restart."""
    while True:
        port = _ports.randrange(10_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _given_out:
            _given_out.add(port)
            return port


def eventually(check, timeout=60.0, what=None):
    """Poll until `check()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or check}"
        time.sleep(0.02)
    return value


class Process:
    """Use it in a `with` block, or call `start` and `close`. Its output goes to a file."""

    def __init__(self, command=(), *, env=None, cwd=None):
        self.command = [str(part) for part in command]
        self.env, self.cwd = env or {}, cwd
        self.folder = Path(tempfile.mkdtemp(prefix="ticktree-"))
        self.popen = None
        self._log = self.folder / "output.log"
        self._log.touch()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def is_up(self):
        return True

    def start(self, wait=True):
        with self._log.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | self.env,
                cwd=self.cwd or self.folder,
            )
        if wait:
            self.wait_until_up()
        return self

    def wait_until_up(self, timeout=300):
        def up():
            assert self.running, f"{self.command} exited:\n{self.output}"
            return self.is_up()

        eventually(up, timeout, f"{self.command} to start")

    @property
    def pid(self):
        return self.popen.pid

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    @property
    def output(self):
        """All that it wrote to standard output and error, over every start."""
        return self._log.read_text(errors="replace")

    def kill(self):
        """SIGKILL."""
        if self.running:
            self.popen.kill()
            self.popen.wait()

    def stop(self, timeout=60):
        """SIGTERM. Returns the exit status."""
        self.popen.terminate()
        return self.popen.wait(timeout)

    def restart(self):
        """SIGKILL if it is running, then start with the same ports and files."""
        self.kill()
        return self.start()

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)

    @contextmanager
    def frozen(self):
        self.freeze()
        try:
            yield
        finally:
            self.thaw()

    def close(self):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)
