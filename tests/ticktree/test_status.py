import pytest
from grpc import StatusCode

from ticktree.errors import TicktreeError, Unavailable
from ticktree.status import code_of, error_from

KINDS = [kind for kind in TicktreeError.__subclasses__() if kind.__module__ == "ticktree.errors"]


@pytest.mark.parametrize("kind", KINDS)
def test_every_error_comes_back_as_itself(kind):
    code = code_of(kind("Why."))
    for form in (code, code.value[0]):
        error = error_from(form, "Why.")
        assert (type(error), str(error)) == (kind, "Why.")


def test_foreign_errors_and_codes():
    assert code_of(ValueError()) == StatusCode.INTERNAL
    assert type(error_from(StatusCode.DEADLINE_EXCEEDED, "")) is Unavailable
    assert type(error_from(99, "")) is TicktreeError
