import pickle

import pytest

from ticktree.decisions import Control, Reason
from ticktree.v1 import decision_pb2


@pytest.mark.parametrize("kind", [Reason, Control])
def test_a_value_from_a_newer_server_is_kept_and_named(kind):
    value = pickle.loads(pickle.dumps(kind(99)))
    assert (type(value), value, value.name) == (kind, 99, "UNKNOWN_99")
    assert value not in list(kind)


@pytest.mark.parametrize("kind", [Reason, Control])
def test_the_values_are_those_of_the_protos(kind):
    sent = getattr(decision_pb2, kind.__name__).items()
    expected = {name.partition("_")[2]: number for name, number in sent if number}
    assert {each.name: each.value for each in kind if each} == expected
