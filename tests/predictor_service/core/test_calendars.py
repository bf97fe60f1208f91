import numpy as np
import pytest

from predictor_service.core.calendars import exchange_sessions
from ticktree import InvalidInput


def between(name, first, last):
    times = exchange_sessions(name).astype("datetime64[ns]").astype("datetime64[m]")
    chosen = times[(times[:, 0] >= np.datetime64(first)) & (times[:, 0] < np.datetime64(last))]
    return [f"{start} {str(end)[-5:]}" for start, end in chosen]


def test_thanksgiving_is_closed_and_the_day_after_is_short():
    assert between("XNYS", "2023-11-22", "2023-11-28") == [
        "2023-11-22T14:30 21:00",
        "2023-11-24T14:30 18:00",
        "2023-11-27T14:30 21:00",
    ]


def test_lunch_is_a_close_and_a_half_day_has_none():
    assert between("XHKG", "2024-12-23", "2024-12-25") == [
        "2024-12-23T01:30 04:00",
        "2024-12-23T05:00 08:00",
        "2024-12-24T01:30 04:00",
    ]


def test_sessions_that_touch_are_one():
    assert len(between("24/5", "2024-03-04", "2024-03-11")) == 1


def test_what_cannot_be_a_calendar_is_refused():
    with pytest.raises(InvalidInput, match=r"not 'XNYSE'\. Did you mean"):
        exchange_sessions("XNYSE")
