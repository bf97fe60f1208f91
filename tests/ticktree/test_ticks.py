import numpy as np
import pytest

from ticktree.ticks import COLUMNS, Ticks
from ticktree.v1.predictor_pb2 import TickBatch


def test_each_column_is_a_field_of_the_message_with_the_same_type():
    for name, column in COLUMNS.items():
        field = TickBatch.DESCRIPTOR.fields_by_name[name]
        kinds = {field.TYPE_SFIXED64: np.int64, field.TYPE_DOUBLE: np.float64}
        assert (kinds | {field.TYPE_BOOL: np.bool_})[field.type] is column.kind


def test_an_empty_cell_and_the_text_false_are_no_rebase():
    ticks = Ticks.of([1, 2, 3], [1, 1, 1], rebase=np.array([np.nan, "false", True], object))
    assert ticks.rebase.tolist() == [False, False, True]


def test_a_column_that_does_not_exist_is_named():
    with pytest.raises(TypeError, match="no column called 'bid'"):
        Ticks.of(1, 1.0, bid=1.0)


@pytest.mark.parametrize(
    ("marked", "expected"),
    [(0, [0]), (1, [0]), (2, [1]), (3, []), (4, [1]), (5, [2]), (6, [2]), (7, [])],
)
def test_taking_rows_passes_the_mark_of_a_new_tick_to_the_next_row_taken(marked, expected):
    ticks = Ticks.of([1, 2, 3, 1, 4, 4, 5, 6], np.arange(8), rebase=np.arange(8) == marked)
    taken = ticks.take(np.array([1, 4, 6]))
    assert taken.prices.tolist() == [1, 4, 6]
    assert np.flatnonzero(taken.rebase).tolist() == expected
    assert ticks.rebase.sum() == 1
