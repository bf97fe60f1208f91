"""A loopback TCP proxy that can cut a connection at a chosen command."""

import select
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field


@dataclass
class _Trap:
    marker: bytes
    delivered: bool
    then: object
    sprung: threading.Event = field(default_factory=threading.Event)


class Proxy:
    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}"
        self._traps = []
        self._passing = threading.Event()
        self._passing.set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def cut(self, marker, *, delivered, then=lambda: None):
        """Cut the next connection that sends `marker`, and return an event that says when.

        If `delivered`, the server runs the command and only its reply is lost. `then` is called
        while the client still waits.
        """
        self._traps.append(trap := _Trap(marker, delivered, then))
        return trap.sprung

    def hold(self):
        """Pass nothing on, as a broken network would, until `release`."""
        self._passing.clear()

    def release(self):
        self._passing.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _take_trap(self, data):
        for trap in self._traps.copy():
            if trap.marker in data:
                with suppress(ValueError):  # Another connection was first.
                    self._traps.remove(trap)
                    return trap
        return None

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            ready = select.poll()
            ready.register(client, select.POLLIN)
            ready.register(server, select.POLLIN)
            while True:
                from_client = ready.poll()[0][0] == client.fileno()
                source, sink = (client, server) if from_client else (server, client)
                if not (data := source.recv(1 << 20)):
                    return
                self._passing.wait()
                if from_client and (trap := self._take_trap(data)):
                    if trap.delivered:
                        server.sendall(data)
                        while ready.poll()[0][0] == client.fileno() and (
                            data := client.recv(1 << 20)
                        ):
                            server.sendall(data)
                    trap.then()
                    trap.sprung.set()
                    return
                sink.sendall(data)
