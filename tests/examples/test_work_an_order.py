import re
import sys

from tests.examples.test_live_trading import leftovers, run
from tests.harness.processes import ROOT


def test_waiting_saves_on_the_simulated_book(predictor_address):
    out = run(sys.executable, ROOT / "examples/work_an_order.py", "--predictor", predictor_address)
    assert "SIMULATED" in out
    assert float(re.search(r"200 orders saved (\S+) cents", out)[1]) > 0.1
    assert leftovers(predictor_address) == []
