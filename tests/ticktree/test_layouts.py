import random

import numpy as np
import pytest

from ticktree import layouts
from ticktree.errors import DataLoss, Unsupported
from ticktree.layouts import Stored

OLD = np.dtype([("n", "i4"), ("inner", [("cents", "i8"), ("on", "?")], 2), ("gone", "f4")], True)
NEW = np.dtype(
    [("added", "f8"), ("inner", [("on", "?"), ("dollars", "f8")], 2), ("n", "i8")], align=True
)


def in_dollars(stored, today):
    today["inner"]["dollars"] = stored["inner"]["cents"] / 100


def widen(stored, today):
    today["n"] = stored["n"]


MIGRATIONS = {"inner.cents": in_dollars, "n": widen, "gone": layouts.dropped}
RECORDS = np.array([(7, [(150, True), (25, False)], 1.0)], OLD)


def stored(*arrays):
    return layouts.split(b"".join(layouts.dump(*arrays)), "It")


def test_arrays_of_todays_layout_come_back_as_they_were():
    arrays = RECORDS, np.arange(12, dtype="u4").reshape(2, 2, 3), np.zeros(0, NEW)
    for array, each in zip(arrays, stored(*arrays), strict=True):
        into = np.zeros(array.shape, array.dtype)
        layouts.load(into, each, "It", {"n": None})
        assert into.tobytes() == array.tobytes()


def test_a_new_field_keeps_its_default_and_a_changed_one_is_migrated():
    into = np.zeros(1, NEW)
    into["added"] = 2.5
    layouts.load(into, *stored(RECORDS), "It", MIGRATIONS)
    assert (into == np.array([(2.5, [(True, 1.5), (False, 0.25)], 7)], NEW)).all()


@pytest.mark.parametrize("path", MIGRATIONS)
def test_a_field_that_is_not_known_is_a_newer_releases(path):
    others = {key: value for key, value in MIGRATIONS.items() if key != path}
    with pytest.raises(Unsupported, match=f"newer release: its field '{path}'"):
        layouts.load(np.zeros(1, NEW), *stored(RECORDS), "It", others)


def test_no_description_can_ask_for_objects():
    description = '{"bytes":8,"fields":{"n":[0,"O"]}}'
    with pytest.raises(Unsupported):
        layouts.load(np.zeros(1, NEW), Stored(description, b"\1" * 8), "It", MIGRATIONS)


@pytest.mark.parametrize(
    "description",
    ["", "[]", "7", "[" * 5000, '{"bytes":0,"fields":{}}', '{"bytes":8,"fields":{"n":[4,"<i8"]}}'],
    ids=range(6),
)
def test_a_description_that_makes_no_sense_is_damage(description):
    with pytest.raises(DataLoss, match="It is damaged"):
        layouts.load(np.zeros(1, NEW), Stored(description, bytes(8)), "It", MIGRATIONS)


def test_altered_bytes_load_or_are_refused_in_our_own_words():
    whole, rng, refused = b"".join(layouts.dump(RECORDS)), random.Random(1), 0
    for _ in range(3000):
        data = bytearray(whole[: rng.choice([len(whole)] * 9 + [rng.randrange(1, len(whole))])])
        data[rng.randrange(len(data))] = rng.choice(b'0129-.,"[]{}fiuO\xff')
        try:
            for each in layouts.split(bytes(data), "It"):
                layouts.load(np.zeros(1, NEW), each, "It", MIGRATIONS)
        except (DataLoss, Unsupported):
            refused += 1
    assert 1000 < refused < 3000
