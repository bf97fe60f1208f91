import collections
import dataclasses
import datetime
import zoneinfo

import numpy as np
import pytest

from predictor_service.core.instrument import Instrument
from predictor_service.core.models import mixture
from predictor_service.core.models.context_tree import COUNT_LIMIT, DEPTH
from predictor_service.core.models.seasons import is_summer
from predictor_service.core.symbols import NO_SYMBOL, UP
from ticktree.errors import DataLoss
from ticktree.settings import Settings
from ticktree.ticks import Ticks
from ticktree_lab import simulated


def trained(times, prices, **options):
    options = {"threshold_bps": 2, "cost_bps": 1, "bad_print_factor": 0} | options
    instrument = Instrument(Settings.from_options(**options))
    return instrument, instrument.observe(Ticks.of(times, prices))


def check(instrument):
    mixture.check(instrument.model[0], instrument.rules[0], instrument.nodes)


def scores_on(moves):
    return trained(*simulated.from_moves(moves))[0].describe().lifetime_scores


@pytest.mark.parametrize("seed", range(5))
def test_on_noise_it_loses_under_a_millibit_from_the_first_tick(seed):
    assert abs(scores_on(simulated.NOISE.moves(20_000, seed)).skill_millibits) < 1


@pytest.mark.parametrize("name", simulated.PATTERNS)
def test_it_is_calibrated_on_planted_patterns(name):
    scores = scores_on(simulated.PATTERNS[name].moves(100_000, seed=1))
    assert scores.calibration_error < 0.01
    assert scores.skill_millibits > 5


def test_it_sees_as_deep_as_its_tree():
    pattern = simulated.Pattern(DEPTH, lambda oldest, *_: 6.0 * oldest)
    assert scores_on(pattern.moves(100_000, seed=1)).direction_skill_millibits > 200


def test_it_learns_the_time_of_day():
    # One bar in ten is lively, on no schedule that the last few moves could reveal.
    random = np.random.default_rng(1)
    day = np.where(random.random(720) < 0.1, 20.0, 1.0)
    moves = random.normal(size=720 * 100) * np.tile(day, 100)
    assert scores_on(moves).move_skill_millibits > 200
    assert abs(scores_on(random.permutation(moves)).skill_millibits) < 1


def test_sizes_tell_it_what_symbols_cannot():
    random = np.random.default_rng(2)
    moves = random.normal(size=60_000) * np.repeat(random.choice([3.0, 30.0], 1500), 40)
    symbols_alone = 5.0 * np.sign(moves) * (np.abs(moves) > 2)
    scores = scores_on(moves)
    assert scores.move_skill_millibits > scores_on(symbols_alone).move_skill_millibits + 20
    assert abs(scores.direction_skill_millibits) < 1


def test_it_stops_believing_a_pattern_that_has_gone():
    planted = simulated.PATTERNS["one-step"].moves(50_000, seed=1)
    _, rows = trained(*simulated.from_moves(np.append(planted, simulated.NOISE.moves(2000, 2))))
    tilts = np.abs(rows["decision"]["p_up"] - rows["decision"]["p_down"])
    assert tilts[49_000:50_000].mean() > 0.25
    assert tilts[-1500:].mean() < 0.05


def test_counts_are_what_followed_each_context_and_none_spans_a_gap():
    times, prices = simulated.noise(400, seed=1)
    times[200:] += 11 * simulated.BAR_NS
    instrument, rows = trained(times, prices, bar="2m")
    expected, context = collections.defaultdict(lambda: [0, 0, 0]), ()
    for symbol in rows["symbol"].tolist():
        if symbol == NO_SYMBOL:
            context = ()
            continue
        for start in range(len(context) + 1):
            expected[context[start:]][symbol] += 1
        context = (*context, symbol)[-DEPTH:]

    assert sum(expected[()]) == 398
    assert {path: list(instrument.counts_after(path)) for path in expected} == expected
    assert mixture.shape(instrument.model[0])[:2] == (
        len(expected),
        len({path[:-1] for path in expected if path}),
    )
    unseen = next(path for path in np.ndindex((3,) * DEPTH) if path not in expected)
    assert instrument.counts_after(unseen) is None
    assert instrument.counts_after((UP,) * (DEPTH + 1)) is None


def test_counts_stay_below_their_limit():
    instrument, _ = trained(*simulated.from_moves(np.full(40_000, 3.0)))
    assert COUNT_LIMIT / 2 <= instrument.counts_after((UP, UP))[UP] < COUNT_LIMIT
    assert instrument.decision.p_up > 0.999


def test_with_learning_off_no_weight_or_seasonal_mean_changes():
    times, prices = simulated.planted(4000, seed=1)
    instrument, _ = trained(times[:2000], prices[:2000])
    before = instrument.model.copy()
    instrument.change(dataclasses.replace(instrument.settings, learning=False), halted=False)
    instrument.observe(Ticks.of(times[2000:], prices[2000:]))
    after = instrument.model
    for name in (name for name in after.dtype.names if "_by_" in name):
        assert after[name].tobytes() == before[name].tobytes()
    for name in ("whether", "which_way"):
        for part in ("weights", "gradient", "trust"):
            assert np.array_equal(after[name][part], before[name][part])
    assert not np.array_equal(after["volatility"], before["volatility"])


@pytest.mark.parametrize("start_ns", [-(2**61), -(10**12), 2**61])
def test_any_time_falls_inside_the_tables(start_ns):
    instrument, rows = trained(start_ns + 10**11 * np.arange(50), simulated.noise(50, 1)[1])
    assert len(rows) == 50
    check(instrument)


@pytest.mark.parametrize(
    ("part", "field", "value"),
    [
        ("tree", "depth", DEPTH + 1),
        ("tree", "depth", -1),
        ("tree", "path", 4),
        ("tree", "counts", -1),
        ("clock", "day", 720),
        ("pending_clock", "local_week", 336),
    ],
)
def test_a_damaged_model_is_refused(part, field, value):
    instrument, _ = trained(*simulated.noise(500, seed=1))
    check(instrument)
    instrument.model[part][field] = value
    with pytest.raises(DataLoss, match="damaged"):
        check(instrument)


def test_summer_time_is_new_yorks():
    zone, noon = zoneinfo.ZoneInfo("America/New_York"), 17 * 3600
    for day in range(37 * 366, 60 * 365):
        moment = datetime.datetime.fromtimestamp(day * 86400 + noon, zone)
        assert is_summer(day) == bool(moment.dst()), moment
