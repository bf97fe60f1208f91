import math
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from predictor_service.core import batches
from predictor_service.core.instrument import Instrument, decision_of, decisions_of
from predictor_service.core.symbols import NO_SYMBOL, UP
from predictor_service.formats import snapshots
from tests.predictor_service.markets import MONDAY_NS, bars, rising
from ticktree.decisions import Control
from ticktree.durations import DAY, MINUTE, SECOND
from ticktree.settings import Settings
from ticktree.ticks import Ticks

NEW_YORK = ZoneInfo("America/New_York")


def follower(**options):
    defaults = {"model": "mixture", "style": "aggressive", "threshold_price": 0.005}
    return Instrument(Settings.from_options(**defaults | options))


def new_york(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=NEW_YORK).timestamp()) * SECOND


def answer(instrument, time_ns, held=math.nan):
    return decision_of(instrument.answer(time_ns, held)["decision"][0])


@pytest.mark.parametrize("model", ["lz78", "mixture"])
def test_a_bad_print_leaves_the_same_decisions_as_if_it_had_not_come(model):
    prices = 100 + np.cumsum(np.random.default_rng(0).integers(-2, 3, 1500)) / 100
    clean = bars(prices)
    dirty = Ticks.of(
        np.insert(clean.times_ns, 1200, clean.times_ns[1200] - 1), np.insert(prices, 1200, 10.0)
    )
    expected = follower(model=model).observe(clean)["decision"]
    got = follower(model=model).observe(dirty)["decision"]
    assert np.delete(got, 1200).tolist() == expected.tolist()
    assert got["flagged"][1200]
    assert got["control"][1200] == Control.BAD_PRINT
    assert got["position"][1200] == got["position"][1199]


@pytest.mark.parametrize(
    ("moves", "jump", "factor", "flagged"),
    [
        (1000, 0.76, None, 1),
        (1000, 0.75, None, 0),
        (999, 9, None, 0),
        (1000, 9, 0, 0),
        (1000, 0.06, 5, 1),
    ],
)
def test_when_a_move_is_a_bad_print(moves, jump, factor, flagged):
    prices = rising(moves + 1)
    instrument = follower(bad_print_factor=factor)
    instrument.observe(bars([*prices, round(prices[-1] + jump, 2)]))
    assert instrument.describe().flagged_ticks == flagged


def test_a_true_jump_costs_one_tick():
    rows = follower().observe(bars([*rising(1100), *rising(50, start=200)]))
    assert np.flatnonzero(rows["decision"]["flagged"]).tolist() == [1100]
    assert rows["symbol"][1100:1102].tolist() == [NO_SYMBOL, UP]


@pytest.mark.parametrize(
    ("morning", "flagged", "symbols"),
    [
        ([1110, 111.01, 111.02], [True, False, False], [NO_SYMBOL, NO_SYMBOL, UP]),
        ([150, 150.01, 150.02], [True, False, False], [NO_SYMBOL, UP, UP]),
        ([111.5, 111.51, 111.52], [False] * 3, [NO_SYMBOL, UP, UP]),
    ],
)
def test_the_first_print_after_a_gap_is_judged_and_the_gap_never_learned(morning, flagged, symbols):
    instrument = follower(bar="1m")
    instrument.observe(bars(rising(1100)))
    rows = instrument.observe(bars(morning, MONDAY_NS + 2 * DAY))
    assert (rows["decision"]["flagged"].tolist(), rows["symbol"].tolist()) == (flagged, symbols)


def test_a_market_that_turns_wild_for_good_is_soon_learned_again():
    wild = 200 + 10 * np.cumsum(np.random.default_rng(0).choice([-1, 1, 2], 600))
    flagged = follower().observe(bars([*rising(1100), *wild]))["decision"]["flagged"]
    assert flagged[1100]
    assert not flagged[1300:].any()


def test_a_rebase_sets_the_reference_and_teaches_nothing():
    prices = [*rising(1100), *rising(5, start=55)]
    rows = follower().observe(bars(prices, rebase=np.arange(1105) == 1100))
    assert rows["symbol"][1099:1102].tolist() == [UP, NO_SYMBOL, UP]
    assert rows["decision"]["control"][1100] == Control.REBASE
    assert not rows["decision"]["flagged"].any()
    assert (rows["decision"]["position"][1099:] == 1).all()


def test_a_rebase_on_a_tick_that_its_bar_skips_passes_to_the_next_sample():
    ticks = bars([*rising(101), *rising(9, start=55)], rebase=np.arange(110) == 101)
    instrument = follower(bar="2m")
    instrument.observe(ticks.rows(0, 101))
    assert instrument.check(batches.pack(ticks.rows(101, 102)))  # So it gets a place in the log.
    rows = instrument.observe(ticks)
    assert rows["symbol"].tolist() == [NO_SYMBOL, UP, UP, UP]
    assert rows["decision"]["control"][0] == Control.REBASE


def test_bad_prints_before_there_is_enough_to_judge_by_do_not_blind_the_control():
    prices = rising(3000)
    prices[50::100] *= 1.5
    flagged = follower().observe(bars(prices))["decision"]["flagged"]
    assert np.flatnonzero(flagged).tolist() == list(range(1050, 3000, 100))


def test_a_halt_is_flat_at_once_while_learning_goes_on():
    ticks, halted, free = bars(rising(200)), follower(), follower()
    halted.observe(ticks.rows(0, 100))
    halted.change(halted.settings, halted=True)
    assert (halted.decision.position, halted.decision.control) == (0, Control.HALT)
    during = decisions_of(halted.observe(ticks.rows(100, 200)))
    assert not during.positions.any()
    assert during.p_up.tolist() == decisions_of(free.observe(ticks)).p_up[100:].tolist()
    halted.change(halted.settings, halted=False)
    assert halted.decision[8:12] == (1, 3, free.decision.reason, Control.NONE)


def long_but_expecting_flat():
    instrument = follower(model="lz78", max_nodes=1)
    instrument.observe(bars([1, 2, 2, 2, 2]))
    assert instrument.decision.position == 1
    return instrument


@pytest.mark.parametrize(("held", "position"), [(0, 0), (-4, -1), (0.3, 1), (math.nan, 1)])
def test_styles_start_from_the_held_position(held, position):
    instrument = long_but_expecting_flat()
    before = snapshots.encode(instrument)
    assert answer(instrument, MONDAY_NS, held).position == position
    assert snapshots.encode(instrument) == before
    instrument.observe(Ticks.of(MONDAY_NS + DAY, 2, held_positions=held))
    assert instrument.decision.position == position
    assert instrument.decision.control == (Control.NONE if position == 1 else Control.HELD_POSITION)


@pytest.mark.parametrize(
    ("hours", "is_open"),
    [
        ("Mon-Fri 09:30-16:00", lambda day, minute: day < 5 and 570 <= minute < 955),
        ("Sun 17:00-Fri 17:00", lambda day, minute: not (4, 1015) <= (day, minute) < (6, 1020)),
        (
            "Sun-Thu 18:00-17:00",
            lambda day, minute: (
                (day < 5 and minute < 1015) or (day not in (4, 5) and minute >= 1080)
            ),
        ),
        ("Mon-Fri 00:00-24:00", lambda day, minute: (day, minute) < (4, 1435)),
        (
            "sun 01:00-01:45, Sunday 03:00 - 04:00",
            lambda day, minute: day == 6 and (60 <= minute < 100 or 180 <= minute < 235),
        ),
    ],
)
@pytest.mark.parametrize("start", ["2024-03-04", "2024-10-28"])
def test_hours_follow_the_wall_clock_across_daylight_saving(hours, is_open, start):
    ticks = bars(rising(20_000), new_york(start))
    got = decisions_of(follower(hours=hours, hours_zone="America/New_York").observe(ticks))
    clocks = [datetime.fromtimestamp(time // SECOND, NEW_YORK) for time in ticks.times_ns]
    expected = np.array([is_open(each.weekday(), each.hour * 60 + each.minute) for each in clocks])
    assert (got.controls != Control.TRADING_HOURS).tolist() == expected.tolist()
    assert got.positions[50:].tolist() == expected[50:].tolist()


def test_the_last_bar_before_a_close_is_flat_even_if_it_is_longer_than_the_margin():
    instrument = follower(bar="10m", hours="Mon-Fri 09:30-16:00", hours_zone="America/New_York")
    got = decisions_of(instrument.observe(bars(rising(390), new_york("2024-03-04 09:30"))))
    assert got.positions[-2:].tolist() == [1, 0]


def test_a_close_with_no_tick_still_flattens():
    instrument = follower(
        model="lz78", max_nodes=1, hours="Mon-Fri 09:30-16:00", hours_zone="America/New_York"
    )
    instrument.observe(bars([1, 2, 2, 2, 2], new_york("2024-03-08 15:00")))
    assert answer(instrument, new_york("2024-03-08 15:54")).position == 1
    for later in ("2024-03-08 15:55", "2024-03-11 10:00"):
        decision = answer(instrument, new_york(later))
        assert (decision.position, decision.control) == (0, Control.TRADING_HOURS)
    instrument.observe(Ticks.of(new_york("2024-03-11 10:00"), 2))
    assert instrument.decision.position == 0


def test_an_answer_is_stale_after_max_gap():
    instrument = follower(bar="1m")
    assert instrument.answer(MONDAY_NS)["stale"][0]
    instrument.observe(bars([1.0]))
    assert instrument.answer(MONDAY_NS + 10 * MINUTE)[0].item()[1:] == (False, 10 * MINUTE)
    assert instrument.answer(MONDAY_NS + 10 * MINUTE + 1)["stale"][0]


def test_a_wide_spread_keeps_the_cost_aware_style_out():
    prices = 100 + np.cumsum(np.tile([0.01] * 3 + [-0.01] * 3, 500))

    def trades(spread):
        instrument = follower(style="cost-aware", cost_bps=0)
        ticks = bars(prices, bids=prices - spread / 2, asks=prices + spread / 2)
        return np.count_nonzero(np.diff(decisions_of(instrument.observe(ticks)).positions))

    assert trades(0.002) > 500
    assert trades(0.05) == 0
