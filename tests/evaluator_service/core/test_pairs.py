import numba
import numpy as np

from evaluator_service.core.pairs import halves, larger_halves, pair


@numba.njit
def results(a, b):
    x, y = pair(a[0], a[1]), pair(b[0], b[1])
    return halves(x + y), halves(x - y), halves(x * y), halves(larger_halves(x, y))


def test_each_half_is_rounded_as_it_would_be_alone():
    for a, b in np.random.default_rng(0).normal(size=(100, 2, 2)):
        assert np.array_equal(results(a, b), [a + b, a - b, a * b, np.maximum(a, b)])
