"""How Ticktree's loops are compiled. Only the services' mathematics imports this."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# One element of a structured array. Compiled code reads its fields as attributes.
Record: TypeAlias = Any


@cache
def _sources_digest(folder: Path) -> str:
    sources = [Path(__file__), *sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It may only call steps from its own folder.

    Numba's cache notices edits to a function's own file but not to its callees' files. It names
    cache files by qualified name, so a digest of the whole folder in that name keeps them fresh.
    """
    function.__qualname__ += "_" + _sources_digest(Path(function.__code__.co_filename).parent)
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


class Direct:
    """Calls a kernel without matching its arguments' types, which takes longer than a tick does.

    Every call must have the types of the first, with arrays that are contiguous.
    """

    def __init__(self, kernel: Callable[..., Any]) -> None:
        self._kernel: Any = kernel
        self.call: Callable[..., Any] = self._first_call

    def _first_call(self, *arguments: Any) -> Any:
        self.call = self._kernel.compile(tuple(map(numba.typeof, arguments)))
        return self.call(*arguments)


def step(function: Function) -> Function:
    """Mark a function that kernels inline. It cannot allocate, so it counts no references."""
    register: Any = register_jitable
    return cast(Function, register(error_model="numpy", _nrt=False, forceinline=True)(function))


def view_step(function: Function) -> Function:
    """Mark a function that kernels call and that returns arrays, which a plain step cannot."""
    register: Any = register_jitable
    return cast(Function, register(error_model="numpy")(function))
