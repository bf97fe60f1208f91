import pytest

from ticktree.errors import InvalidInput
from ticktree_lab.files import ReadOptions, read_prices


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
