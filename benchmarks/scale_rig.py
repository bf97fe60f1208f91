"""Predictors as they are shipped: TLS, tokens, and a Redis that syncs every write to its disk."""

import os
import secrets
import ssl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ticktree
from benchmarks.rig import Rig
from tests import harness
from tests.harness.certificates import Authority
from tests.harness.services import http_get, sample_value
from ticktree.client.connection import Connection, ConnectionOptions

# Longer than the predictor waits before it writes a snapshot that is due.
_QUIET_SECONDS = 1.0


class Shipped:
    """One Redis, and as many replicas and clients as are asked for."""

    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self._stack, self._authority, self._token = stack, Authority(folder), secrets.token_hex(24)
        (tokens := folder / "tokens").write_text(f"benchmark admin {self._token}\n")
        self.certificate, self.key = self._authority.server_settings().values()
        self._arguments = [
            *("--tls-cert-file", str(self.certificate), "--tls-key-file", str(self.key)),
            *("--tokens-file", str(tokens)),
        ]
        self.options = ConnectionOptions(
            ca_file=self._authority.ca_file, token=self._token, timeout=120
        )
        self.redis = stack.enter_context(harness.RedisServer("--appendfsync", "always"))

    def replica(self) -> harness.Service:
        """A new replica, once it says that it is ready."""
        server = self._stack.enter_context(harness.predictor(self.redis.url, *self._arguments))
        harness.eventually(server.ready, 300)
        return server

    def client(self, *servers: harness.Service) -> ticktree.Predictor:
        target = ",".join(server.address for server in servers)
        return self._stack.enter_context(ticktree.Predictor(target, **self.options))

    def connection(self, address: str) -> Connection:
        return Connection(address, **self.options)

    def metrics(self, server: harness.Service) -> str:
        status, text = http_get(
            f"https://{server.metrics_address}/metrics",
            {"Authorization": f"Bearer {self._token}"},
            ssl.create_default_context(cafile=self._authority.ca_file),
        )
        assert status == 200, text
        return str(text)

    def settle(self, server: harness.Service) -> None:
        """Wait until a replica has written the snapshots that were due."""
        before = -1
        while True:
            lines = self.metrics(server).splitlines()
            text = "\n".join(line for line in lines if line.startswith("ticktree_snapshots_total"))
            if (written := sample_value(text, "ticktree_snapshots_total")) == before:
                return
            before = written
            time.sleep(_QUIET_SECONDS)


@contextmanager
def shipped(rig: Rig) -> Iterator[Shipped]:
    with ExitStack() as stack:
        yield Shipped(stack, rig.folder / rig.name())


def cpu_seconds(pid: int) -> float:
    """The processor time that a process has used. This needs Linux."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
