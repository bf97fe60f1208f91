"""Reading tokens, certificates and keys, with errors that never quote them."""

import re
import ssl
from pathlib import Path

from ticktree.errors import InvalidInput

# What a gRPC header can carry, less the space.
TOKEN = re.compile("[!-~]+")


def read_credential(path: str | Path, what: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidInput(f"Cannot read the {what} {path}: {error.strerror}.") from None


def load_key_pair(context: ssl.SSLContext, cert_file: str | Path, key_file: str | Path) -> None:
    try:
        context.load_cert_chain(cert_file, key_file, password="")
    except OSError:
        raise InvalidInput(
            f"{cert_file} and {key_file} must be a PEM certificate and its unencrypted key."
        ) from None


def load_authority(context: ssl.SSLContext, ca_file: str | Path) -> None:
    try:
        context.load_verify_locations(ca_file)
    except OSError:
        raise InvalidInput(f"{ca_file} must hold PEM certificates.") from None
