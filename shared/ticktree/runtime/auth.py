"""Who is calling, and what they may do."""

import hashlib
import hmac
from contextvars import ContextVar
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import NamedTuple

import grpc

from ticktree.credentials import TOKEN
from ticktree.errors import InvalidInput, PermissionDenied, Unauthenticated
from ticktree.runtime.rotation import Rotating

MIN_TOKEN_LENGTH = 16

# grpcio runs each call in a context of its own.
_token_holder: ContextVar[str | None] = ContextVar("token_holder", default=None)


class Role(IntEnum):
    """Each role may do all that the ones before it may."""

    READ = 1
    WRITE = 2
    # May also fetch models, so that a live feed can run them in its own process.
    EMBED = 3
    ADMIN = 4


class Grant(NamedTuple):
    name: str
    role: Role
    digest: bytes


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _parse_grants(path: Path, content: bytes) -> list[Grant]:
    grants: dict[str, Grant] = {}
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), 1):
        where = f"Line {number} of {path}"
        match line.split():
            case []:
                pass
            case [first, *_] if first.startswith("#"):
                pass
            case [name, "read" | "write" | "embed" | "admin" as role, token]:
                if len(token) < MIN_TOKEN_LENGTH or not TOKEN.fullmatch(token):
                    raise InvalidInput(
                        f"{where} needs a token of {MIN_TOKEN_LENGTH} or more ASCII characters."
                    )
                if token in grants:
                    raise InvalidInput(f"{where} repeats the token of an earlier line.")
                grants[token] = Grant(name, Role[role.upper()], _digest(token))
            case _:
                raise InvalidInput(
                    f"{where} must be NAME, then read, write, embed or admin, then TOKEN."
                )
    return list(grants.values())


class Tokens:
    """The bearer tokens in a file of `NAME ROLE TOKEN` lines."""

    def __init__(self, path: Path) -> None:
        self._file = Rotating("tokens file", [path], partial(_parse_grants, path))
        self.refresh = self._file.refresh

    def check(self, authorization: str, role: Role) -> str:
        """The name of whoever holds the token in this header, if they have the role."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("This server needs a bearer token, and the call carried none.")
        digest = _digest(token)
        matches = [grant for grant in self._file.value if hmac.compare_digest(grant.digest, digest)]
        if not matches:
            raise Unauthenticated("This server does not know the call's token.")
        name, held, _digested = matches[0]
        if held < role:
            raise PermissionDenied(
                f"This call needs the {role.name.lower()} role, and {name} has {held.name.lower()}."
            )
        return name

    def admit(self, context: grpc.ServicerContext, role: Role) -> None:
        """Check a gRPC call, and remember its caller."""
        header = next(
            (value for key, value in context.invocation_metadata() if key == "authorization"), ""
        )
        _token_holder.set(self.check(str(header), role))


def caller(context: grpc.ServicerContext) -> str:
    """The name beside the call's token, else in its certificate, else its network address.

    Call it on the handler's own thread.
    """
    if name := _token_holder.get():
        return name
    for identity in context.peer_identities() or ():
        return identity.decode(errors="replace")
    return context.peer()
