"""Network addresses written as HOST:PORT."""

import ipaddress
import re
import socket
from typing import NamedTuple, Self

from ticktree.errors import InvalidInput

_FORM = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):([0-9]{1,5})", re.ASCII)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _FORM.fullmatch(text.strip())
        if not match or int(match[3]) > 65535:
            raise InvalidInput(f"An address must be HOST:PORT, like 127.0.0.1:50051, not {text!r}.")
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if self.is_ipv6 else f"{self.host}:{self.port}"

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.host

    @property
    def is_ip(self) -> bool:
        try:
            ipaddress.ip_address(self.host)
        except ValueError:
            return False
        return True

    @property
    def is_loopback(self) -> bool:
        """Whether only this machine can be meant. Names are not looked up, as answers change."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    def resolved(self) -> Self:
        """The same port at one IP address of the host."""
        try:
            return self if self.is_ipv6 else self._replace(host=socket.gethostbyname(self.host))
        except (OSError, UnicodeError):
            raise InvalidInput(f"The host {self.host!r} has no known address.") from None
