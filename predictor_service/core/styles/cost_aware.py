"""The `cost-aware` style: hold a position only while its expected move pays for it.

What it knows of expected moves is in `edge.py`, which learns under every style.
"""

from predictor_service.core.bounce_gate import may_be_bounce
from predictor_service.core.edge import expected_move, situation_of, worth_of_side
from predictor_service.core.styles.contract import Choice, Outlook
from ticktree.decisions import Reason
from ticktree.jit import Record, step

SETTINGS = ("costs",)
REPLAYABLE = False

# A position is left after this many ticks in a row with no edge but bounce, whatever is expected.
LONGEST_WAIT = 64


@step
def choose(rule: Record, state: Record, outlook: Outlook, held: int) -> Choice:
    edge, cost = state.edge, outlook.cost
    situation = situation_of(outlook.symbol, outlook.forecast)
    move = expected_move(edge, situation)
    if move == 0.0 and held == 0:  # By far the most common case.
        return Choice(0, Reason.NO_EDGE.value)
    side = 1 if move > 0.0 else -1
    is_bounce = may_be_bounce(rule, state, situation)
    if side != held and not is_bounce and worth_of_side(edge, situation, side, cost) > 2.0 * cost:
        return Choice(side, Reason.EDGE_PAYS.value)
    patient = (move != 0.0 and not is_bounce) or edge.idle < LONGEST_WAIT
    if held != 0 and patient and worth_of_side(edge, situation, held, cost) > 0.0:
        return Choice(held, Reason.HOLDING.value)
    if is_bounce:
        return Choice(0, Reason.BOUNCE.value)
    return Choice(0, Reason.EDGE_BELOW_COST.value if move != 0.0 else Reason.NO_EDGE.value)
