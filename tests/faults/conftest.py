from contextlib import ExitStack

import pytest

from tests.faults.tally import Tally
from tests.harness import RedisServer

_tally = Tally()


@pytest.fixture
def tally():
    return _tally


@pytest.fixture
def up():
    """Starts a process or opens a client, and closes it when the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def redis(up):
    """A Redis of this test's own."""
    return up(RedisServer())


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("--soak") and _tally.faults:
        terminalreporter.section("faults injected, and what became of the ticks")
        for line in _tally.lines():
            terminalreporter.line(line)
