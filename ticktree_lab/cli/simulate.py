"""The `simulate` command."""

import signal
import time
from contextlib import suppress
from typing import Annotated

import typer

from ticktree.runtime.settings import EVALUATOR_ADDRESS
from ticktree_lab.cli.output import note
from ticktree_lab.cli.remote import Remote


def simulate(
    remote: Remote,
    evaluator: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The evaluator; several are joined by commas.")
    ] = EVALUATOR_ADDRESS,
) -> None:
    """Trade four simulated markets on running services until stopped, to try the dashboards."""
    from ticktree import Evaluator
    from ticktree_lab.simulated_feed import INSTRUMENTS, TICK_NS, trade

    # A container's first process ignores SIGTERM unless it has a handler.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = remote.connection.keywords()
    with remote.connect() as predictor, Evaluator(evaluator, **options) as tracker:
        note(f"Feeding {', '.join(INSTRUMENTS)}. Stop with Ctrl-C.")
        with suppress(KeyboardInterrupt):
            for _ in trade(predictor, tracker):
                time.sleep(TICK_NS / 1e9)
