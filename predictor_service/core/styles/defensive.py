"""Zhou's `defensive` style: hold the more probable direction while P − (1 − P) > ε."""

from predictor_service.core.styles.contract import Choice, Outlook
from predictor_service.core.symbols import TOLERANCE
from ticktree.decisions import Reason
from ticktree.jit import Record, step

SETTINGS = ("epsilon",)
REPLAYABLE = True


@step
def choose(rule: Record, state: Record, outlook: Outlook, held: int) -> Choice:
    p_down, _, p_up, _ = outlook.forecast
    likelier = max(p_down, p_up)
    if likelier - (1 - likelier) > rule.epsilon + TOLERANCE and abs(p_up - p_down) > TOLERANCE:
        return Choice(1 if p_up > p_down else -1, Reason.CONFIDENT.value)
    return Choice(0, Reason.NOT_CONFIDENT.value)
