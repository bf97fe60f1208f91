from contextlib import closing

from tests import harness
from ticktree import Evaluator, Predictor
from ticktree_lab.simulated_feed import INSTRUMENTS, trade


def test_a_second_feed_goes_on_from_the_first(evaluator_address):
    with (
        harness.predictor() as server,
        Predictor(server.address, timeout=60) as predictor,
        Evaluator(evaluator_address, timeout=60) as evaluator,
    ):
        for ticks in (20_005, 20_010):
            with closing(trade(predictor, evaluator)) as steps:
                for _ in range(5):
                    next(steps)
                wanted = dict.fromkeys(INSTRUMENTS, ticks)
                harness.eventually(
                    lambda wanted=wanted: {i.name: i.ticks for i in predictor.list()} == wanted
                )
        assert predictor.get("simulated-momentum").recent_scores.direction_skill_millibits > 0
        assert predictor.get("simulated-book").recent_scores.next_change_skill_millibits > 0
