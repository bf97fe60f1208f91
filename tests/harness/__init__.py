"""Real processes for tests: Redis, the predictor and the evaluator, all on loopback."""

from tests.harness.processes import eventually, free_port, tool
from tests.harness.redis_server import RedisServer
from tests.harness.services import TICKTREE, Service, evaluator, predictor

__all__ = [
    "TICKTREE",
    "RedisServer",
    "Service",
    "evaluator",
    "eventually",
    "free_port",
    "predictor",
    "tool",
]
