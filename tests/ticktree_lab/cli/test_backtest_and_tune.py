import json

import polars as pl
import pytest

from predictor_service.formats import snapshots
from ticktree_lab import simulated
from ticktree_lab.cli.main import run


@pytest.fixture(autouse=True)
def _a_price_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    times, prices = simulated.planted(5000, 1)
    quotes = {"bid": prices - 0.002, "ask": prices + 0.002}
    frame = pl.DataFrame({"time": times.astype("datetime64[ns]"), "price": prices, **quotes})
    frame.write_csv("market.csv")


@pytest.fixture
def answer(capsys):
    def as_json(line):
        assert run([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return as_json


@pytest.mark.parametrize(
    ("command", "opening", "phrases"),
    [
        ("backtest --leverage 10", "The ", ["which way?", "real / shuffled", "leverage 10"]),
        ("tune --bar 2m", "An edge after costs", ["SPA p-value", "Walk-forward", "--bar 2m"]),
    ],
)
def test_the_terminal_leads_with_the_answer(capsys, tmp_path, command, opening, phrases):
    assert run([*command.split(), "market.csv", "--cost-bps", "1", "--report", "out.html"]) == 0
    text = capsys.readouterr().out
    assert text.startswith(opening)
    assert max(map(len, text.splitlines())) <= 100
    assert [phrase for phrase in phrases if phrase not in text] == []
    page = (tmp_path / "out.html").read_text()
    sections = ["Gain against threshold", "Gain against cost", "Calibration", "What came next"]
    assert [section for section in sections if section not in page] == []


def test_the_files_that_it_writes_agree_with_its_answer(answer, tmp_path):
    outputs = "--decisions d.csv --trades t.csv --export model.bin"
    result = answer(f"backtest market.csv --cost-bps 1 {outputs}")
    decisions = pl.read_csv("d.csv")
    assert ",".join(decisions.columns) == "time,price,p_down,p_flat,p_up,position,bid,ask"
    (report,) = answer("evaluate d.csv --cost-bps 1")["reports"]
    assert report["net_profit"] == result["styles"]["cost-aware"]["net_profit"] > 0
    for style, figures in result["styles"].items():
        gains = pl.read_csv("t.csv").filter(approach=style)["gain"]
        assert (len(gains), gains.sum()) == pytest.approx(
            (figures["trades"], figures["net_profit"])
        )
    model = snapshots.decode((tmp_path / "model.bin").read_bytes())
    assert (model.ticks, model.settings.style) == (len(decisions), "cost-aware")


def test_servers_give_the_same_answer(answer, predictor_address, evaluator_address):
    line = "backtest market.csv --cost-bps 1"
    servers = f"--predictor {predictor_address} --evaluator {evaluator_address}"
    assert answer(f"{line} {servers}") == answer(line)


def test_tuned_settings_serve_backtest_and_create(answer, predictor_address):
    tuned = answer("tune market.csv --cost-bps 1 --bars 2m,4m --epsilons -0.1 --output best.toml")
    assert answer("backtest market.csv --settings best.toml")["settings"] == tuned["settings"]
    remote = f"--predictor {predictor_address}"
    assert answer(f"create tuned --settings best.toml {remote}")["settings"] == tuned["settings"]
    answer(f"delete tuned --yes {remote}")
    again = answer("tune market.csv --settings best.toml --bar 2m --cross-validate")
    assert (len(again["net_profits"]), again["settings"]["cost_bps"]) == (50, 1)


def test_backtest_adds_up_several_files_on_their_own_terms(answer, capsys, tmp_path):
    (tmp_path / "dear.csv").write_bytes((tmp_path / "market.csv").read_bytes())
    (tmp_path / "costs.csv").write_text("name,point_value,commission\nmarket,1,0\ndear,10,0.1\n")
    line = "backtest market.csv dear.csv --markets costs.csv --capital 1000"
    result = answer(f"{line} --trades t.csv --report out.html")
    alone = answer("backtest dear.csv --point-value 10 --commission 0.1")
    assert result["markets"]["dear"]["styles"] == alone["styles"]
    assert answer("backtest dear.csv --markets costs.csv") == alone
    for total in result["portfolios"]:
        gains = pl.read_csv("t.csv").filter(approach=total["approach"])["gain"]
        assert total["net_profit"] == pytest.approx(gains.sum())
        assert total["returns"]["total_return"] == pytest.approx(gains.sum() / 1000)
    assert run(line.split()) == 0
    text = capsys.readouterr().out
    assert "over 2 markets after costs" in " ".join(text.split("\n\n")[0].split())
    assert max(map(len, text.splitlines())) <= 100


def test_tune_takes_each_markets_costs_from_a_table(answer, tmp_path):
    (tmp_path / "dear.csv").write_bytes((tmp_path / "market.csv").read_bytes())
    (tmp_path / "costs.csv").write_text("name,point_value,commission\nmarket,1,0\ndear,1,9\n")
    line = "tune market.csv dear.csv --markets costs.csv --bar 2m --style aggressive"
    final = answer(line)["final"]
    assert final["market"]["total_cost"] == 0
    assert final["dear"]["total_cost"] == -9 * final["dear"]["turnover"] < 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("backtest market.csv --decisions market.csv", "is an input"),
        ("backtest market.csv --export out", "needs the instrument's cost"),
        ("backtest market.csv market.csv --export out", "take one file"),
        ("backtest market.csv market.csv --trades out", "given twice"),
        ("tune market.csv --output market.csv", "is an input"),
        ("tune market.csv market.csv --output out", "given twice"),
    ],
)
def test_a_refusal_writes_nothing(capsys, tmp_path, line, cause):
    before = (tmp_path / "market.csv").read_bytes()
    assert run(line.split()) == 1
    assert cause in capsys.readouterr().err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
