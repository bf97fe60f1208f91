"""Zhou's two styles. Each turns a prediction into a side in {-1, 0, 1}, and gives its reason."""

from predictor_service.core.symbols import TOLERANCE, Reason
from ticktree.jit import step


@step
def aggressive(p_down: float, p_flat: float, p_up: float, held: int) -> tuple[int, int]:
    """Follow a direction that is strictly the most probable symbol; otherwise keep the side."""
    if p_up > max(p_down, p_flat) + TOLERANCE:
        return 1, Reason.MOST_PROBABLE.value
    if p_down > max(p_up, p_flat) + TOLERANCE:
        return -1, Reason.MOST_PROBABLE.value
    return held, Reason.NO_DIRECTION.value


@step
def defensive(p_down: float, p_up: float, epsilon: float) -> tuple[int, int]:
    """Hold the more probable direction while P − (1 − P) > ε."""
    likelier = max(p_down, p_up)
    if likelier - (1 - likelier) > epsilon + TOLERANCE and abs(p_up - p_down) > TOLERANCE:
        return (1 if p_up > p_down else -1), Reason.CONFIDENT.value
    return 0, Reason.NOT_CONFIDENT.value
