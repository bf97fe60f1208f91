import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from predictor_service.core.instrument import Instrument, decisions_of
from predictor_service.core.models import lz78
from tests.predictor_service.markets import bars
from ticktree.settings import Settings

PHRASES = "1 0 00 11 110 01 1101 10 010 111 001 0101 101"


def test_the_papers_example_gives_three_fifths_and_two_fifths():
    symbols = np.array([int(bit) for bit in PHRASES.replace(" ", "")], np.int8)
    trie, nodes = lz78.grow_tree(symbols, alphabet=2)
    counts = nodes[nodes[nodes[lz78.ROOT, lz78.CHILD, 1], lz78.CHILD, 1], lz78.COUNT]
    assert [lz78.laplace(count, counts.sum(), 2, 1.0) for count in counts] == [3 / 5, 2 / 5]
    assert trie["phrases"] == trie["nodes"] - 1 == len(PHRASES.split())


def by_the_book(symbols, alpha, max_nodes, learn_until):
    """The method on dictionaries of phrases."""
    counts, cursor, forecasts = {(): [0, 0, 0]}, (), []
    for index, symbol in enumerate(symbols):
        longer = (*cursor, symbol)
        known = longer in counts
        if index < learn_until:
            counts[cursor][symbol] += 1
            if not known and len(counts) < max_nodes:
                counts[longer] = [0, 0, 0]
        cursor = longer if known else ()
        forecasts.append([(n + alpha) / (sum(counts[cursor]) + 3 * alpha) for n in counts[cursor]])
    return forecasts, counts


@given(
    st.lists(st.integers(0, 2), min_size=1, max_size=150),
    st.sampled_from([1.0, 0.5]),
    st.sampled_from([1, 6, 1000]),
    st.integers(0, 150),
)
def test_forecasts_follow_the_definition(symbols, alpha, max_nodes, learn_until):
    settings = Settings.from_options(
        model="lz78", style="aggressive", threshold_price=0.5, alpha=alpha, max_nodes=max_nodes
    )
    instrument = Instrument(settings)
    ticks = bars(np.cumsum([0, *symbols]) - np.arange(len(symbols) + 1))
    first = instrument.observe(ticks.rows(0, learn_until + 1))
    instrument.change(settings.with_options(learning=False), halted=False)
    rest = instrument.observe(ticks.rows(learn_until + 1, 1000))
    got = decisions_of(np.concatenate([first, rest], dtype=first.dtype))

    forecasts, counts = by_the_book(symbols, alpha, max_nodes, learn_until)
    assert np.column_stack([got.p_down, got.p_flat, got.p_up])[1:].tolist() == forecasts
    info, parents = instrument.describe(), {phrase[:-1] for phrase in counts if phrase}
    assert info.nodes == len(counts)
    assert info.internal_node_ratio == len(parents) / (len(counts) - len(parents))


def test_an_unfinished_phrase_counts_in_the_compression_ratio():
    trie, _ = lz78.grow_tree(np.array([2, 2, 2, 2], np.int8))
    bits = sum(math.log2(i) + math.log2(3) for i in (1, 2, 3))
    assert lz78.compression_ratio(trie) == pytest.approx(4 * math.log2(3) / bits)
