"""A real redis-server."""

import socket

import redis

from tests.harness.processes import Process, free_port, tool

DURABLE = ["--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction"]


class RedisServer(Process):
    """Durable by default. Later arguments win: `RedisServer("--appendfsync", "everysec")`."""

    def __init__(self, *arguments, port=None):
        super().__init__()
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"redis://{self.address}"
        self.command = [
            tool("redis-server"),
            *("--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(self.folder)),
            *("--save", "", *DURABLE, *map(str, arguments)),
        ]

    def is_up(self):
        """Whether it has loaded its data. A demand for a password counts as an answer."""
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=5) as connection:
                connection.sendall(b"PING\r\n")
                return connection.recv(64).startswith((b"+PONG", b"-NOAUTH", b"-MASTERDOWN"))
        except OSError:
            return False

    def client(self, **options):
        return redis.Redis.from_url(self.url, **options)
