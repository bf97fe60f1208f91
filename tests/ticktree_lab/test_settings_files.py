import re
from dataclasses import fields

import pytest

from tests.harness.processes import ROOT
from ticktree.errors import InvalidInput
from ticktree.settings import OPTIONS, Settings
from ticktree_lab.cli.main import COMMANDS
from ticktree_lab.cli.model_options import SettingOptions
from ticktree_lab.cli.options import CostOptions
from ticktree_lab.settings_files import format_options, read_instruments, read_options

MANUAL = (ROOT / "docs" / "settings.md").read_text("utf-8")


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (file := tmp_path / "settings.toml").write_text(text, encoding)
        return file

    return write


def test_settings_survive_a_round_trip(write):
    settings = Settings.from_options(
        threshold_price=0.1 + 0.2, bar="90s", commission=0, hours="Mon 9:00-17:00", hours_zone="UTC"
    )
    file = write(format_options(settings, "Tuned on a\nsize = 9\x00"), "utf-8-sig")
    assert Settings.from_options(**read_options(file)) == settings


def test_an_instrument_overrides_the_defaults(write):
    found = read_instruments(
        write("""
        [defaults]
        cost_bps = 1
        threshold_bps = 1
        threshold_down = 2
        hours = "Mon-Fri 09:00-17:00"
        hours_zone = "UTC"
        [instruments.plain]
        [instruments."BRK.B"]
        threshold_price = 0.25
        hours = ""
        """)
    )
    assert (found["plain"].threshold_down, found["plain"].hours.zone) == (2, "UTC")
    assert found["BRK.B"] == Settings.from_options(cost_bps=1, threshold_price=0.25)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no [instruments.NAME]"),
        ("size = 1", "'size' outside"),
        ("[instruments.A]\n[instruments.A]", "line 2"),
        ("[instruments.A]\ncost_bp = 1", "Did you mean cost_bps?"),
        ("[instruments.A]\ncost_bps = true", "cost_bps must be a number, not True"),
        ("[instruments.A]\ncost_bps = '1'", "cost_bps must be a number"),
        ("[instruments.A]\ncost_bps = 1\nbar = 2", "bar must be a length of time"),
        ("[instruments.BRK.B]\ncost_bps = 1", "needs quotes"),
        ("[instruments]\nA = 1", "must be a table"),
        ("[defaults]\nsize = [1]\n[instruments.A]", "[defaults]: size"),
        ('[instruments.""]\ncost_bps = 1', "must not be empty"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(write, text, cause):
    with pytest.raises(InvalidInput, match=re.escape(cause)):
        read_instruments(write(text))


def test_an_apply_file_is_not_one_instruments_settings(write):
    with pytest.raises(InvalidInput, match="ticktree apply"):
        read_options(write("[instruments.A]"))


def test_every_setting_is_an_option():
    groups = SettingOptions, CostOptions
    assert sorted(field.name for group in groups for field in fields(group)) == sorted(OPTIONS)


def test_the_manual_has_every_setting_and_command():
    assert [name for name in OPTIONS if f"| `{name}` |" not in MANUAL] == []
    assert [name for name in COMMANDS if not re.search(f"`{name}[` ]", MANUAL)] == []
    assert f"| `bad_print_factor` | {Settings.bad_print_factor:g} |" in MANUAL


def test_the_manuals_files_are_valid(write):
    one, many = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)
    assert Settings.from_options(**read_options(write(one))).threshold == 0.5
    assert list(read_instruments(write(many))) == ["USDJPY", "BRK.B"]
