"""Fill in the manual's tables of settings and of server options. With --check, only compare.

A table stands between the lines `<!-- table: NAME -->` and `<!-- end of table -->`.
"""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import typer

from ticktree.settings import OPTIONS, Group, describe_default, describe_option
from ticktree_lab.cli.main import build_app

DOCS = Path(__file__).parents[1] / "docs"
PAGES = (DOCS / "settings.md", DOCS / "servers.md")
TABLE = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end of table -->)", re.DOTALL)


def table(heading: str, rows: Iterable[tuple[str, str, str]]) -> str:
    lines = [f"| {heading} | Default | Meaning |", "|---|---|---|"]
    lines += [f"| `{name}` | {default} | {meaning} |" for name, default, meaning in rows]
    return "".join(f"{line}\n" for line in lines)


def settings_table(group: Group) -> str:
    names = [name for name, option in OPTIONS.items() if option.group is group]
    return table("Setting", ((n, describe_default(n), describe_option(n)) for n in names))


def server_tables() -> dict[str, str]:
    """A table for each panel of the servers' `--help`. Options of no panel are `listening`."""
    app: Any = typer.main.get_command(build_app())
    panels: dict[str, dict[str, list[Any]]] = {}
    for server in ("predictor", "evaluator"):
        for option in app.commands[server].params:
            panel = panels.setdefault((option.rich_help_panel or "listening").lower(), {})
            panel.setdefault(option.opts[0], []).append(option)
    return {
        panel: table(
            "Option", ((flag, defaults(each), each[0].help) for flag, each in rows.items())
        )
        for panel, rows in panels.items()
    }


def defaults(options: list[Any]) -> str:
    values = dict.fromkeys(option.default for option in options)
    return ", ".join(
        "" if value is None else "off" if value is False else f"`{value}`" for value in values
    )


def main() -> None:
    tables = {group.name.lower(): settings_table(group) for group in Group} | server_tables()
    for page in PAGES:
        text = page.read_text("utf-8")
        filled = TABLE.sub(lambda match: match[1] + tables.pop(match[2]) + match[3], text)
        if filled != text and "--check" in sys.argv:
            sys.exit(f"docs/{page.name} is out of date: run `make docs`.")
        if filled != text:
            page.write_text(filled, "utf-8")
    if tables:
        sys.exit(f"The manual has no place for the table of {', '.join(tables)}.")


if __name__ == "__main__":
    main()
