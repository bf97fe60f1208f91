"""Has the processor fetch samples from memory while it works on the ones before."""

from typing import Any

from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from evaluator_service.core.pairs import instruction
from evaluator_service.core.records import STRETCH
from ticktree.jit import step

_ROWS_A_CACHE_LINE = 8
# LLVM's hints: to be read, to be kept in the second cache, and data rather than code.
_HINTS = [ir.IntType(32)(hint) for hint in (0, 2, 1)]


@instruction
def _prefetch(typing_context: Any, column: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(column)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(start, [values[1]]), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in (address, *_HINTS)])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [address, *_HINTS])

    return types.void(column, types.intp), generate


@step
def prefetch_next_stretch(column: NDArray[Any], row: int) -> None:
    """Call it for each row of a slow loop, as asking for a whole stretch at once gains nothing.

    It reads nothing and does not wait, so it is harmless where the column has ended.
    """
    if row % _ROWS_A_CACHE_LINE == 0:
        _prefetch(column, row + STRETCH)
