import json
import logging
import threading

import numpy as np
import pytest

from tests.harness import eventually
from ticktree.runtime import logs


def test_an_event_is_one_line_of_strict_json(capfd):
    logs.log("odd", name='a"\n{', gain=float("inf"), key=np.int64(2**62), p=np.array([np.nan]))
    logs.flush()
    line = capfd.readouterr().err.splitlines()[-1]
    event = json.loads(line, parse_constant=pytest.fail)
    assert event.pop("time").endswith("+00:00")
    assert event == {
        "level": "info",
        "event": "odd",
        "name": 'a"\n{',
        "gain": "inf",
        "key": 2**62,
        "p": ["nan"],
    }


def test_events_below_the_level_are_left_out(capfd):
    logs.log("detail", logging.DEBUG)
    logs.flush()
    assert "detail" not in capfd.readouterr().err


def test_formatting_happens_off_the_calling_thread():
    threads = []

    class Field:
        def __str__(self):
            threads.append(threading.current_thread())
            return ""

    logs.log("slow", field=Field())
    assert eventually(lambda: threads) != [threading.current_thread()]
