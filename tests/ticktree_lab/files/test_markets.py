import numpy as np
import pytest

from ticktree.costs import Costs
from ticktree.errors import InvalidInput
from ticktree_lab.files import PriceFile, read_markets


@pytest.mark.parametrize(
    "content",
    [
        "name,point_value,commission\nOIL,1000,2.31\nYEN,12500000,2.5\n",
        "My markets\n\nCommission;Point Value;Market;Note\n"
        "2,31 €;1.000;oil;x\n2,5 €;12.500.000;yen;y\n",
    ],
)
def test_a_market_is_found_by_its_files_name(write, content):
    markets = read_markets(write(content))
    assert markets.of(PriceFile("Oil", None, np.ones(1))).costs == Costs(1000, 2.31)
    with pytest.raises(InvalidInput, match="no row for 'GAS'"):
        markets.of(PriceFile("GAS", None, np.ones(1)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,point_value,comission\nA,1,2\n", "is it commission"),
        ("name,point_value\nA,1\na,2\n", "line 3: 'a' is listed twice"),
        (
            "name,point_value,slippage\nA,,2\nB,1,2\n",
            "line 2: 'A' has no number for its point_value",
        ),
        (
            "name,point_value,slippage\nA,1,n/a\nB,1,2\n",
            "line 2: 'A' has no number for its slippage",
        ),
        ("name,commission\nA,-1\n", "line 2: commission must be 0 or more"),
        ("A,1,2\n", "needs a header"),
    ],
)
def test_a_table_that_would_lose_a_cost_is_refused(write, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_markets(write(content))
