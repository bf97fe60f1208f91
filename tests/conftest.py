import os

import pytest
from hypothesis import HealthCheck, settings

from tests import harness

settings.register_profile(
    "ticktree",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("ticktree")


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="run the fault tests at full length")


@pytest.fixture(scope="session")
def soak(request):
    return request.config.getoption("--soak")


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_settings_and_data(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TICKTREE_")]:
            patch.delenv(name)
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def redis_url():
    """A Redis shared by the whole run: use names of your own, and never flush or stop it."""
    with harness.RedisServer() as server:
        yield server.url


@pytest.fixture(scope="session")
def predictor_address(redis_url):
    with harness.predictor(redis_url) as service:
        harness.eventually(service.ready)
        yield service.address


@pytest.fixture(scope="session")
def evaluator_address():
    with harness.evaluator() as service:
        yield service.address
