"""Cold starts: after installing, from a read-only folder, and as a new replica."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from time import perf_counter

import ticktree
from benchmarks.commands import COST, run, write_prices
from benchmarks.figures import Figure, Timed, Timing, require
from benchmarks.rig import SETTINGS, Rig
from benchmarks.timing import timed
from tests import harness
from tests.harness.processes import ROOT
from ticktree_lab.evaluation import evaluate

_PACKAGES = ("shared/ticktree", "predictor_service", "evaluator_service", "ticktree_lab")


def _once(name: str, seconds: float, given: str) -> Timed:
    return Timed(Timing(name, [seconds]), given)


@contextmanager
def _read_only_install(folder: Path) -> Iterator[Path]:
    for package in map(Path, _PACKAGES):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / package, folder / package.name, ignore=ignored)
    folders = [path for path in folder.rglob("*") if path.is_dir()]
    for each in folders:
        # Root ignores permissions, so a file also stands where each cache folder would go.
        (each / "__pycache__").touch()
        each.chmod(0o555)
    try:
        yield folder
    finally:
        for each in folders:
            each.chmod(0o755)


def _first_answer(rig: Rig, kind: str, address: str) -> float:
    if kind == "evaluator":
        with ticktree.Evaluator(address) as evaluator:
            return timed(lambda: evaluate([100, 101, 103], [1, 1, 0], evaluator=evaluator))
    with ticktree.Predictor(address) as predictor:
        return timed(lambda: rig.trained(predictor, rig.prices.ticks(10)))


def first_run(rig: Rig) -> Iterator[Figure]:
    """Compiling is paid for once, and by a server before it says that it is ready."""
    caches = ("an empty Numba cache", "a full cache")
    file = write_prices(rig.folder / "first.csv", rig.prices.bars.rows(0, 5000))
    env = {"NUMBA_CACHE_DIR": str(rig.folder / "numba")}
    for cache in caches:
        seconds = timed(partial(run, "backtest", file, *COST, folder=rig.folder, env=env))
        yield _once("`ticktree backtest`", seconds, f"5,000 bars, {cache}")

    with _read_only_install(rig.folder / "install") as install:
        for kind, service in (("predictor", harness.predictor), ("evaluator", harness.evaluator)):
            home = rig.folder / f"{kind}-cache"
            env = {"PYTHONPATH": str(install), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
            for cache in caches:
                given, start = f"a read-only install, {cache}", perf_counter()
                with service(env=env) as server:
                    harness.eventually(server.ready, 300)
                    yield _once(f"`ticktree {kind}` until ready", perf_counter() - start, given)
                    yield _once("its first answer", _first_answer(rig, kind, server.address), given)
            require(any(home.rglob("*.nbi")), "the kernels were cached outside the install")


def replica(rig: Rig) -> Iterator[Figure]:
    first, count = rig.everysec, rig.size(10_000_000, 100_000)
    ticks = rig.prices.ticks(count)
    with harness.predictor(first.redis.url) as server, ticktree.Predictor(server.address) as second:
        harness.eventually(server.ready, 300)
        second.get(rig.trained(first.client, rig.prices.ticks(10)))  # Connects.
        for model in ("mixture", "lz78"):
            name = rig.trained(first.client, ticks, SETTINGS.with_options(model=model))
            start = perf_counter()
            answer = second.predict(name)
            seconds = perf_counter() - start
            require(answer.decision == first.client.get(name).decision, "the replicas agree")
            yield _once(
                "a replica's first answer", seconds, f"`{model}`, {count:,} ticks just loaded"
            )
            first.client.delete(name)
