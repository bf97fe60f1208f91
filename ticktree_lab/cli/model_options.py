"""The options that describe an instrument. They follow from the fields of `Settings`."""

from dataclasses import dataclass, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ticktree.settings import (
    OPTIONS,
    Group,
    Settings,
    describe_default,
    describe_option,
    overlay,
)
from ticktree_lab.cli.options import CostOptions
from ticktree_lab.settings_files import Options, read_options


def _annotation(name: str) -> Any:
    option, flag = OPTIONS[name], name.replace("_", "-")
    info = typer.Option(
        f"--{flag}/--no-{flag}" if option.kind.typed_as is bool else f"--{flag}",
        help=f"{describe_option(name)} Default: {describe_default(name)}.".replace("`", ""),
        metavar=option.kind.metavar,
        rich_help_panel=option.group.value,
    )
    return Annotated[option.kind.typed_as | None, info]


if TYPE_CHECKING:
    SettingOptions = object
else:
    # Costs are a group of their own, as commands that make no instrument take them too.
    SettingOptions = make_dataclass(
        "SettingOptions",
        [(name, _annotation(name), None) for name in OPTIONS if OPTIONS[name].group != Group.COSTS],
        frozen=True,
    )


@dataclass(frozen=True)
class ModelOptions:
    typed: SettingOptions
    settings: Annotated[Path | None, "A TOML file of settings. Options typed here win."] = None

    def to_options(self, costs: CostOptions | None = None) -> Options:
        """Only the options that were given: the settings file's, then those typed, and `costs`."""
        typed = vars(self.typed) | vars(costs or CostOptions())
        return overlay(read_options(self.settings) if self.settings else {}, typed)

    def to_settings(self, costs: CostOptions) -> Settings:
        return Settings.from_options(**self.to_options(costs))
