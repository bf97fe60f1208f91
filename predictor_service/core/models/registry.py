"""Every model's steps behind one call, whose first argument is the model's number.

Kernels hold a model's record as bytes, so that one compiled kernel serves all models.
"""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from predictor_service.core.dispatch import modules_of, switch
from predictor_service.core.models.contract import ModelModule
from predictor_service.core.symbols import Forecast, Quote
from ticktree.jit import Record, record_reader, step
from ticktree.settings import Model

ModelBytes = NDArray[np.uint8]

MODELS: dict[str, ModelModule] = modules_of(__package__, get_args(Model))


def _on_bytes(function: Callable[..., Any], kind: np.dtype[np.void]) -> Callable[..., Any]:
    record_in = record_reader(kind)

    def call(model: ModelBytes, *arguments: Any) -> Any:
        return function(record_in(model), *arguments)

    return step(call)


@step
def _ignore_quote(model: Record, rule: Record, state: Record, quote: Quote, fresh: bool) -> None:
    """The `take_quote` of a model that has none."""


def _of_any_model(name: str, *otherwise: Callable[..., Any]) -> Callable[..., Any]:
    """`otherwise` stands in for a step that a model need not have."""
    models = MODELS.values()
    return switch([_on_bytes(getattr(each, name, *otherwise), each.RECORD) for each in models])


forecast: Callable[..., Forecast] = _of_any_model("forecast")
commit: Callable[..., None] = _of_any_model("commit")
clear_scratch: Callable[..., None] = _of_any_model("clear_scratch")
nodes_needed: Callable[..., int] = _of_any_model("nodes_needed")
take_quote: Callable[..., None] = _of_any_model("take_quote", _ignore_quote)
