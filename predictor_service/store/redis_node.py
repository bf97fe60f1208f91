"""One Redis server: pipelines on bare connections, which cost far less than the client object."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, NoPermissionError, RedisError, ResponseError
from redis.retry import Retry

from predictor_service.store.redis_scripts import SOURCES
from ticktree.errors import Unavailable, Unsupported

Command = tuple[bytes | int, ...]

# A server that says nothing for this long is tried afresh, as another may have taken over.
_SILENCE_SECONDS = 1.0
_WAIT_MILLISECONDS = 500
# A replica that left may be being promoted, so writes go on waiting for it for this long.
REPLICA_GRACE_SECONDS = 5.0
_IDLE_CONNECTIONS = 64
_OLDEST_MAJOR_VERSION = 7
_pack: Callable[[Any], bytes] = hiredis.pack_command  # Its stub allows only tuples of one.


class Node:
    """A server that answers pipelines of commands."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = dict(options)
        self._connect = self._options.pop("connection_class", redis.Connection)
        self.address = options.get("path") or f"{options['host']}:{options['port']}"
        self._idle: deque[Any] = deque(maxlen=_IDLE_CONNECTIONS)

    def validate(self) -> None:
        """Raise TypeError or ValueError if a connection could not take the options."""
        self._connect(**self._options)

    def call(self, commands: Sequence[Command], deadline: float) -> list[Any]:
        """Send once. A command that Redis refuses has a `ResponseError` for its reply."""
        try:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._open(deadline)
            replies = self._send(connection, commands, deadline)
        except (AuthenticationError, NoPermissionError):
            raise Unsupported(f"Redis at {self.address} refused the credentials.") from None
        except (RedisError, OSError) as error:
            self.close()
            silent = isinstance(error, redis.TimeoutError)
            cause = "did not answer in time" if silent else "cannot be reached"
            if "certificate" in str(error):
                cause = "failed the check of TLS certificates"
            raise Unavailable(f"Redis at {self.address} {cause}.") from None
        self._idle.append(connection)
        return replies

    def ask(self, command: Command, deadline: float) -> Any:
        (reply,) = self.call([command], deadline)
        if isinstance(reply, ResponseError):
            raise self.refusal(reply)
        return reply

    def refusal(self, error: Exception) -> Unavailable:
        cause = str(error).rstrip(".")
        if isinstance(error, redis.OutOfMemoryError):
            cause = "it is out of memory"
        return Unavailable(f"Redis at {self.address} refused a command: {cause}.")

    def _send(self, connection: Any, commands: Sequence[Command], deadline: float) -> list[Any]:
        left = deadline - time.monotonic()
        hurried = left < _SILENCE_SECONDS
        if hurried:
            connection.update_current_socket_timeout(max(left, 0.001))
        connection.send_packed_command([b"".join(map(_pack, commands))], False)
        replies = []
        for _ in commands:
            try:
                replies.append(connection.read_response())
            except ResponseError as error:
                replies.append(error)
        if hurried:
            connection.update_current_socket_timeout(_SILENCE_SECONDS)
        return replies

    def _open(self, deadline: float) -> Any:
        patience = min(max(deadline - time.monotonic(), 0.001), _SILENCE_SECONDS)
        fixed = {
            "socket_timeout": patience,
            "socket_connect_timeout": patience,
            "retry": Retry(NoBackoff(), 0),
            "protocol": 2,
            "decode_responses": False,
            "driver_info": None,
        }
        connection = self._connect(**self._options | fixed)
        connection.connect()
        connection.update_current_socket_timeout(_SILENCE_SECONDS)
        return connection

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().disconnect()


class Primary(Node):
    """A server that holds instruments. It is inspected before any connection to it is used."""

    def __init__(self, options: dict[str, Any], replicas: int | None, may_fail_over: bool) -> None:
        super().__init__(options)
        self._may_fail_over = may_fail_over and replicas is None
        self._fixed_replicas = replicas
        self._short_since = math.inf
        self.replicas = replicas or 0
        self.durable = False

    def confirmed(self, commands: Sequence[Command], deadline: float) -> list[Any]:
        """`call`, and then wait until the replicas have all that this connection wrote."""
        wanted = self.replicas
        if not (wanted or self._may_fail_over):
            replies = self.call(commands, deadline)
            if self.replicas:  # Found by a new connection's inspection, too late for this call.
                raise Unavailable(f"Redis at {self.address} has replicas yet to be waited for.")
            return replies
        left = int((deadline - time.monotonic()) * 800)
        wait = (b"WAIT", wanted, min(max(left, 1), _WAIT_MILLISECONDS))
        # A replica that has just joined may be promoted before the next inspection counts it.
        *replies, reached, role = self.call([*commands, wait, (b"ROLE",)], deadline)
        if self._fixed_replicas is None and type(role) is list and role[0] == b"master":
            self.replicas = max(self.replicas, len(role[2]))
        if isinstance(reached, ResponseError):
            raise self.refusal(reached)
        if reached < self.replicas:
            raise Unavailable(
                f"Only {reached} of the {self.replicas} replicas of Redis at {self.address} "
                "confirmed the write."
            )
        return replies

    def inspect(self, deadline: float, may_lower: bool) -> None:
        """With `may_lower`, which needs certainty that this is the primary, give up on replicas."""
        if not may_lower:
            self._short_since = math.inf
        try:
            self._read_info(self.ask((b"INFO",), deadline), may_lower)
        except (Unavailable, Unsupported):
            self._short_since = math.inf
            self.close()
            raise

    def _open(self, deadline: float) -> Any:
        connection = super()._open(deadline)
        loads: list[Command] = [(b"SCRIPT", b"LOAD", source) for source in SOURCES]
        info, *loaded = self._send(connection, [(b"INFO",), *loads], deadline)
        if not isinstance(info, ResponseError):
            self._read_info(info, may_lower=False)
        for reply in (info, *loaded):
            if isinstance(reply, ResponseError):
                raise reply if isinstance(reply, NoPermissionError) else self.refusal(reply)
        return connection

    def _read_info(self, text: bytes, may_lower: bool) -> None:
        # INFO has all of this, and managed services, which turn CONFIG off, still allow it.
        info = dict(line.partition(":")[::2] for line in text.decode(errors="replace").splitlines())
        if int(info["redis_version"].partition(".")[0]) < _OLDEST_MAJOR_VERSION:
            raise Unsupported(f"Redis at {self.address} is older than {_OLDEST_MAJOR_VERSION}.0.")
        if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
            raise Unsupported(
                f"Redis at {self.address} may evict models, as its maxmemory-policy is {policy}; "
                "set it to noeviction."
            )
        if info.get("role") != "master" or info.get("loading") == "1":
            raise Unavailable(f"Redis at {self.address} is a replica, or is still loading.")
        self.durable = info.get("aof_enabled") == "1"
        if self._fixed_replicas is None:
            online = sum("state=online" in value for value in info.values())
            now = time.monotonic()
            if may_lower:
                self._short_since = min(self._short_since, now)
            given_up = may_lower and now - self._short_since > REPLICA_GRACE_SECONDS
            if online >= self.replicas or given_up:
                self.replicas, self._short_since = online, math.inf
