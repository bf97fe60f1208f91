import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ticktree import InvalidInput, Ticks
from ticktree.flags import to_flags

CSV = "price,rebase\n1,\n2,true\n3,false\n"


@pytest.mark.parametrize(
    "column",
    [
        pd.read_csv(io.StringIO(CSV))["rebase"],
        pd.read_csv(io.StringIO(CSV), dtype=str)["rebase"],
        pd.read_csv(io.StringIO(CSV), dtype={"rebase": "boolean"})["rebase"],
        pl.read_csv(io.StringIO(CSV))["rebase"],
        pl.read_csv(io.StringIO(CSV), infer_schema=False)["rebase"],
        [np.nan, 1.0, 0.0],
        [None, " Yes", "FALSE"],
        np.array([0, 1, 0], np.uint8),
    ],
)
def test_an_empty_cell_and_the_text_false_are_false(column):
    assert Ticks.of([1, 2, 3], [1, 2, 3], rebase=column).rebase.tolist() == [False, True, False]


@pytest.mark.parametrize("value", [2, 0.5, "roll"])
def test_any_other_value_is_refused_by_its_row(value):
    with pytest.raises(InvalidInput, match=f"rebase at row 1 must be true or false, not '{value}'"):
        to_flags([0, value], "rebase")
