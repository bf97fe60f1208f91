"""What users may call an instrument, a data set, an approach or a stream."""

import re

from ticktree.errors import InvalidInput

MAX_NAME_LENGTH = 256

# Control characters, Unicode's line breaks, and surrogates, which UTF-8 cannot carry.
_FORBIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def check_name(name: str, what: str = "name") -> str:
    """Return the name if it is one line of text of a reasonable length."""
    if not name:
        raise InvalidInput(f"{what} must not be empty.")
    if len(name) > MAX_NAME_LENGTH:
        raise InvalidInput(
            f"{what} has {len(name):,} characters, and the limit is {MAX_NAME_LENGTH}."
        )
    if _FORBIDDEN.search(name):
        raise InvalidInput(f"{what} must not contain control characters, as {name!r} does.")
    return name
