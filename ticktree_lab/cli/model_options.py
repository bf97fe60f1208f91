"""The options that describe an instrument: one for each setting that is not a cost."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, ClassVar

import typer

from ticktree.settings import Settings
from ticktree_lab.cli.options import CostOptions
from ticktree_lab.settings_files import Options, overlay, read_options

_DURATION = "DURATION"


@dataclass(frozen=True)
class LearningOptions:
    title: ClassVar[str] = "Model (fixed once the instrument exists)"

    model: Annotated[str | None, "mixture (the default) or lz78."] = None
    bar: Annotated[
        str | None, typer.Option(metavar=_DURATION, help="Take one tick a bar, such as 2m.")
    ] = None
    threshold_bps: Annotated[
        float | None, "A move above this many basis points is up. By default a warm-up measures it."
    ] = None
    threshold_price: Annotated[float | None, "The same as a difference of price."] = None
    threshold_down: Annotated[float | None, "The threshold for down, if it differs."] = None
    unit: Annotated[str | None, "bps (the default), or price for prices that reach 0."] = None
    alpha: Annotated[float | None, "The smoothing of lz78's counts. By default 1."] = None
    max_nodes: Annotated[int | None, "The most nodes of an lz78 tree. By default 1,000,000."] = None


@dataclass(frozen=True)
class StyleOptions:
    title: ClassVar[str] = "Style"

    style: Annotated[str | None, "cost-aware (the default), aggressive or defensive."] = None
    epsilon: Annotated[float | None, "The defensive style's margin. By default 0."] = None
    size: Annotated[float | None, "Units in a position. By default 1."] = None


@dataclass(frozen=True)
class ControlOptions:
    title: ClassVar[str] = "Controls"

    learning: Annotated[
        bool | None, typer.Option("--learning/--no-learning", help="Whether moves are learned.")
    ] = None
    max_gap: Annotated[
        str | None,
        typer.Option(
            metavar=_DURATION,
            help="Learn no move across a longer pause. 0 is no limit. By default ten bars.",
        ),
    ] = None
    bad_print_factor: Annotated[
        float | None,
        "Ignore a move over this many times the usual one. 0 is off. "
        f"By default {Settings.bad_print_factor:g}.",
    ] = None
    hours: Annotated[
        str | None, 'Be flat outside these hours, such as "Mon-Fri 09:30-16:00". "" is always open.'
    ] = None
    hours_zone: Annotated[str | None, "Their zone, such as America/New_York."] = None
    flat_before_close: Annotated[
        str | None,
        typer.Option(metavar=_DURATION, help="Go flat this long before a close. By default 5m."),
    ] = None


@dataclass(frozen=True)
class ModelOptions:
    learning_options: LearningOptions
    style_options: StyleOptions
    control_options: ControlOptions
    settings: Annotated[Path | None, "A TOML file of settings. Options typed here win."] = None

    def to_options(self, costs: CostOptions | None = None) -> Options:
        """Only the options that were given: the settings file's, then those typed, and `costs`."""
        groups = self.learning_options, self.style_options, self.control_options
        typed = {
            name: value
            for group in (*groups, costs or CostOptions())
            for name, value in asdict(group).items()
            if value is not None
        }
        return overlay(read_options(self.settings) if self.settings else {}, typed)

    def to_settings(self, costs: CostOptions) -> Settings:
        return Settings.from_options(**self.to_options(costs))
