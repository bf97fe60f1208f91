import numpy as np
import pytest

from ticktree_lab.report.plotting import extremes


@pytest.mark.parametrize("count", [1, 100, 101, 12_345])
def test_thinning_keeps_the_ends_and_every_lone_spike(count):
    values = np.zeros(count)
    spikes = np.arange(7, count, 499)
    values[spikes] = (-1.0) ** np.arange(len(spikes))
    rows = extremes(values, 100)
    assert {0, count - 1, *spikes} <= set(rows)
    assert len(rows) <= 102
