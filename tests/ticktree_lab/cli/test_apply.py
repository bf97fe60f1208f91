import pytest

from tests import harness
from tests.harness.desk import Desk, new_name, price_file

DEFAULTS = '[defaults]\nmodel = "lz78"\nstyle = "aggressive"\nthreshold_bps = 2\n'


@pytest.fixture
def desk(predictor_address, capsys):
    return Desk(predictor_address, capsys)


@pytest.fixture
def write(tmp_path):
    def write(tables):
        text = "".join(f"[instruments.{name}]\n{body}\n" for name, body in tables.items())
        (file := tmp_path / "desk.toml").write_text(DEFAULTS + text)
        return file

    return write


def test_hundreds_are_created_then_updated(write, capsys):
    tables = {f"S{number}": "" for number in range(300)}
    with harness.predictor() as service:
        desk = Desk(service.address, capsys)
        assert desk.json("apply", write(tables))["created"] == 300
        second = desk.json("apply", write(tables | {"S7": "size = 5"}))
        assert (second["created"], second["updated"], second["unchanged"]) == (0, 1, 299)
        assert len(desk.json("halt", "--all")["halted"]) == 300


def test_a_dry_run_shows_the_difference_and_changes_nothing(desk, write):
    old, new = desk.create(), new_name()
    shown = desk("apply", write({old: "size = 2", new: ""}), "--dry-run").out
    assert f"update {old}: size 1 -> 2" in shown
    assert f"create {new}" in shown
    assert desk.json("show", old)["revision"] == 1
    desk.refusal("show", new)


def test_one_bad_setting_changes_nothing(desk, write):
    good, bad = new_name(), new_name()
    assert f"{bad!r}: size must" in desk.refusal("apply", write({good: "", bad: "size = -1"}))
    desk.refusal("show", good)


def test_an_update_keeps_the_model_and_the_halt(desk, write, tmp_path):
    name = desk.create()
    desk("feed", name, price_file(tmp_path / "prices.csv"))
    desk("halt", name)
    desk("apply", write({name: "size = 2"}))
    shown = desk.json("show", name)
    assert (shown["ticks"], shown["halted"], shown["settings"]["size"]) == (3000, True, 2)


@pytest.mark.parametrize("halted", [False, True])
def test_a_trained_model_is_discarded_only_when_asked(desk, write, tmp_path, halted):
    name, other, prices = desk.create(), new_name(), price_file(tmp_path / "prices.csv")
    desk("feed", name, prices)
    if halted:
        desk("halt", name)
    file = write({other: "", name: 'bar = "4m"'})
    assert "discards a model of 3,000 ticks" in desk("apply", file, "--dry-run").out
    assert "--discard-models" in desk.refusal("apply", file)
    assert desk.json("show", name)["ticks"] == 3000
    desk.refusal("show", other)

    assert desk.json("apply", file, "--discard-models")["recreated"] == 1
    assert desk.json("feed", name, prices)["accepted"] == 1500
    assert desk.json("show", name)["halted"] == halted
    assert "ticktree-apply" not in desk("list", "--json").out


def test_an_instrument_with_no_ticks_is_recreated_freely(desk, write):
    name = desk.create()
    desk("apply", write({name: 'bar = "4m"'}))
    assert desk.json("show", name)["settings"]["bar"] == "4m"


def test_failures_are_named_and_the_rest_applied(write, capsys):
    with harness.predictor(None, "--max-instruments", "1") as service:
        desk = Desk(service.address, capsys)
        desk("apply", write({"a": ""}))
        applied = desk.attempt("apply", write({"b": "", "a": "size = 2"}), "--json")
    assert (applied.status, applied.json["updated"], list(applied.json["failed"])) == (1, 1, ["b"])
