"""How often the bad-print control fires on real prices: `python studies/bad_prints.py DATA`."""

import sys
from pathlib import Path

import numpy as np

from predictor_service.core.instrument import Instrument
from ticktree import Settings, Ticks
from ticktree_lab.files import read_prices

FACTORS = (50.0, Settings.bad_print_factor)


def flagged_times(ticks: Ticks, unit: str, factor: float) -> list[str]:
    settings = Settings.from_options(unit=unit, cost_bps=0, bad_print_factor=factor)
    decisions = Instrument(settings).observe(ticks)["decision"]
    times = decisions["time_ns"][decisions["flagged"]].astype("datetime64[ns]")
    return [text.replace("T", " ") for text in np.datetime_as_string(times, "m")]


def main(data: Path) -> None:
    print("| File | Ticks | Flagged at 50 | At 75 | Those at 75, UTC | Only at 50 |")
    print("|---|---|---|---|---|---|")
    for folder, pattern, unit in (("intraday", "*.csv.gz", "bps"), ("futures", "[A-Z]*", "price")):
        for path in sorted((data / folder).glob(pattern)):
            file = read_prices(path)
            assert file.times_ns is not None
            ticks = Ticks.of(file.times_ns, file.prices)
            tight, usual = (flagged_times(ticks, unit, factor) for factor in FACTORS)
            only_tight = ", ".join(time for time in tight if time not in usual)
            counts = f"{len(file.prices):,} | {len(tight)} | {len(usual)}"
            print(f"| {file.name} | {counts} | {', '.join(usual)} | {only_tight} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
