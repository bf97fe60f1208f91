import pytest

from tests.ticktree_lab.report.samples import bouncing_prices
from ticktree_lab import simulated, tune
from ticktree_lab.report import tuning


@pytest.fixture(scope="module")
def on_bounce():
    times = simulated.noise(6000, 0).times
    return tune(bouncing_prices(6000), times, bar="2m", threshold_bps=0.5, style="aggressive")


def test_a_search_on_bounce_leads_with_it(on_bounce):
    assert on_bounce.verdict.startswith("No edge shown")
    assert "is bid-ask bounce" in on_bounce.verdict
    assert on_bounce.to_dict()["verdict"] == on_bounce.verdict


def test_its_tables_say_why_good_statistics_are_no_edge(on_bounce):
    final, luck, *_ = tuning.all_tables(on_bounce)
    assert [cell.text for cell in luck.rows[0][:2]] == ["Objection", "bid-ask bounce"]
    assert final.rows[0][final.headings.index("Sharpe")].text == "–"
