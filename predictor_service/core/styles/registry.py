"""Every style behind one call, whose first argument is the style's number."""

from collections.abc import Callable
from typing import get_args

from predictor_service.core.dispatch import modules_of, switch
from predictor_service.core.styles.contract import Choice, StyleModule
from ticktree.settings import Style

STYLES: dict[str, StyleModule] = modules_of(__package__, get_args(Style))
STYLE_SETTINGS = ("style", *(name for each in STYLES.values() for name in each.SETTINGS))

choose: Callable[..., Choice] = switch([each.choose for each in STYLES.values()])
