"""The one mapping between Ticktree's errors and gRPC's status codes."""

from grpc import StatusCode

from ticktree import errors
from ticktree.errors import TicktreeError

# gRPC's own default, so that a client in any language can read every reply unconfigured.
MAX_MESSAGE_BYTES = 4 * 1024 * 1024

_CODES: dict[type[TicktreeError], StatusCode] = {
    errors.InvalidInput: StatusCode.INVALID_ARGUMENT,
    errors.NotFound: StatusCode.NOT_FOUND,
    errors.AlreadyExists: StatusCode.ALREADY_EXISTS,
    errors.Conflict: StatusCode.ABORTED,
    errors.Unsupported: StatusCode.FAILED_PRECONDITION,
    errors.LimitExceeded: StatusCode.RESOURCE_EXHAUSTED,
    errors.Unavailable: StatusCode.UNAVAILABLE,
    errors.DataLoss: StatusCode.DATA_LOSS,
    errors.Unauthenticated: StatusCode.UNAUTHENTICATED,
    errors.PermissionDenied: StatusCode.PERMISSION_DENIED,
}
_ERRORS = {code: kind for kind, code in _CODES.items()} | {
    StatusCode.DEADLINE_EXCEEDED: errors.Unavailable,
    # gRPC cancels the calls that reach a server just as it stops.
    StatusCode.CANCELLED: errors.Unavailable,
    StatusCode.UNIMPLEMENTED: errors.Unsupported,
}
_BY_NUMBER = {code.value[0]: code for code in StatusCode}


def code_of(error: BaseException) -> StatusCode:
    """The status code of an error: `INTERNAL` unless it is one of Ticktree's kinds."""
    for kind, code in _CODES.items():
        if isinstance(error, kind):
            return code
    return StatusCode.INTERNAL


def error_from(code: StatusCode | int, message: str) -> TicktreeError:
    """The error that a status code, or its number, stands for."""
    if isinstance(code, int):
        code = _BY_NUMBER.get(code, StatusCode.UNKNOWN)
    return _ERRORS.get(code, TicktreeError)(message)
