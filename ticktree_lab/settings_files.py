"""Settings in TOML files, under the flat names of `ticktree.settings.OPTIONS`.

A *settings file* describes one instrument. An *apply file* describes many: `[defaults]`, and a
table `[instruments.NAME]` for each.
"""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ticktree.errors import InvalidInput
from ticktree.names import check_name
from ticktree.settings import OPTIONS, Settings

MAX_FILE_BYTES = 16 * 2**20

Options = dict[str, Any]

_THRESHOLD_UNITS = {"threshold_bps": "bps", "threshold_price": "price"}


def read_options(path: Path) -> Options:
    """The options in a settings file. They need not be complete: costs may come from elsewhere."""
    document = _load(path)
    if "instruments" in document:
        raise InvalidInput(f"{path} describes several instruments, so it is for `ticktree apply`.")
    with _blaming(str(path)):
        return _checked(document)


def read_instruments(path: Path) -> dict[str, Settings]:
    """The settings of every instrument in an apply file, all checked."""
    document = _load(path)
    for key in document.keys() - {"defaults", "instruments"}:
        raise InvalidInput(f"{path} has {key!r} outside [defaults] and [instruments.NAME].")
    tables = document.get("instruments")
    if not tables or not isinstance(tables, dict):
        raise InvalidInput(f"{path} has no [instruments.NAME] table.")
    with _blaming(f"{path}, [defaults]"):
        defaults = _checked(document.get("defaults", {}))
    instruments = {}
    for name, table in tables.items():
        with _blaming(f"{path}, instrument {name!r}"):
            check_name(name)
            instruments[name] = Settings.from_options(**overlay(defaults, _checked(table)))
    return instruments


def format_options(options: Settings | Mapping[str, Any], comment: str = "") -> str:
    """The text of a settings file, with each line of `comment` above it."""
    import tomli_w

    values = options.to_options() if isinstance(options, Settings) else options
    lines = ("".join(filter(str.isprintable, line)) for line in comment.splitlines())
    given = {name: value for name, value in values.items() if value is not None}
    return "".join(f"# {line}\n" for line in lines) + tomli_w.dumps(given)


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Options:
    """`base` with `changes` on top, less what those make meaningless.

    >>> overlay({"threshold_bps": 1, "threshold_down": 2, "bar": "2m"}, {"threshold_price": 0.25})
    {'bar': '2m', 'threshold_price': 0.25}
    """
    dropped: set[str] = set()
    if changes.keys() & _THRESHOLD_UNITS and _unit(changes) != _unit(base):
        dropped |= {"unit", "threshold_down", *_THRESHOLD_UNITS}
    if changes.get("hours") == "":
        dropped |= {"hours_zone", "flat_before_close"}
    return {name: value for name, value in base.items() if name not in dropped} | dict(changes)


def _unit(options: Mapping[str, Any]) -> object:
    named = (unit for name, unit in _THRESHOLD_UNITS.items() if name in options)
    return next(named, options.get("unit"))


def _load(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InvalidInput(f"{path} is over the {MAX_FILE_BYTES >> 20} MiB limit for settings.")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not TOML in UTF-8: {error}.") from None


def _checked(table: object) -> Options:
    if not isinstance(table, dict):
        raise InvalidInput("This must be a table of settings.")
    for name, value in table.items():
        if isinstance(value, dict):
            raise InvalidInput(
                f"{name!r} is a table where a setting belongs; a name with a dot needs quotes, as "
                'in [instruments."BRK.B"].'
            )
        if name not in OPTIONS:
            near = get_close_matches(name, OPTIONS, 1)
            hint = f" Did you mean {near[0]}?" if near else ""
            raise InvalidInput(f"There is no setting called {name!r}.{hint}")
        # Python counts true as the number 1 and false as empty text, and neither is meant here.
        if not isinstance(value, str | int | float) or (
            isinstance(value, bool) and name != "learning"
        ):
            raise InvalidInput(f"{name} cannot be {value!r}.")
    return table


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{place}: {error}") from None
