"""Ticktree's errors. The services raise them, and the clients raise the same ones again."""


class TicktreeError(Exception):
    """A failure whose message is one sentence that names the cause and is safe to show."""


class InvalidInput(TicktreeError, ValueError):
    """The input is wrong, and nothing was changed."""


class NotFound(TicktreeError):
    """There is no instrument of that name."""


class AlreadyExists(TicktreeError):
    """The name is taken by an instrument with other settings."""


class Conflict(TicktreeError):
    """The revision or generation that a change named is no longer the current one."""


class Unsupported(TicktreeError):
    """The data or the store is of a version or kind that this release cannot use."""


class LimitExceeded(TicktreeError):
    """The request is past a documented limit."""


class Unavailable(TicktreeError):
    """The server or its store gave no answer in time. A write may or may not have landed."""


class DataLoss(TicktreeError):
    """Stored data is damaged, or the store has lost something that it acknowledged."""


class Unauthenticated(TicktreeError):
    """The call carried no valid credentials."""


class PermissionDenied(TicktreeError):
    """The caller's role does not allow this call."""
