"""One Redis server: a pool of connections to it, and what must hold before it is trusted."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import redis
from redis.exceptions import AuthenticationError, NoPermissionError, RedisError, ResponseError

from predictor_service.store.redis.connection import CAN_WATCH, Command, RedisConnection
from predictor_service.store.redis.scripts import SOURCES
from ticktree.errors import TicktreeError, Unavailable, Unsupported

# Gives the replies to commands that have been sent. Call it once.
Wait = Callable[[], list[Any]]

_WAIT_MILLISECONDS = 500
# A replica that left may be being promoted, so writes go on waiting for it for this long.
REPLICA_GRACE_SECONDS = 5.0
# Sleeping and waking take as long as a nearby Redis does. So if its last reply came within this
# time, the next is watched for, for as long.
_WATCH_SECONDS = 150e-6
_IDLE_CONNECTIONS = 64
_OLDEST_MAJOR_VERSION = 7


class Node:
    """A server that answers pipelines of commands."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = dict(options)
        self._connect = self._options.pop("connection_class", redis.Connection)
        self.address = options.get("path") or f"{options['host']}:{options['port']}"
        self._idle: deque[RedisConnection] = deque(maxlen=_IDLE_CONNECTIONS)
        self._answers_soon = False

    def validate(self) -> None:
        """Raise TypeError or ValueError if a connection could not take the options."""
        self._connect(**self._options)

    def send(self, commands: Sequence[Command], deadline: float) -> Wait:
        """Send once. A command that Redis refuses has a `ResponseError` for its reply."""
        connection = None
        try:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = RedisConnection(self._connect, self._options, deadline)
                self._prepare(connection, deadline)
            connection.write(commands, deadline)
        except (RedisError, OSError, TicktreeError) as error:
            raise self._trouble(error, connection) from None
        return partial(self._receive, connection, len(commands), deadline)

    def _prepare(self, connection: RedisConnection, deadline: float) -> None:
        """Make a new connection fit for use."""

    def _receive(self, connection: RedisConnection, count: int, deadline: float) -> list[Any]:
        start = time.monotonic()
        try:
            if self._answers_soon:
                self._answers_soon = False  # So that only one thread at a time watches.
                connection.watch(start + _WATCH_SECONDS)
            replies = connection.read(count, deadline)
        except (RedisError, OSError) as error:
            raise self._trouble(error, connection) from None
        self._answers_soon = CAN_WATCH and time.monotonic() - start < _WATCH_SECONDS
        self._idle.append(connection)
        return replies

    def _trouble(self, error: Exception, connection: RedisConnection | None) -> TicktreeError:
        if connection:
            connection.close()
        if isinstance(error, TicktreeError):
            return error
        if isinstance(error, AuthenticationError | NoPermissionError):
            return Unsupported(f"Redis at {self.address} refused the credentials.")
        self.close()
        silent = isinstance(error, redis.TimeoutError | TimeoutError)
        cause = "did not answer in time" if silent else "cannot be reached"
        if "certificate" in str(error):
            cause = "failed the check of TLS certificates"
        return Unavailable(f"Redis at {self.address} {cause}.")

    def ask(self, command: Command, deadline: float) -> Any:
        (reply,) = self.send([command], deadline)()
        if isinstance(reply, ResponseError):
            raise self.refusal(reply)
        return reply

    def refusal(self, error: Exception) -> Unavailable:
        cause = str(error).rstrip(".")
        if isinstance(error, redis.OutOfMemoryError):
            cause = "it is out of memory"
        return Unavailable(f"Redis at {self.address} refused a command: {cause}.")

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


class Primary(Node):
    """A server that holds instruments. It is inspected before any connection to it is used."""

    def __init__(self, options: dict[str, Any], replicas: int | None, may_fail_over: bool) -> None:
        super().__init__(options)
        self._may_fail_over = may_fail_over and replicas is None
        self._fixed_replicas = replicas
        self._short_since = math.inf
        self.replicas = replicas or 0
        self.durable = False

    def send_confirmed(self, commands: Sequence[Command], deadline: float) -> Wait:
        """`send`, and then wait until the replicas have all that this connection wrote."""
        wanted = self.replicas
        if not (wanted or self._may_fail_over):
            return partial(self._confirm_alone, self.send(commands, deadline))
        left = int((deadline - time.monotonic()) * 800)
        # A replica that has just joined may be promoted before the next inspection counts it.
        checks = (b"WAIT", wanted, min(max(left, 1), _WAIT_MILLISECONDS)), (b"ROLE",)
        return partial(self._confirm, self.send([*commands, *checks], deadline))

    def _confirm_alone(self, wait: Wait) -> list[Any]:
        replies = wait()
        if self.replicas:  # Found by an inspection, too late for this call.
            raise Unavailable(f"Redis at {self.address} has replicas yet to be waited for.")
        return replies

    def _confirm(self, wait: Wait) -> list[Any]:
        *replies, reached, role = wait()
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

    def _prepare(self, connection: RedisConnection, deadline: float) -> None:
        loads: list[Command] = [(b"SCRIPT", b"LOAD", source) for source in SOURCES]
        connection.write([(b"INFO",), *loads], deadline)
        info, *loaded = connection.read(1 + len(loads), deadline)
        if not isinstance(info, ResponseError):
            self._read_info(info, may_lower=False)
        for reply in (info, *loaded):
            if isinstance(reply, ResponseError):
                raise reply if isinstance(reply, NoPermissionError) else self.refusal(reply)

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
