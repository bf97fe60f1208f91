"""Zhou's `aggressive` style: follow a direction that is strictly the most probable symbol."""

from predictor_service.core.styles.contract import Choice, Outlook
from predictor_service.core.symbols import TOLERANCE
from ticktree.decisions import Reason
from ticktree.jit import Record, step

SETTINGS = ()
REPLAYABLE = True


@step
def choose(rule: Record, state: Record, outlook: Outlook, held: int) -> Choice:
    p_down, p_flat, p_up, _ = outlook.forecast
    if p_up > max(p_down, p_flat) + TOLERANCE:
        return Choice(1, Reason.MOST_PROBABLE.value)
    if p_down > max(p_up, p_flat) + TOLERANCE:
        return Choice(-1, Reason.MOST_PROBABLE.value)
    return Choice(held, Reason.NO_DIRECTION.value)
