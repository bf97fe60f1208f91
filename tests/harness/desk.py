"""The instrument commands, pointed at one predictor."""

import json
from dataclasses import dataclass
from itertools import count

import pytest

from ticktree_lab import simulated
from ticktree_lab.cli.main import run

PAPER = ("--model", "lz78", "--style", "aggressive", "--threshold-bps", "2")

_numbers = count()


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@dataclass
class Desk:
    address: str
    capsys: pytest.CaptureFixture

    def attempt(self, *arguments):
        status = run([*map(str, arguments), "--predictor", self.address])
        return Outcome(status, *self.capsys.readouterr())

    def __call__(self, *arguments):
        outcome = self.attempt(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome

    def json(self, *arguments):
        return self(*arguments, "--json").json

    def refusal(self, *arguments):
        outcome = self.attempt(*arguments)
        assert outcome.status != 0, outcome.out
        return outcome.err

    def create(self, *options):
        name = new_name()
        self("create", name, *(options or PAPER))
        return name


def new_name():
    return f"desk-{next(_numbers)}"


def price_file(path, rows=slice(3000)):
    """Write some bars of one simulated market."""
    times, prices = (column[rows].tolist() for column in simulated.planted(rows.stop, seed=1))
    lines = (f"{time},{price!r}\n" for time, price in zip(times, prices, strict=True))
    path.write_text("time,price\n" + "".join(lines))
    return path
