import zlib
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.recfunctions import append_fields, drop_fields

from evaluator_service.core.checkpoint import restore, save
from evaluator_service.core.reports import build_reports
from ticktree import (
    Costs,
    Criteria,
    DataLoss,
    Dataset,
    InvalidInput,
    TicktreeError,
    Unsupported,
    layouts,
)
from ticktree_lab import evaluate

# Saved after the first four of these samples. Every later release must go on from it.
SAVED = (Path(__file__).parents[1] / "data" / "checkpoint_v1.bin").read_bytes()
DATASET = Dataset(
    "x",
    [100, 103, 101, 99, 104, 108],
    {"a": [1, 1, -1, -1, 1, 1], "b": [0, 2, 0, 1, 1, 0]},
    Costs(point_value=10, commission=1, slippage=0.5),
    times=[(1_700_000_000 + 50_000 * row) * 10**9 for row in range(6)],
)
MARKET, SAMPLES = DATASET.split()
TODAYS = save(restore(MARKET, SAVED))


def finish(saved):
    book = restore(MARKET, saved)
    build_reports(book, Criteria())
    book.add(SAMPLES[4:])
    return build_reports(book, Criteria())


def test_the_first_format_still_resumes():
    unexamined = (
        "notes",
        "orders",
        "late_net_profit",
        "average_position",
        "holding_profit",
        "hit_rate",
    )
    for resumed, whole in zip(finish(SAVED), evaluate(DATASET).reports, strict=True):
        assert replace(resumed, **{name: getattr(whole, name) for name in unexamined}) == whole
        assert "first 4 samples are from a checkpoint" in resumed.notes[-1]
    # Since then, "a" was short through a rise of 5 and long through one of 4.
    a = finish(SAVED)[0]
    assert (a.orders, a.average_position, a.hit_rate) == (1, 0, 0.5)
    assert a.late_net_profit == a.net_profit - 2 * 4 * 10


def test_a_newer_format_is_refused():
    with pytest.raises(Unsupported, match="version 3"):
        restore(MARKET, SAVED[:4] + b"\3" + SAVED[5:])


def test_other_costs_are_refused():
    with pytest.raises(InvalidInput, match="another data set"):
        restore(replace(MARKET, costs=Costs()), SAVED)


@pytest.mark.parametrize(
    "term", [{"fee_per_order": 1}, {"borrow_rate": 0.1}, {"day_end": "17:00 America/New_York"}]
)
def test_other_terms_are_refused(term):
    with pytest.raises(InvalidInput, match="another data set"):
        restore(replace(MARKET, **term), SAVED)


def test_a_field_that_a_checkpoint_lacks_gets_its_default_and_a_newer_one_is_refused():
    market_state, ledgers = restore(MARKET, SAVED).accounts

    def with_ledgers(changed):
        content = b"".join([TODAYS[:24], *layouts.dump(market_state, changed)])
        return content + zlib.crc32(content).to_bytes(4, "little")

    assert finish(with_ledgers(drop_fields(ledgers, "fill_fees", usemask=False))) == finish(SAVED)
    with pytest.raises(Unsupported, match="newer release"):
        restore(MARKET, with_ledgers(append_fields(ledgers, "tax", [1.0, 2.0], usemask=False)))


def test_every_flipped_byte_and_every_cut_is_noticed():
    for place in range(len(SAVED)):
        for damaged in (
            SAVED[:place],
            SAVED[:place] + bytes([SAVED[place] ^ 1]) + SAVED[place + 1 :],
        ):
            with pytest.raises((DataLoss, Unsupported)):
                restore(MARKET, damaged)


@settings(max_examples=500)
@given(
    st.sampled_from([SAVED, TODAYS]),
    st.integers(0, 10**6),
    st.binary(min_size=8, max_size=8) | st.sampled_from([b"\xff" * 8, bytes(8), b"\x7f" * 8]),
)
def test_nonsense_under_a_good_checksum_is_refused_or_harmless(saved, place, value):
    start = 24 + place % (len(saved) - 36)
    content = saved[:start] + value + saved[start + 8 : -4]
    try:
        reports = finish(content + zlib.crc32(content).to_bytes(4, "little"))
    except TicktreeError:
        return
    assert all(abs(report.net_profit) < float("inf") for report in reports)
    assert all(report.trades >= 0 and report.samples > 2 for report in reports)
