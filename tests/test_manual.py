"""The manual's commands and examples really run, and its links lead somewhere."""

import doctest
import importlib
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests import harness
from tests.harness.processes import ROOT, Process
from ticktree_lab import simulated

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = [
    (path, base)
    for base, folder in [
        (ROOT / "shared", "ticktree"),
        *((ROOT, name) for name in ("predictor_service", "evaluator_service", "ticktree_lab")),
    ]
    for path in sorted((base / folder).rglob("*.py"))
    if ">>>" in path.read_text()
]


def follow(page, folder):
    """Run a page's `sh` and `python` blocks in order, on free ports. Returns what they printed."""
    text, addresses = (ROOT / page).read_text(), {}
    for service, usual in (("predictor", "127.0.0.1:50051"), ("evaluator", "127.0.0.1:50052")):
        addresses[service] = f"127.0.0.1:{harness.free_port()}"
        text = text.replace(usual, addresses[service])
    tools = [Path(sys.executable).parent, Path(harness.tool("grpcurl")).parent]
    env = {
        "PATH": os.pathsep.join([*map(str, tools), os.environ["PATH"]]),
        "XDG_DATA_HOME": str(folder / "data"),
        "TICKTREE_PREDICTOR": addresses["predictor"],
    }
    printed = ""
    with ExitStack() as servers:
        for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.S | re.M):
            env |= dict(re.findall(r"^export (\w+)=(.*)$", code, re.M))
            for line in re.findall(r"^(ticktree \w+) &$", code, re.M):
                listen = {"TICKTREE_LISTEN": addresses[line.split()[1]]}
                server = Process([harness.TICKTREE, *line.split()[1:]], env=env | listen)
                servers.enter_context(server)
                harness.eventually(lambda server=server: '"ready"' in server.output, 300)
                code = code.replace(f"{line} &\n", "")
            program = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
            done = subprocess.run(
                [*program, code], cwd=folder, env=os.environ | env, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{code}\n{done.stderr}"
            printed += done.stdout
    return printed


def test_the_readme(tmp_path):
    printed = follow("README.md", tmp_path)
    for expected in (
        "\nticktree.v1.PredictorService\n",
        "rpc StreamDecisions",
        '"price": 157.25',
        "\nticktree.v1.EvaluatorService\n",
        "rpc Track",
        '"net_profit": 5,',
    ):
        assert expected in printed


def test_the_tutorial(tmp_path):
    times, prices = simulated.planted(8000, seed=1)
    with (tmp_path / "USDJPY.csv").open("w") as file:
        for time_ns, opened, close in zip(times[1:], prices, prices[1:], strict=False):
            bar = (opened, max(opened, close) + 0.01, min(opened, close) - 0.01, close)
            when = f"{datetime.fromtimestamp(time_ns / 1e9, UTC):%Y.%m.%d,%H:%M}"
            print(when, *(f"{price:.3f}" for price in bar), 7, sep=",", file=file)
    printed = follow("docs/tutorial.md", tmp_path)
    assert "7,999 prices from 2023-12-31T22:02:00Z" in printed
    assert "Resumed USDJPY" in printed
    assert len((tmp_path / "trades.csv").read_text().splitlines()) > 100


@pytest.mark.parametrize(("path", "base"), SOURCES, ids=lambda path: path.name)
def test_docstring_examples(path, base):
    module = importlib.import_module(".".join(path.relative_to(base).with_suffix("").parts))
    failed, attempted = doctest.testmod(module)
    assert attempted > 0
    assert failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)$", linked.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, target
