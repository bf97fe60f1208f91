"""Credentials that follow their files, so that rotating them needs no restart."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from ticktree.credentials import read_credential
from ticktree.errors import InvalidInput
from ticktree.runtime.logs import log

T = TypeVar("T")


class Rotating(Generic[T]):
    """The last good value parsed from some files. Only a bad first value is an error."""

    def __init__(self, what: str, paths: Sequence[Path], parse: Callable[..., T]) -> None:
        self._what, self._paths, self._parse = what, paths, parse
        self._contents = self._read()
        self._complaint = ""
        self.value = parse(*self._contents)

    def _read(self) -> list[bytes]:
        return [read_credential(path, self._what) for path in self._paths]

    def refresh(self) -> None:
        try:
            contents = self._read()
            if contents != self._contents:
                value = self._parse(*contents)
                if contents != self._read():  # Still being written.
                    return
                self.value, self._contents = value, contents
                log("credentials_reloaded", what=self._what)
            self._complaint = ""
        except InvalidInput as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                log("credentials_not_reloaded", logging.ERROR, what=self._what, reason=str(error))
