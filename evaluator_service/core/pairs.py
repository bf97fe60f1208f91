"""Two floats in one register, for steps that do the same arithmetic on both.

Where each row needs the one before, no two rows can be done at once, but two sums can be made side
by side. Each half is rounded exactly as it would be alone.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import float64, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# Made by `pair`. Pairs are added, subtracted and multiplied half by half.
Pair: TypeAlias = Any

# Marks a function that writes instructions for the compiler, and is called without its context.
instruction: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic

_REGISTER = ir.VectorType(ir.DoubleType(), 2)
_PLACES = [ir.IntType(32)(place) for place in range(2)]


class _PairType(types.Type):
    pass


@register_model(_PairType)
class _PairModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _REGISTER)  # type: ignore[no-untyped-call]


_PAIR = _PairType("Pair")


@instruction
def pair(typing_context: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        half_full = builder.insert_element(_REGISTER(None), values[0], _PLACES[0])
        return builder.insert_element(half_full, values[1], _PLACES[1])

    return _PAIR(float64, float64), generate


@instruction
def halves(typing_context: Any, both: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [builder.extract_element(values[0], place) for place in _PLACES]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(float64, 2)(_PAIR), generate  # type: ignore[no-untyped-call]


@instruction
def larger_halves(typing_context: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values), *values)

    return _PAIR(_PAIR, _PAIR), generate


def _define(operation: Any, name: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, name)(*values)

    lower_builtin(operation, _PairType, _PairType)(generate)  # type: ignore[no-untyped-call]
    type_callable(operation)(lambda context: lambda a, b: _PAIR if a == b == _PAIR else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
