"""Ways to time a job."""

import time
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter

from benchmarks.figures import Timing

# One round of a job, which returns the seconds that each of its runs took.
Round = Callable[[], list[float]]

# Whatever ran before has evicted this job from the caches, so a round's first calls do not count.
WARM_UP_CALLS = 20


def timed(call: Callable[[], object]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def back_to_back(call: Callable[[], object], count: int, warm_up: int = WARM_UP_CALLS) -> Round:
    return lambda: [timed(call) for _ in range(warm_up + count)][warm_up:]


def when_due(call: Callable[[int], object], due: Sequence[float]) -> list[float]:
    """Each call's delay from when it was due, so that one stall counts against all it holds up."""
    start, delays = perf_counter(), []
    for number, seconds in enumerate(due):
        if (wait := start + seconds - perf_counter()) > 0:
            time.sleep(wait)
        call(number)
        delays.append(perf_counter() - start - seconds)
    return delays


def on_schedule(call: Callable[[], object], count: int, a_second: float) -> list[float]:
    due = [number / a_second for number in range(WARM_UP_CALLS + count)]
    return when_due(lambda _: call(), due)[WARM_UP_CALLS:]


def interleaved(jobs: Mapping[str, Round], rounds: int) -> list[Timing]:
    """Run the jobs in turn, round after round, so that the machine's drift hits them all."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            seconds[name] += job()
    return [Timing(name, values) for name, values in seconds.items()]


def repeated(name: str, call: Callable[[], object], seconds: float, most: int = 300) -> Timing:
    """Run a job once, and then again until the time is used up."""
    runs = [timed(call)]
    while sum(runs) < seconds and len(runs) < most:
        runs.append(timed(call))
    return Timing(name, runs)
