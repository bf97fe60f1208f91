from dataclasses import fields

import pytest

from ticktree.errors import InvalidInput
from ticktree_lab import evaluate
from ticktree_lab.files import ReadOptions, TradeOptions, read_prices


@pytest.fixture
def write(tmp_path):
    def write(content, name="prices.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    return lambda content, **options: read_prices(write(content), ReadOptions(**options))


@pytest.fixture
def refusal(read):
    """The message with which a file is refused."""

    def refusal(content, **options):
        with pytest.raises(InvalidInput) as caught:
            read(content, **options)
        return str(caught.value)

    return refusal


@pytest.fixture
def evaluated(write):
    """Evaluate the texts of files. Keywords are those of `evaluate` or of its reading options."""

    def evaluated(prices=None, positions=None, fills=None, **options):
        groups = {
            name: kind(
                **{
                    each.name: options.pop(each.name)
                    for each in fields(kind)
                    if each.name in options
                }
            )
            for name, kind in (("reading", ReadOptions), ("trading", TradeOptions))
        }
        texts = {"prices": prices, "positions": positions, "fills": fills}
        paths = {name: text and write(text, f"{name}.csv") for name, text in texts.items()}
        return evaluate(**paths, **groups, **options)

    return evaluated


@pytest.fixture
def report(evaluated):
    return lambda *texts, **options: evaluated(*texts, **options).reports[0]


@pytest.fixture
def gain(report):
    return lambda *texts, **options: round(report(*texts, **options).net_profit, 6)
