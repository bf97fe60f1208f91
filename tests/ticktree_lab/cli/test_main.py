import subprocess
import sys
from importlib.metadata import version

import pytest
import typer
from typer.core import TyperOption

from ticktree_lab.cli.main import COMMANDS, build_app, run


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from ticktree_lab.cli.main import run; run(['--help']); "
        "print([m for m in ('numpy', 'grpc', 'numba', 'polars', 'plotly') if m in sys.modules])"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "evaluate" in output
    assert output.endswith("[]\n")


def test_version(capsys):
    assert run(["--version"]) == 0
    assert capsys.readouterr().out == f"ticktree {version('ticktree')}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_has_a_variable_that_kubernetes_does_not_set(name):
    command = typer.main.get_command(build_app(name)).commands[name]
    variables = [each.envvar for each in command.params if isinstance(each, TyperOption)]
    assert len(set(variables)) == len(variables)
    for variable in variables:
        assert variable.startswith("TICKTREE_")
        assert not variable.endswith(("_PORT", "_HOST"))


def test_a_variable_sets_an_option_and_the_command_line_overrides_it(tmp_path, capsys, monkeypatch):
    (tmp_path / "a.csv").write_text("date,close\n01/02/2024,1\n")
    monkeypatch.setenv("TICKTREE_DATE_ORDER", "dmy")
    run(["inspect", str(tmp_path / "a.csv")])
    assert "2024-02-01" in capsys.readouterr().out
    run(["inspect", str(tmp_path / "a.csv"), "--date-order", "mdy"])
    assert "2024-01-02" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["inspect", "no\x1b[2Jsuch.csv"], 1, "no\\x1b[2Jsuch.csv: No such file or directory."),
        (["inspect", "."], 1, "Is a directory"),
        (["evaluate", "a.csv", "--commission", "cheap"], 2, "--commission"),
        (["nonsense"], 2, "No such command"),
    ],
)
def test_a_failure_is_one_line_on_standard_error(capsys, arguments, status, cause):
    assert run(arguments) == status
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
