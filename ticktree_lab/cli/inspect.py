"""`ticktree inspect`: how a price file is understood."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ticktree_lab.cli.options import JsonFlag
from ticktree_lab.cli.output import note, print_json, show
from ticktree_lab.files import ReadOptions

if TYPE_CHECKING:
    from ticktree_lab.files import PriceFile

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def inspect(
    file: Annotated[Path, typer.Argument(help="CSV, Parquet, Feather or JSON, or an archive.")],
    reading: ReadOptions,
    as_json: JsonFlag = False,
) -> None:
    """Show how a price file is understood."""
    from ticktree_lab.files import read_prices
    from ticktree_lab.report.text import TextCell, TextTable

    prices = read_prices(file, reading)
    summary = _summary(prices)
    if as_json:
        print_json(summary)
    else:
        rows = [
            [TextCell(label, "faint"), TextCell(text)] for label, text in _lines(summary).items()
        ]
        show(_headline(summary), TextTable("How it was read", ["", ""], rows, left=[1]))
    note(*prices.notes)


def _summary(file: "PriceFile") -> dict[str, Any]:
    import numpy as np

    from ticktree_lab.files.rows import iso_time

    times = file.times_ns
    steps = np.zeros(0) if times is None else np.diff(times.astype(np.uint64)) / 1e9
    return {
        "name": file.name,
        "symbol": file.symbol,
        "rows": len(file.prices),
        "first_time": None if times is None else iso_time(times[0]),
        "last_time": None if times is None else iso_time(times[-1]),
        "first_price": file.prices[0],
        "last_price": file.prices[-1],
        "min_price": file.prices.min(),
        "max_price": file.prices.max(),
        "median_step_seconds": np.median(steps[steps > 0]) if steps.any() else None,
        "repeated_times": (steps == 0).sum(),
        "day_end": file.day_end,
        **vars(file.detected),
        "notes": file.notes,
    }


def _headline(summary: dict[str, Any]) -> str:
    count = f"{summary['rows']:,} price{'' if summary['rows'] == 1 else 's'}"
    if summary["first_time"] is None:
        return f"{summary['name']} has {count} and no times."
    return f"{summary['name']} has {count} from {summary['first_time']} to {summary['last_time']}."


def _lines(summary: dict[str, Any]) -> dict[str, str]:
    separator, step = summary["separator"], summary["median_step_seconds"]
    layout = summary["format"] if separator is None else _SEPARATORS.get(separator, "one column")
    quotes = summary["bid_column"] and f"{summary['bid_column']} and {summary['ask_column']}"
    times = " and ".join(summary["time_columns"])
    lines = {
        "Layout": layout + ("" if summary["header"] else ", no header"),
        "Symbol": summary["symbol"],
        "Time": times and f"{times}, as {summary['time_format']}, {summary['order']}",
        "Zone": summary["timezone"],
        "Day ends": summary["day_end"],
        "Usual step": step and _duration(step),
        "Repeated times": summary["repeated_times"] and f"{summary['repeated_times']:,}",
        "Price": summary["price_column"] or "the mid of the quotes",
        "Quotes": quotes,
        "Sizes": " and ".join(summary["size_columns"]),
        "First, last": f"{summary['first_price']:.12g}, {summary['last_price']:.12g}",
        "Lowest, highest": f"{summary['min_price']:.12g}, {summary['max_price']:.12g}",
        "Approaches": ", ".join(summary["approaches"]),
        "Other columns": ", ".join(summary["unused_columns"]),
        "Rows with no price": summary["skipped_rows"] and f"{summary['skipped_rows']:,}",
    }
    return {label: text for label, text in lines.items() if text}


def _duration(seconds: float) -> str:
    units = {"d": 86_400, "h": 3_600, "min": 60}
    unit = next((unit for unit, length in units.items() if seconds >= length), "s")
    return f"{seconds / units.get(unit, 1):.3g} {unit}"
