"""Settings in TOML files, under the flat names of `ticktree.settings.OPTIONS`.

A *settings file* describes one instrument. An *apply file* describes many: `[defaults]`, and a
table `[instruments.NAME]` for each.
"""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ticktree.errors import InvalidInput
from ticktree.names import check_name
from ticktree.settings import OPTIONS, Settings, check_option_names, overlay

MAX_FILE_BYTES = 16 * 2**20

Options = dict[str, Any]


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
        check_option_names({name: value})
        OPTIONS[name].kind.read(name, value)
    return table


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{place}: {error}") from None
