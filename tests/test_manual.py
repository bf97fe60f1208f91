"""The manual's commands and examples really run, and its links lead somewhere."""

import doctest
import importlib
import re

import pytest

from tests import manual
from tests.harness.processes import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = [
    (path, base)
    for base, folder in [
        (ROOT / "shared", "ticktree"),
        *((ROOT, name) for name in ("predictor_service", "evaluator_service", "ticktree_lab")),
    ]
    for path in sorted((base / folder).rglob("*.py"))
    if ">>>" in path.read_text()
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("reader")


@pytest.fixture(scope="module")
def printed(folder):
    return manual.follow(folder)


@pytest.mark.parametrize("page", manual.PAGES)
def test_a_page_shows_what_its_commands_print(page, printed):
    shown = (ROOT / page).read_text()
    assert shown == manual.with_output(page, printed[page]), "`make docs` refreshes the output"


def test_the_readme_reaches_both_services_by_reflection(printed):
    for expected in (
        "\nticktree.v1.PredictorService\n",
        "rpc StreamDecisions",
        '"price": 157.25',
        "\nticktree.v1.EvaluatorService\n",
        "rpc Track",
        '"net_profit": 5,',
    ):
        assert expected in "".join(printed["README.md"])


def test_the_tutorial_bears_out_its_prose(printed, folder):
    """Refreshing the output cannot make these pass."""
    files = folder / "tutorial"
    assert len((files / "decisions.csv").read_text().splitlines()) == 1 + 20_000
    assert len((files / "trades.csv").read_text().splitlines()) > 100
    assert (files / "best.toml").read_text().startswith("# An edge")
    output = "".join(printed["docs/tutorial.md"])
    assert "The cost-aware style stayed flat" in output
    assert {"1000", "-1000"} <= set(re.findall(r"^price \S+ +position +(\S+)", output, re.M))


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


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = {page.relative_to(ROOT).as_posix() for page in PAGES if page.name != "README.md"}
    assert {page for page in pages if f"]({page})" not in readme} == set()


def test_the_files_that_contributors_are_sent_to_exist():
    paths = re.findall(r"`((?:\w+/)+[\w.]*)`", (ROOT / "CONTRIBUTING.md").read_text())
    assert len(paths) > 20
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_glossary_is_in_alphabetical_order():
    terms = re.findall(r"^### (.*)", (ROOT / "docs/concepts.md").read_text().lower(), re.M)
    assert terms == sorted(terms)


def test_the_python_reference_has_every_export_and_the_types_behind_them():
    headings = re.findall(r"^#{3,4} (.*)", (ROOT / "docs/python.md").read_text(), re.M)
    wanted = {"LiveFeed.on_price", "Tracker.add", "ticktree.results.Report"}
    for package in ("ticktree", "ticktree_lab", "ticktree_lab.files"):
        wanted |= {f"{package}.{name}" for name in importlib.import_module(package).__all__}
    assert wanted - set(headings) == set()
