"""Results as data frames."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from ticktree.decisions import Advice, Control, Decisions, Reason
from ticktree.errors import InvalidInput
from ticktree.results import Evaluation

if TYPE_CHECKING:
    from evaluator_service.core.history import History

FrameLibrary = Literal["polars", "pandas"]


def to_frame(
    results: Evaluation | Decisions | Iterable[Any], library: FrameLibrary = "polars"
) -> Any:
    """A data frame of reports, portfolios or decisions, wherever they came from.

    `results` is an `Evaluation`, whose reports are taken, a list of reports or of portfolios, or
    the `Decisions` that a predictor returned. Each figure is a column; nested lists are left out.
    """
    if isinstance(results, Decisions):
        return converted(decisions_frame(results), library)
    rows = results.reports if isinstance(results, Evaluation) else list(results)
    return converted(records_frame(rows), library)


def records_frame(records: Sequence[Any]) -> pl.DataFrame:
    """A row for each record. A figure that every record lacks is still a column of numbers."""
    frame = pl.DataFrame([_figures(record) for record in records], infer_schema_length=None)
    return frame.with_columns(pl.col(pl.Null).cast(pl.Float64))


def _figures(record: Any, prefix: str = "") -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for name, value in ((each.name, getattr(record, each.name)) for each in fields(record)):
        if is_dataclass(value):
            figures |= _figures(value, f"{prefix}{name}_")
        elif not isinstance(value, list | dict) and name not in ("open_trade", "returns"):
            figures[prefix + name] = value
    return figures


def decisions_frame(decisions: Decisions) -> pl.DataFrame:
    def names(codes: Any, kind: type[Reason | Control | Advice]) -> pl.Series:
        known = {int(code): kind(int(code)).name.lower() for code in np.unique(codes)}
        return pl.Series(codes).replace_strict(known, return_dtype=pl.String)

    return pl.DataFrame(
        {
            "time": utc_times(decisions.times_ns),
            "price": decisions.prices,
            "p_down": decisions.p_down,
            "p_flat": decisions.p_flat,
            "p_up": decisions.p_up,
            "expected_move": decisions.expected_moves,
            "position": decisions.positions,
            "reason": names(decisions.reasons, Reason),
            "control": names(decisions.controls, Control),
            "flagged": decisions.flagged,
            "row": decisions.rows,
            "p_next_up": decisions.p_next_up,
            "buyer_advice": names(decisions.buyer_advice, Advice),
            "seller_advice": names(decisions.seller_advice, Advice),
        }
    )


def curve_frame(dataset: str, approach: str, course: "History") -> pl.DataFrame:
    times = [None] * len(course.gain) if course.times is None else course.times
    columns = {"time": utc_times(times), "price": course.prices, "position": course.positions}
    frame = pl.DataFrame(columns | {"gain": course.gain, "holding": course.holding})
    return frame.select(pl.lit(dataset).alias("dataset"), pl.lit(approach).alias("approach"), "*")


def utc_times(times_ns: Any) -> pl.Series:
    return pl.Series(times_ns, dtype=pl.Int64).cast(pl.Datetime("ns", "UTC"))


def converted(frame: pl.DataFrame, library: FrameLibrary) -> Any:
    """The frame in the library asked for, with its times marked as UTC."""
    frame = frame.with_columns(pl.selectors.datetime().dt.replace_time_zone("UTC"))
    if library == "polars":
        return frame
    if library != "pandas":
        raise InvalidInput(f"library must be 'polars' or 'pandas', not {library!r}.")
    import pandas as pd

    # Polars' own conversion would need PyArrow.
    return pd.DataFrame(
        {
            column.name: pd.to_datetime(column.to_numpy(), utc=True)
            if column.dtype == pl.Datetime
            else column.to_numpy()
            for column in frame
        }
    )
