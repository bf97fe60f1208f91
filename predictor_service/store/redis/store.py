"""The store on Redis. An instrument has three keys under one hash tag: head, log and snapshot."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from redis.crc import key_slot
from redis.exceptions import RedisError

from predictor_service.store import heads
from predictor_service.store.contract import CatchUp, Logged, Reply, Request
from predictor_service.store.redis import scripts
from predictor_service.store.redis.connection import Command
from predictor_service.store.redis.node import Wait
from predictor_service.store.redis.router import Router, damage_of
from predictor_service.store.redis.scripts import APPEND_TICKS, EXCHANGE
from predictor_service.store.redis.topology import Topology
from ticktree.errors import DataLoss, TicktreeError, Unavailable, Unsupported

# Redis runs one command at a time, so a larger one would hold up every other caller.
CHUNK_BYTES = 64 * 1024
_CHUNKS_A_ROUND_TRIP = 4
# A request counts as this beside its entry, so that one script call serves 64 instruments at most.
_REQUEST_BYTES = CHUNK_BYTES // 64
_ONLY_BYTES = frozenset([bytes])
_REVISED = heads.GENERATION_AND_REVISION
_MOST_CHUNKS = 4096
_HEADS_A_COMMAND = 500
_DISCARD_SECONDS = 0.1
# No log has this head, so asking for what follows it reads and confirms the current one.
_NO_HEAD = heads.head(heads.epoch(0, 0), 0, heads.new_token())


class Keys(NamedTuple):
    slot: int
    head: bytes
    log: bytes
    snapshot: bytes

    def staged(self, ticket: bytes) -> bytes:
        return self.snapshot + b":" + ticket

    def read_pointer(self) -> Command:
        """Reads the snapshot's head, its ticket and its number of chunks."""
        return b"HMGET", self.snapshot, b"head", b"ticket", b"chunks"

    def read_chunks(self, ticket: bytes, count: int) -> list[Command]:
        return [(b"HGET", self.snapshot, b"%s:%d" % (ticket, number)) for number in range(count)]


@lru_cache(maxsize=16_384)
def keys_of(name: str) -> Keys:
    # Percent-encoding keeps a name's braces out of the hash tag, and its stars out of patterns.
    start = b"ticktree:{%s}:" % quote(name, safe="").encode()
    return Keys(key_slot(start), start + b"head", start + b"log", start + b"snapshot")


class RedisStore:
    def __init__(self, topology: Topology) -> None:
        self._topology, self._router = topology, Router(topology)
        # Shards work side by side as it is, and one that is frozen would hold up every round trip.
        self.overlaps_round_trips = not topology.is_cluster
        self._call_bytes = 0 if topology.is_cluster else CHUNK_BYTES

    def _all(
        self, keys: Keys, commands: Sequence[Command], deadline: float, confirm: bool = False
    ) -> list[Any]:
        """Commands on one instrument, which must all succeed."""
        replies = self._router.run([keys.slot] * len(commands), commands, deadline, confirm)
        for reply in replies:
            if isinstance(reply, TicktreeError):
                raise reply
        return replies

    def exchange(self, requests: Sequence[Request], deadline: float) -> Callable[[], list[Reply]]:
        waits = b"1" if self._topology.has_replicas else b"0"
        slots: list[int] = []
        commands: list[Command] = []
        keys: list[bytes] = []
        arguments: list[bytes] = []
        script = b""
        # Requests that follow each other share a script call. A cluster allows it only one slot.
        room = 0
        for request in requests:
            known, entry, epoch = request.known, request.entry, request.epoch
            slot, head, log, _ = keys_of(request.name)
            # Only ticks keep the revision, in whichever format the known head is.
            are_ticks = entry and (known.startswith(epoch) or known[_REVISED] == epoch[_REVISED])
            wanted = APPEND_TICKS if are_ticks else EXCHANGE
            if room <= 0 or wanted is not script:
                if keys:
                    commands.append((b"EVALSHA", script, len(keys), *keys, *arguments, waits))
                    keys, arguments = [], []
                slots.append(slot)
                script, room = wanted, self._call_bytes
            keys += head, log
            # Packing an argument takes as long as joining four.
            arguments.append(b"".join((known, epoch, request.token, entry)))
            room -= len(entry) + _REQUEST_BYTES
        commands.append((b"EVALSHA", script, len(keys), *keys, *arguments, waits))
        wait = self._router.send(slots, commands, deadline, True)
        return partial(self._exchanged, requests, slots, commands, deadline, wait)

    def _exchanged(
        self,
        requests: Sequence[Request],
        slots: list[int],
        commands: list[Any],
        deadline: float,
        wait: Wait,
    ) -> list[Reply]:
        replies: list[Any] = []
        for place, each in enumerate(self._router.run(slots, commands, deadline, True, wait)):
            replies += each if type(each) is list else [each] * (commands[place][2] // 2)
        if _ONLY_BYTES.issuperset(map(type, replies)):
            return replies
        if list in map(type, replies) and commands[0][-1] == b"0" and self._topology.has_replicas:
            # Replicas came to light meanwhile, and WAIT did not cover the entries that were read.
            return self.exchange(requests, deadline)()
        return list(map(_reply, replies))

    def heads(self, names: Sequence[str], deadline: float) -> list[Reply]:
        keys = [keys_of(name) for name in names]
        if self._topology.is_cluster:  # It allows a script only one slot.
            commands = [(b"GET", each.head) for each in keys]
            return self._router.run([each.slot for each in keys], commands, deadline, confirm=False)
        wanted = [each.head for each in keys]
        parts = [wanted[at : at + _HEADS_A_COMMAND] for at in range(0, len(keys), _HEADS_A_COMMAND)]
        reads: list[Command] = [(b"EVALSHA", scripts.HEADS, len(part), *part) for part in parts]
        replies = self._router.run([0] * len(parts), reads, deadline, confirm=False)
        found: list[Reply] = []
        for part, reply in zip(parts, replies, strict=True):
            found += reply if type(reply) is list else [reply] * len(part)
        return found if _ONLY_BYTES.issuperset(map(type, found)) else list(map(_reply, found))

    def names(self, deadline: float) -> list[str]:
        found: set[bytes] = set()
        try:
            self._find_primaries(deadline)
            for primary in self._topology.primaries:
                cursor = b""
                while cursor != b"0":
                    scan = (b"SCAN", cursor or b"0", b"MATCH", b"ticktree:{*}:head", b"COUNT", 500)
                    cursor, keys = primary.ask(scan, deadline)
                    found.update(keys)
        except Unsupported as error:
            raise Unavailable(*error.args) from None
        tags = (key.removeprefix(b"ticktree:{").removesuffix(b"}:head") for key in found)
        return sorted(unquote(tag) for tag in tags)

    def load(self, name: str, deadline: float) -> Logged | None:
        keys = keys_of(name)
        last_ticket = None
        while True:
            ((head, ticket, count),) = self._all(keys, [keys.read_pointer()], deadline)
            (current,) = self.exchange([Request(name, _NO_HEAD)], deadline)()
            if isinstance(current, TicktreeError):
                raise current
            if not isinstance(current, CatchUp):
                return None
            heads.check(current.head)
            if head and ticket and count and count.isdigit() and int(count) <= _MOST_CHUNKS:
                chunks = self._in_round_trips(keys, keys.read_chunks(ticket, int(count)), deadline)
                if None not in chunks:
                    return Logged(head, b"".join(chunks))
            # Either another snapshot took its place meanwhile, or part of it is missing.
            if last_ticket == (ticket or b""):
                raise DataLoss("Part of the snapshot is missing.")
            last_ticket = ticket or b""

    def small_snapshots(self, names: Sequence[str], deadline: float) -> dict[str, Logged]:
        keys = [keys_of(name) for name in names]
        slots, reads = [each.slot for each in keys], [each.read_pointer() for each in keys]
        pointers = self._router.send(slots, reads, deadline, confirm=False)()
        slots, reads, places = [], [], {}
        for name, each, pointer in zip(names, keys, pointers, strict=True):
            if type(pointer) is list and all(pointer):
                head, ticket, count = pointer
                if count.isdigit() and 0 < int(count) <= _CHUNKS_A_ROUND_TRIP:
                    places[name] = head, slice(len(reads), len(reads) + int(count))
                    slots += [each.slot] * int(count)
                    reads += each.read_chunks(ticket, int(count))
        chunks = self._router.send(slots, reads, deadline, confirm=False)() if reads else []
        return {
            name: Logged(head, b"".join(chunks[place]))
            for name, (head, place) in places.items()
            if _ONLY_BYTES.issuperset(map(type, chunks[place]))
        }

    def _in_round_trips(
        self, keys: Keys, commands: Sequence[Command], deadline: float
    ) -> list[Any]:
        replies = []
        for start in range(0, len(commands), _CHUNKS_A_ROUND_TRIP):
            replies += self._all(keys, commands[start : start + _CHUNKS_A_ROUND_TRIP], deadline)
        return replies

    def staged(self, name: str, snapshot: bytes, deadline: float) -> AbstractContextManager[bytes]:
        return self._staged(keys_of(name), scripts.STAGE_NEW, snapshot, deadline)

    @contextmanager
    def _staged(
        self, keys: Keys, stage: bytes, snapshot: bytes, deadline: float
    ) -> Iterator[bytes]:
        ticket, starts = heads.new_token(), range(0, len(snapshot), CHUNK_BYTES)
        script = (b"EVALSHA", stage, 1, keys.staged(ticket))
        try:
            for number, start in enumerate(starts):
                chunk = (b"%s:%d" % (ticket, number), snapshot[start : start + CHUNK_BYTES])
                self._all(keys, [(*script, *chunk, len(starts), ticket)], deadline)
            yield ticket
        except TicktreeError:
            # It would expire, but until then it could keep a full Redis full.
            soon = min(time.monotonic() + _DISCARD_SECONDS, deadline)
            self._router.send(
                [keys.slot], [(b"UNLINK", keys.staged(ticket))], soon, confirm=False
            )()
            raise

    def begin(
        self,
        name: str,
        ticket: bytes,
        entries: Sequence[Logged],
        replaces: bytes,
        deadline: float,
    ) -> bool:
        keys = keys_of(name)
        script = (b"EVALSHA", scripts.BEGIN, 4, *keys[1:], keys.staged(ticket))
        parts = [part for entry in entries for part in entry]
        return bool(self._all(keys, [(*script, replaces, *parts)], deadline, confirm=True)[0])

    def checkpoint(
        self, name: str, snapshot: bytes, head: bytes, keep: int, deadline: float
    ) -> bool:
        keys = keys_of(name)
        with self._staged(keys, scripts.STAGE_CHECKPOINT, snapshot, deadline) as ticket:
            script = (b"EVALSHA", scripts.CHECKPOINT, 4, *keys[1:], keys.staged(ticket))
            return bool(self._all(keys, [(*script, head, keep)], deadline)[0])

    def delete(self, name: str, lineage: bytes, deadline: float) -> bool:
        keys = keys_of(name)
        command = (b"EVALSHA", scripts.DELETE, 3, *keys[1:], lineage)
        return bool(self._all(keys, [command], deadline, confirm=True)[0])

    def inspect(self, deadline: float) -> bool:
        """Usable while any primary is, so that one lost shard does not stop the others."""
        certain = self._find_primaries(deadline)
        durable, errors = [], []
        for primary in self._topology.primaries:
            try:
                primary.inspect(deadline, may_lower=certain)
                durable.append(primary.durable)
            except Unavailable as error:
                errors.append(error)
        if not durable:
            raise errors[0]
        return all(durable)

    def _find_primaries(self, deadline: float) -> bool:
        """Returns whether they are certain. With no one to ask, the last ones known still serve."""
        try:
            return self._topology.refresh(deadline)
        except Unavailable:
            if not self._topology.primaries:
                raise
            return False

    def close(self) -> None:
        self._topology.close()


def _reply(raw: Any) -> Any:
    """One instrument's part of what the exchange script returned."""
    if type(raw) is list:
        return CatchUp(raw[0], raw[1], list(map(Logged, raw[2::2], raw[3::2])))
    if isinstance(raw, RedisError):
        return damage_of(raw) or Unavailable(f"Redis refused a command: {str(raw).rstrip('.')}.")
    return raw
