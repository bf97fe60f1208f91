"""Every model's steps behind one call, whose first argument is the model's number.

Kernels hold a model's record as bytes, so that one compiled kernel serves all models.
"""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from predictor_service.core.dispatch import modules_of, switch
from predictor_service.core.models import book
from predictor_service.core.models.contract import ModelModule
from predictor_service.core.symbols import Forecast
from ticktree.jit import record_reader, step
from ticktree.settings import Model

ModelBytes = NDArray[np.uint8]

MODELS: dict[str, ModelModule] = modules_of(__package__, get_args(Model))


def _on_bytes(function: Callable[..., Any], kind: np.dtype[np.void]) -> Callable[..., Any]:
    record_in = record_reader(kind)

    def call(model: ModelBytes, *arguments: Any) -> Any:
        return function(record_in(model), *arguments)

    return step(call)


def _of_any_model(name: str) -> Callable[..., Any]:
    return switch([_on_bytes(getattr(each, name), each.RECORD) for each in MODELS.values()])


forecast: Callable[..., Forecast] = _of_any_model("forecast")
commit: Callable[..., None] = _of_any_model("commit")
clear_scratch: Callable[..., None] = _of_any_model("clear_scratch")
nodes_needed: Callable[..., int] = _of_any_model("nodes_needed")
# Only for `rule.reads_book`. Each link of a switch would compile this large step once more.
take_quote: Callable[..., None] = _on_bytes(book.take_quote, book.RECORD)
