"""Sharpe's and Sortino's ratios, from running sums of daily gains."""

import math


def sharpe_and_sortino(
    total: float,
    squares: float,
    loss_squares: float,
    days: int,
    days_a_year: float,
    tolerance: float,
) -> tuple[float | None, float | None]:
    """Mean daily gain over its deviation and over its downside deviation, for a year."""
    if days < 2:
        return None, None
    mean = total / days
    variance, downside = (squares - total * mean) / (days - 1), loss_squares / days
    noise = tolerance * tolerance
    yearly = mean * math.sqrt(days_a_year)
    return (
        yearly / math.sqrt(variance) if variance > noise + 1e-9 * mean * mean else None,
        yearly / math.sqrt(downside) if downside > noise else None,
    )
