"""The `book` model: where the mid goes next, from the best bid and ask and their sizes.

Prefix trees and a small network each answer, and a mixer for each question blends them: does the
next quote move the mid, which way if it does, and which way is the next change however late?
All three are asked in a mirror, in which the last change was upward.

A forecast needs the tick's exact sizes, so there are no triggers. `take_quote` does all the work.
"""

import numpy as np

from predictor_service.core.arithmetic import log, log_odds, logistic
from predictor_service.core.models.book_features import Features, features_of, flatten, wideness
from predictor_service.core.models.book_market import (
    MARKET,
    NEGLIGIBLE,
    follow_quote,
    follows_last,
    interval_to,
    market_is_sound,
    sign_of_change,
    start_market,
)
from predictor_service.core.models.book_network import (
    CONTINUES,
    MOVES,
    NETWORK,
    NEXT_CONTINUES,
    learn_errors,
    run_draft,
    start_network,
)
from predictor_service.core.models.book_trees import (
    FOREST,
    NODES,
    Estimates,
    count_outcome,
    enter_state,
    root_estimate,
    shape_of_forest,
)
from predictor_service.core.models.context_tree import Estimate
from predictor_service.core.models.contract import Counts, Nodes, TreeShape
from predictor_service.core.models.mixer import (
    INPUTS,
    MIXER,
    follow_trust,
    guess,
    keep_draft,
    learn_error,
    learn_outcome,
    weigh,
)
from predictor_service.core.scores import score_next_change
from predictor_service.core.symbols import FLAT, Forecast, Quote
from predictor_service.core.timing import (
    TIMING,
    QuoteChange,
    advise,
    drop_orders,
    timing_is_sound,
    work_orders,
)
from ticktree.errors import DataLoss
from ticktree.jit import Record, Records, step

# The next change is learned by temporal differences, TD(λ), so no quote waits for its outcome.
LAMBDA = 0.85
# Its outcomes come in long runs of the same, so its mixer's inputs are shrunk to learn slowly.
CAUTION = 0.4
# While few changes have been seen and none is due soon, plain imbalance has up to this share of the
# guess. It is halved after PLAIN_CHANGES changes.
PLAIN_SHARE, PLAIN_CHANGES = 0.5, 1000.0
NEXT_CHANGE_WEIGHT = 0.3  # of that question in the network's errors

RECORD = np.dtype(
    [
        ("network", NETWORK),
        ("market", MARKET),
        ("whether", MIXER),
        ("which_way", MIXER),
        ("next_change", MIXER),
        ("trace", np.float64, INPUTS),  # the faded sum of next_change's inputs since a change
        ("unhedged", np.float64),  # its last guess, before it was hedged against a coin
        (
            "run_logs",
            np.float64,
            2,
        ),  # the sums of log P(no) and log P(yes) of those, since a change
        ("p_move", np.float64),
        ("p_rise", np.float64),  # given a move
        ("support", np.float64),
        ("timing", TIMING),
        ("forest", FOREST),
    ],
    align=True,
)


def new() -> Records:
    array = np.zeros(1, RECORD)
    start_market(array[0]["market"])
    start_network(array[0]["network"])
    array["whether"]["trust"] = array["which_way"]["trust"] = 0.5
    array["next_change"]["trust"] = 0.25  # A wrong start costs it a whole run of quotes.
    array["p_move"], array["p_rise"] = 2 / 3, 0.5
    return array


@step
def _blend(
    mixer: Record,
    frequency: float,
    network: float,
    trees: tuple[float, float, float, float],
    moved: float,
    others: tuple[float, float, float, float],
) -> float:
    """The network's answer, corrected by how far each tree differs from it and by other inputs."""
    level = log_odds(frequency) + network
    corrections = weigh(mixer, 0, 1.0, network, moved, moved * network) + weigh(
        mixer,
        1,
        log_odds(trees[0]) - level,
        log_odds(trees[1]) - level,
        log_odds(trees[2]) - level,
        log_odds(trees[3]) - level,
    )
    return guess(mixer, frequency, network + corrections + weigh(mixer, 2, *others))


@step
def _guess_move(model: Record, features: Features, root: Estimate, trees: Estimates) -> float:
    return _blend(
        model.whether,
        root.moves,
        model.network.draft.log_odds[MOVES],
        (trees[0].moves, trees[1].moves, trees[2].moves, trees[3].moves),
        features.conditions.moved,
        (
            features.ahead.very_thin,
            features.behind.very_thin,
            features.conditions.lopsided,
            features.conditions.activity,
        ),
    )


@step
def _guess_way(model: Record, features: Features, root: Estimate, trees: Estimates) -> float:
    answers = model.network.draft.log_odds
    return _blend(
        model.which_way,
        root.rises,
        answers[CONTINUES],
        (trees[0].rises, trees[1].rises, trees[2].rises, trees[3].rises),
        features.conditions.moved,
        (
            features.pressure.imbalance,
            features.behind.log_size - features.ahead.log_size,
            features.pressure.burst_flow,
            answers[NEXT_CONTINUES] - answers[CONTINUES],
        ),
    )


@step
def _weigh_cautiously(mixer: Record, group: int, a: float, b: float, c: float, d: float) -> float:
    return weigh(mixer, group, CAUTION * a, CAUTION * b, CAUTION * c, CAUTION * d)


@step
def _guess_next_change(model: Record, features: Features, p_continues: float) -> float:
    """The sooner a move is due, the more the way of the next quote says of the next change."""
    mixer, pressure, conditions = model.next_change, features.pressure, features.conditions
    way, soon, imbalance = log_odds(p_continues), np.sqrt(model.p_move), pressure.imbalance
    network = model.network.draft.log_odds[NEXT_CONTINUES]
    ahead, behind = features.ahead.log_size, features.behind.log_size
    evidence = (
        _weigh_cautiously(mixer, 0, network, way, soon * way, model.p_move * way)
        + _weigh_cautiously(mixer, 1, imbalance, soon * imbalance, ahead, behind)
        + _weigh_cautiously(mixer, 2, 1.0, soon, conditions.wide, conditions.quick_activity)
        + _weigh_cautiously(
            mixer, 3, pressure.flow, pressure.burst_flow, pressure.change, pressure.round_price
        )
    )
    mixer.draft.frequency, mixer.draft.regression = 0.5, logistic(evidence)
    seen = model.which_way.outcomes / PLAIN_CHANGES
    plain = PLAIN_SHARE * (1.0 - soon) * (1.0 - soon) / (1.0 + seen * seen)
    model.unhedged = logistic((1.0 - plain) * evidence + plain * imbalance)
    return float(0.5 + mixer.trust * (model.unhedged - 0.5))


@step
def _learn_next_quote(model: Record, outcome: int) -> None:
    """`outcome` is 1 if the mid went on the way of its last change, −1 if back, and else 0."""
    count_outcome(model.forest, FLAT + outcome)
    learn_outcome(model.whether, outcome != 0)
    if outcome != 0:
        learn_outcome(model.which_way, outcome > 0)


@step
def _learn_from_draft(model: Record, outcome: int, run_quotes: float) -> None:
    """Until the mid changes, the new guess at the next change stands in for the outcome."""
    mixer, network = model.next_change, model.network
    moved, continued = outcome != 0, 1.0 * (outcome > 0)
    target = continued if moved else mixer.draft.regression
    learn_error(mixer, target - mixer.pending.regression, model.trace)
    if moved:
        # Trust is earned on true outcomes alone, and a run of quotes that share one counts once.
        mean_log = model.run_logs[int(continued)] / run_quotes
        geometric_mean = logistic(mean_log) / logistic(-mean_log)
        follow_trust(mixer, 0.5, geometric_mean, True)
    guessed = network.pending.probabilities
    target = continued if moved else network.draft.probabilities[NEXT_CONTINUES]
    errors = (
        moved - guessed[MOVES],
        moved * (continued - guessed[CONTINUES]),
        NEXT_CHANGE_WEIGHT * (target - guessed[NEXT_CONTINUES]),
    )
    learn_errors(network, errors)


@step
def _keep_drafts(model: Record) -> None:
    mixer, same_run = model.next_change, model.market.still_quotes > 0.0
    for index in range(INPUTS):
        faded = LAMBDA * same_run * model.trace[index] + NEGLIGIBLE
        model.trace[index] = faded + mixer.draft.inputs[index]
    for answer, probability in enumerate((1.0 - model.unhedged, model.unhedged)):
        model.run_logs[answer] = same_run * model.run_logs[answer] + log(probability)
    keep_draft(model.whether)
    keep_draft(model.which_way)
    keep_draft(mixer)
    model.network.pending = model.network.draft


@step
def _guess_all(model: Record) -> float:
    """Draft every guess from the market as it stands. Returns P(the next change is upward)."""
    market, network = model.market, model.network
    features, root = features_of(market), root_estimate(model.forest)
    trees = enter_state(model.forest, market, features, root)
    flatten(features, network.draft.features)
    run_draft(network, (log_odds(root.moves), log_odds(root.rises), 0.0))
    model.p_move, model.support = _guess_move(model, features, root, trees), trees.queues.support
    p_continues = _guess_way(model, features, root, trees)
    model.p_rise = 0.5 + market.direction * (p_continues - 0.5)
    return float(0.5 + market.direction * (_guess_next_change(model, features, p_continues) - 0.5))


@step
def take_quote(model: Record, rule: Record, state: Record, quote: Quote, fresh: bool) -> None:
    """Learn a tick, forecast after it, and fill in the decision's next change and advice.

    A `fresh` quote does not follow the one before, as after a gap or a roll.
    """
    market, decision = model.market, state.feed.decision
    fresh = fresh or not follows_last(market, quote)
    learns, sign = rule.learning and not fresh, 0 if fresh else sign_of_change(market, quote)
    outcome, run_quotes = sign * int(market.direction), market.still_quotes + 1.0
    interval, bid, minus_ask = interval_to(market, quote), market.bid.price, market.ask.price
    if learns:
        _learn_next_quote(model, outcome)
    decision.no_sizes = not follow_quote(market, quote, fresh)
    decision.p_next_up = _guess_all(model)
    if learns:
        _learn_from_draft(model, outcome, run_quotes)
    _keep_drafts(model)
    if rule.scored:
        score_next_change(state.scores.next_change, sign, fresh, decision.p_next_up)

    if market.spread > 0.0:
        if learns:
            unit = 1.0 / market.usual_spread
            bid_rise, ask_rise = market.bid.price - bid, minus_ask - market.ask.price
            change = QuoteChange(interval, bid_rise * unit, ask_rise * unit)
            work_orders(model.timing, change, rule.deadline_ns, rule.delay_ns)
        else:
            drop_orders(model.timing)
        advise(model.timing, decision.p_next_up, wideness(market), decision)


@step
def forecast(model: Record, rule: Record, nodes: Nodes, symbol: int) -> Forecast:
    """The forecast that `take_quote` made."""
    p_move, p_rise = model.p_move, model.p_rise
    return Forecast(p_move * (1.0 - p_rise), 1.0 - p_move, p_move * p_rise, model.support)


@step
def commit(
    model: Record, rule: Record, nodes: Nodes, symbol: int, move: float, time_ns: int
) -> None:
    """`take_quote` has learned the tick already."""


@step
def clear_scratch(model: Record) -> None:
    """Its drafts follow from the ticks alone, so equal states are equal bytes as they are."""


@step
def nodes_needed(model: Record, rule: Record, moves: int) -> int:
    """Its trees have a fixed size, and lie in its record."""
    return 1


def check(model: Record, rule: Record, nodes: Nodes) -> None:
    if not (
        len(nodes) == 1
        and model["network"]["learned"] >= 0
        and (model["forest"]["paths"] < NODES).all()
        and market_is_sound(model["market"])
        and timing_is_sound(model["timing"])
    ):
        raise DataLoss("The stored book model is damaged.")


def counts_after(model: Record, nodes: Nodes, path: tuple[int, ...]) -> Counts | None:
    """Its trees branch on states of the book, so no path of moves leads to a node."""
    return None


def shape(model: Record) -> TreeShape:
    return shape_of_forest(model["forest"])
