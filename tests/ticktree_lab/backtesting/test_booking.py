"""Every command books the same ticks in the same way. All prices are simulated."""

import json

import numpy as np
import polars as pl
import pytest

from tests.harness.desk import Desk
from tests.ticktree_lab.rough_markets import rough_ticks
from ticktree import Predictor
from ticktree_lab import backtest, evaluate, simulated
from ticktree_lab.cli.main import run
from ticktree_lab.demo import markets, trading
from ticktree_lab.files import ReadOptions

OPTIONS = {"model": "lz78", "style": "aggressive", "bar": "2m", "threshold_bps": 1.0}
TYPED = [word for name, value in OPTIONS.items() for word in (f"--{name.replace('_', '-')}", value)]


def written(path, times, **columns):
    pl.DataFrame({"time": times.astype("datetime64[ns]"), **columns}).write_csv(path)
    return path


def reports_by_command(file, address, capsys, **options):
    """The report of `backtest`, of `demo`, and of `evaluate` on each file of decisions."""

    def answer(*words):
        assert run([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    desk, fed, tested = Desk(address, capsys), file.with_stem("fed"), file.with_stem("tested")
    desk("feed", desk.create(*TYPED), file, "--decisions", fed)
    found = {"backtest": answer("backtest", file, *TYPED, "--decisions", tested)["styles"]}
    assert fed.read_bytes() == tested.read_bytes()
    with Predictor(address) as predictor:
        (market,) = markets.from_file(file, ReadOptions()).markets
        dataset = trading.trade(
            predictor, market, trading.approaches(OPTIONS, [market]), lambda: None
        )
    return {
        "backtest": found["backtest"]["aggressive"],
        "demo": evaluate(dataset).reports[0].to_dict(),
        "feed": answer("evaluate", fed)["reports"][0],
    }


def test_a_roll_on_a_tick_that_its_bar_skips_is_no_gain(tmp_path, predictor_address, capsys):
    # Long from the second of 20 bars, each 0.20 higher. The roll of 50 takes one bar's move.
    minutes = np.arange(40)
    prices = 100 + 0.1 * minutes + 50 * (minutes >= 21)
    times = simulated.START_NS + 60 * 10**9 * minutes
    file = written(tmp_path / "roll.csv", times, price=prices, rebase=minutes == 21)
    reports = reports_by_command(file, predictor_address, capsys)
    profits = {command: report["net_profit"] for command, report in reports.items()}
    assert profits == pytest.approx(dict.fromkeys(reports, 3.40))


def test_bad_prints_quotes_rolls_and_held_positions_agree(tmp_path, predictor_address, capsys):
    ticks = rough_ticks(8000, 3)
    columns = {"bid": ticks.bids, "ask": ticks.asks, "rebase": ticks.rebase}
    held = pl.Series(ticks.held_positions).fill_nan(None)
    file = written(tmp_path / "rough.csv", ticks.times_ns, **columns, held_position=held)
    assert backtest(file, **OPTIONS).flagged
    reports = reports_by_command(file, predictor_address, capsys)
    for figure in ("net_profit", "max_drawdown", "trades", "total_slippage"):
        for command, report in reports.items():
            assert report[figure] == pytest.approx(reports["backtest"][figure]), (command, figure)
