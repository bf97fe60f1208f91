"""Groups of options that several commands share.

A group is a dataclass. A command that has a parameter of that type gets one option for each of
its fields, and receives the dataclass:

    def backtest(file: Path, costs: CostOptions, as_json: JsonFlag = False) -> None: ...

A field is annotated with its help text or with a `typer.Option`, or is itself a group. The class
variable `title` heads the group in `--help`.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, get_args, get_origin, get_type_hints

import typer

from ticktree.costs import Costs

if TYPE_CHECKING:
    from ticktree.client.connection import Connection

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


@dataclass(frozen=True)
class CostOptions:
    title: ClassVar[str] = "Costs (one way, for one unit)"

    point_value: Annotated[float | None, "Money for a price move of 1. By default 1."] = None
    commission: Annotated[float | None, "Commission, in money."] = None
    slippage: Annotated[float | None, "Slippage, in money."] = None
    cost_bps: Annotated[float | None, "Cost in basis points of the price."] = None

    def to_costs(self, base: Costs | None = None) -> Costs:
        """The costs that were typed, and `base`'s for the rest."""
        typed = {name: value for name, value in vars(self).items() if value is not None}
        return dataclasses.replace(base or Costs(), **typed)


@dataclass(frozen=True)
class ConnectionOptions:
    title: ClassVar[str] = "Connection"

    token_file: Annotated[Path | None, "File that holds the bearer token."] = None
    tls: Annotated[bool, "Connect over TLS."] = False
    ca_file: Annotated[Path | None, "Certificates to trust, as PEM."] = None
    cert_file: Annotated[Path | None, "This client's certificate, for mutual TLS."] = None
    key_file: Annotated[Path | None, "This client's private key, for mutual TLS."] = None
    timeout: Annotated[float | None, "Seconds to wait for an answer."] = None

    def to_connection(self, target: str) -> "Connection":
        from ticktree.client.connection import Connection

        given = {name: value for name, value in vars(self).items() if value is not None}
        return Connection(target, **given)


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` the flat signature that Typer reads, with each group's fields in its place."""
    parameters = list(_flat_parameters(command))

    @functools.wraps(command)
    def run(**values: Any) -> None:
        _call(command, values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parameters(target: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    hints = get_type_hints(target, include_extras=True)
    for name, parameter in inspect.signature(target).parameters.items():
        yield parameter.replace(annotation=hints[name], kind=inspect.Parameter.KEYWORD_ONLY)


def _is_group(annotation: Any) -> bool:
    return isinstance(annotation, type) and dataclasses.is_dataclass(annotation)


def _flat_parameters(target: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    for parameter in _parameters(target):
        if _is_group(parameter.annotation):
            yield from _flat_parameters(parameter.annotation)
        elif get_origin(parameter.annotation) is Annotated:
            kind, info = get_args(parameter.annotation)
            if isinstance(info, str):
                info = typer.Option("--" + parameter.name.replace("_", "-"), help=info)
            info = copy(info)
            info.rich_help_panel = info.rich_help_panel or getattr(target, "title", None)
            yield parameter.replace(annotation=Annotated[kind, info])
        else:
            yield parameter


def _call(target: Callable[..., Any], values: dict[str, Any]) -> Any:
    arguments = {
        each.name: _call(each.annotation, values)
        if _is_group(each.annotation)
        else values[each.name]
        for each in _parameters(target)
    }
    return target(**arguments)
