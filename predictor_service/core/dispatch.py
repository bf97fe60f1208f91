"""From a setting's choice to the module that implements it, in Python and in the kernels."""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Any

from ticktree.jit import step


def modules_of(package: str, choices: Iterable[str]) -> dict[str, Any]:
    """Each choice's module: "cost-aware" is `cost_aware.py`. A missing one stops the import."""
    return {name: import_module(f"{package}.{name.replace('-', '_')}") for name in choices}


def switch(steps: Sequence[Callable[..., Any]], first: int = 0) -> Callable[..., Any]:
    """A step that passes its other arguments to the step whose number is its first."""
    this = steps[first]
    if first + 1 == len(steps):

        def last(number: int, *arguments: Any) -> Any:
            if number != first:
                raise ValueError("No model or style has this number.")
            return this(*arguments)

        return step(last)
    others = switch(steps, first + 1)

    def link(number: int, *arguments: Any) -> Any:
        return this(*arguments) if number == first else others(number, *arguments)

    return step(link)
