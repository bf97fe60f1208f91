import csv
import json
from pathlib import Path

import pytest

from ticktree_lab.cli.main import run

PRICES = """\
date,close,position_up,position_=down
2024-01-01,100,1,-1
2024-01-02,104,1,-1
2024-01-03,110,0,-1
"""


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("A.csv").write_text(PRICES)
    Path("B.csv").write_text(PRICES)

    def evaluate(line, status=0):
        assert run(["evaluate", *line.split()]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in line else out

    return evaluate


def test_the_verdict_comes_first_and_says_before_costs(evaluate):
    text = evaluate("A.csv")
    assert text.startswith(
        "No approach is applicable: the nearest, 'up', gains 10.00 on A before costs"
    )
    assert "(doing nothing)" in text
    assert max(map(len, text.splitlines())) <= 100
    assert "after costs" in evaluate("A.csv --commission 0").splitlines()[0]


def test_json_has_the_reports_and_the_rating(evaluate):
    document = evaluate("A.csv --commission 1 --position-limit 2 --json")
    expected = {"approach": "up", "dataset": "A", "net_profit": 8, "profit_factor": "Infinity"}
    expected |= {"losing_trades": 0, "applicable": False, "position_limit": 2}
    assert document["reports"][0].items() >= expected.items()
    assert (document["rating"]["best"], document["rating"]["nearest"]) == (None, "up")


def test_each_limit_reaches_its_condition(evaluate):
    limits = "--min-net-profit 1 --max-drawdown-fraction 0.2 --max-drawdown-days 3"
    limits += " --min-percent-profitable 0.9 --min-profit-factor 5 --min-profit-per-trade 6"
    document = evaluate(f"A.csv {limits} --json")
    assert [each["limit"] for each in document["reports"][0]["conditions"]] == [1, 2, 3, 0.9, 5, 6]
    assert document["rating"]["best"] == "up"


def test_markets_give_costs_and_an_option_overrides_them(evaluate):
    Path("m.csv").write_text("name,point_value,commission\nA,10,1\nB,100,2\n")
    for options, gains in [("", [98, 996]), ("--commission 5", [90, 990])]:
        reports = evaluate(f"A.csv B.csv --markets m.csv {options} --json")["reports"]
        assert [each["net_profit"] for each in reports[:2]] == gains


def test_positions_come_from_a_file_of_their_own(evaluate):
    Path("C.csv").write_text("date,close\n2024-01-01,100\n2024-01-03,104\n2024-01-04,110\n")
    Path("p.csv").write_text("date,position\n2024-01-02,2\n")
    assert "--positions" in evaluate("C.csv", status=1)
    assert evaluate("C.csv --positions p.csv --json")["reports"][0]["net_profit"] == 12


def test_trades_and_report_are_written(evaluate):
    evaluate("A.csv --commission 1 --trades t.csv --report r.html --luck")
    trades = list(csv.DictReader(Path("t.csv").read_text().splitlines()))
    assert [(t["approach"], t["side"], t["gain"], t["closed"]) for t in trades] == [
        ("up", "long", "8.0", "true"),
        ("'=down", "short", "-11.0", "false"),
    ]
    assert trades[0]["exit_time"] == "2024-01-03T00:00:00Z"
    assert "Is it more than luck?" in Path("r.html").read_text()


def test_an_approach_that_never_trades_has_an_empty_list(evaluate):
    Path("C.csv").write_text("close,position\n1,0\n2,0\n")
    assert "never trades" in evaluate("C.csv --trades t.csv --report r.html")
    assert len(Path("t.csv").read_text().splitlines()) == 1


@pytest.mark.parametrize("options", ["--trades B.csv", "--positions A.csv --report A.csv"])
def test_an_input_is_never_overwritten(evaluate, options):
    assert "is an input" in evaluate(f"B.csv {options}", status=1)
    assert Path("A.csv").read_text() == Path("B.csv").read_text() == PRICES


def test_a_server_gives_the_same_answer(evaluate, evaluator_address):
    line = "A.csv B.csv --slippage 0.5 --json"
    assert evaluate(f"{line} --evaluator {evaluator_address}") == evaluate(line)


def test_fills_need_no_price_file_and_the_trades_show_what_was_paid(evaluate, evaluator_address):
    Path("f.csv").write_text(
        "time,side,qty,price,fee\n2024-01-01 10:00,buy,2,101,1\n2024-01-03 11:00,sell,2,109,1\n"
    )
    for prices in ("A.csv", ""):
        line = f"{prices} --fills f.csv --fee-per-order 0.5 --trades t.csv --json"
        document = evaluate(line)
        assert document["reports"][-1]["net_profit"] == 13
        assert evaluate(f"{line} --evaluator {evaluator_address}") == document
        trade = list(csv.DictReader(Path("t.csv").read_text().splitlines()))[-1]
        assert (trade["entry_price"], trade["exit_price"]) == ("101.0", "109.0")
        assert trade["exit_time"] == "2024-01-03T11:00:00Z"
    assert "is an input" in evaluate("--fills f.csv --report f.csv", status=1)
    assert "--fills" in evaluate("", status=1)


def test_currencies_and_capital_reach_the_portfolio(evaluate):
    Path("m.csv").write_text("name,point_value,currency,rate\nA,1,USD,\nB,10,EUR,1.5\n")
    line = "A.csv B.csv --markets m.csv --currency USD --capital 1000 --json"
    best = evaluate(line)["portfolios"][0]
    assert (best["approach"], best["net_profit"]) == ("up", 10 + 150)
    assert best["returns"]["total_return"] == pytest.approx(0.16)
    assert evaluate(f"{line} --rate EUR=2")["portfolios"][0]["net_profit"] == 10 + 200
    assert "EUR=1.08" in evaluate(f"{line} --rate EUR", status=1)


def test_the_others_are_tested_against_one_approach(evaluate):
    (challenge,) = evaluate("A.csv --against up --json")["challenges"]
    assert (challenge["lead"], challenge["better"]) == (-20, False)
