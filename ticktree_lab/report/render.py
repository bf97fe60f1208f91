"""Fills the templates. Jinja escapes everything but Plotly's own script."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ticktree_lab.report.page import Chart, Page, Panel
from ticktree_lab.report.text import TextTable

if TYPE_CHECKING:
    from jinja2 import Environment


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("ticktree_lab.report")
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["with_widths"] = _with_widths
    return templates


def _with_widths(panels: Sequence[Panel]) -> Iterator[tuple[Panel, bool]]:
    """Each panel, and whether it fills its row. Narrow ones go in pairs, so an odd one does."""
    for wide, run in groupby(panels, _is_wide):
        neighbours = list(run)
        for place, panel in enumerate(neighbours, 1):
            yield panel, wide or (place == len(neighbours) and place % 2 == 1)


def _is_wide(panel: Panel) -> bool:
    if isinstance(panel, TextTable):
        return len(panel.headings) > 2
    return isinstance(panel, Chart) and panel.wide


def write_page(path: str | PathLike[str], page: Page) -> None:
    """Write `page` as one HTML file that needs no network."""
    from plotly.offline import get_plotlyjs

    from ticktree_lab.files.output import write_text

    template = _templates().get_template("report.html.j2")
    write_text(Path(path), template.render(page=page, plotly=get_plotlyjs()))


def notebook_html(verdict: str, remarks: Sequence[str], tables: Sequence[TextTable]) -> str:
    """A verdict and its tables without scripts, for a result's `_repr_html_`."""
    template = _templates().get_template("notebook.html.j2")
    return template.render(verdict=verdict, remarks=remarks, tables=tables)
