"""`ticktree inspect`: how a price file is understood."""

from pathlib import Path
from typing import Annotated

import typer

from ticktree_lab.cli.options import JsonFlag
from ticktree_lab.cli.output import note, plain, print_json, show
from ticktree_lab.files import ReadOptions


def inspect(
    file: Annotated[Path, typer.Argument(help="CSV (also gzipped or zipped) or Parquet.")],
    reading: ReadOptions,
    as_json: JsonFlag = False,
) -> None:
    """Show how a price file is understood."""
    print(file, reading, as_json)
