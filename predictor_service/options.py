"""The predictor's own options, beside those that every server has."""

from dataclasses import dataclass, field
from pathlib import Path

from ticktree.errors import InvalidInput


@dataclass(frozen=True)
class PredictorOptions:
    store: str | None = field(default=None, repr=False)
    store_password_file: Path | None = None
    # The Redis replicas that must have a write before it is acknowledged. By default, all.
    store_replicas: int | None = None
    max_instruments: int = 10_000
    cached_instruments: int = 5_000
    cache_megabytes: int = 1024
    metric_instruments: int = 1_000

    def __post_init__(self) -> None:
        for name, least in (
            ("store_replicas", 0),
            ("max_instruments", 1),
            ("cached_instruments", 1),
            ("cache_megabytes", 1),
            ("metric_instruments", 0),
        ):
            value = getattr(self, name)
            if value is not None and value < least:
                raise InvalidInput(f"{name} must be at least {least}, not {value}.")
