import json
import math
from dataclasses import dataclass

import numpy as np

from ticktree_lab.cli.output import print_json, show
from ticktree_lab.report.text import TextCell, TextTable, cells


def test_json_is_strict_and_leaves_nothing_out(capsys):
    @dataclass
    class Figures:
        zero: float = -0.0
        no: bool = False
        factor: float = math.inf

    print_json({"a": Figures(), "b": np.array([1.5, np.nan]), "c": np.int64(2**62 + 1)})
    text = capsys.readouterr().out
    expected = {
        "a": {"zero": 0, "no": False, "factor": "Infinity"},
        "b": [1.5, None],
        "c": 2**62 + 1,
    }
    assert json.loads(text) == expected
    assert "-0.0" not in text


def test_users_text_is_neither_markup_nor_control_and_figures_stay_whole(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    name = "[red]:smile:\x1b[2J"
    show(
        name,
        TextTable(name, [name, "Gain"], [[TextCell("n" * 300), TextCell("-123,456,789")]], [name]),
    )
    text = capsys.readouterr().out
    assert text.count("[red]:smile:\\x1b[2J") == 4
    assert "\x1b" not in text
    assert "-123,456,789" in text
    assert max(map(len, text.splitlines())) <= 100


def test_a_table_that_is_too_wide_goes_on_below_with_every_figure_whole(capsys):
    figures = [f"{1_000_000 + place:,}" for place in range(20)]
    show(TextTable("Wide", ["Approach", *"abcdefghijklmnopqrst"], [cells("mine", *figures)]))
    text = capsys.readouterr().out
    assert [word for word in text.split() if "," in word] == figures
    assert text.count("mine") == 3
    assert max(map(len, text.splitlines())) <= 100
