"""Picking the best of many finds noise. These tests say whether that is all that happened."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evaluator_service.core.arithmetic import Floats
from evaluator_service.core.luck_bootstrap import BestOfLuck, weigh
from evaluator_service.core.luck_gains import GainsTable
from evaluator_service.core.luck_selection import deflated_sharpe_ratios, overfitting_probability
from ticktree.challenges import Challenge
from ticktree.results import Luck

MIN_DAYS = 20
SIGNIFICANCE = 0.05


class Trial(NamedTuple):
    """Every approach that was tried on one data set, or on a total, which has no name."""

    dataset: str
    currency: str
    approaches: Sequence[str]
    table: GainsTable
    doubted: Sequence[bool]


class Findings:
    """The evidence of one trial, for the approaches that gained or lost on enough days."""

    def __init__(self, trial: Trial) -> None:
        self._trial, gains = trial, trial.table.over_flat.gains
        self._active_days = np.count_nonzero(gains, axis=0)
        varying = gains.std(axis=0) > 1e-9 * np.abs(gains.mean(axis=0))
        tested = np.flatnonzero(varying & (self._active_days >= MIN_DAYS))
        self._places = {approach: place for place, approach in enumerate(tested.tolist())}
        self._over_flat = weigh(*trial.table.over_flat).of(tested)
        self._over_holding = weigh(*trial.table.over_holding).of(tested)
        self.evidence = self._over_flat.weaker(self._over_holding)
        sound = ~np.array(trial.doubted)[tested]
        self._deflated = deflated_sharpe_ratios(gains[:, tested], sound) if len(tested) else []
        self._overfitting = overfitting_probability(gains[:, tested]) if len(tested) > 1 else None

    def luck_of(self, approach: int, best_of_luck: BestOfLuck, datasets: int) -> Luck:
        trial = self._trial
        luck = Luck(trial.dataset, len(trial.table.periods), len(trial.approaches))
        luck.datasets = datasets
        if (place := self._places.get(approach)) is None:
            active = int(self._active_days[approach])
            luck.too_short = luck.days < MIN_DAYS or 0 < active < MIN_DAYS
            return luck
        scores = np.array([self._over_flat.scores[place], self._over_holding.scores[place]])
        flat, holding = best_of_luck.p_values(scores).tolist()
        luck.approach = trial.approaches[approach]
        luck.deflated_sharpe_ratio = self._deflated[place]
        luck.overfitting_probability = self._overfitting
        luck.spa_p_value = max(flat, holding)
        luck.beats_flat, luck.beats_holding = flat < SIGNIFICANCE, holding < SIGNIFICANCE
        luck.doubted = trial.doubted[approach]
        luck.edge = luck.beats_flat and luck.beats_holding and not luck.doubted
        return luck

    def strongest(self, best_of_luck: BestOfLuck) -> int:
        """The approach with the highest score, unless it is doubted and another has an edge."""
        if not self._places:
            return int(self._active_days.argmax())
        tested, scores = list(self._places), self.evidence.scores
        edges = best_of_luck.p_values(scores) < SIGNIFICANCE
        edges &= ~np.array(self._trial.doubted)[tested]
        return tested[int((np.where(edges, scores, -np.inf) if edges.any() else scores).argmax())]


class LuckTest:
    """One test over all the trials, so that one false edge anywhere is as rare as stated."""

    def __init__(self, trials: Sequence[Trial], seed: int) -> None:
        self._findings = [Findings(trial) for trial in trials]
        self._best_of_luck = BestOfLuck([each.evidence for each in self._findings], seed)
        self._datasets = sum(bool(trial.dataset) for trial in trials)

    def luck(self, trial: int, approach: int | None = None) -> Luck:
        """The verdict on one approach in a trial, or else on the trial's strongest."""
        findings = self._findings[trial]
        if approach is None:
            approach = findings.strongest(self._best_of_luck)
        return findings.luck_of(approach, self._best_of_luck, self._datasets)


def assess_challengers(trials: Sequence[Trial], against: str, seed: int) -> list[Challenge]:
    """Test every other approach against one, allowing for all the challengers and trials."""
    evidence = [weigh(*trial.table.over_other) for trial in trials]
    tested = [np.count_nonzero(each.table.over_other.gains, axis=0) >= MIN_DAYS for each in trials]
    family = [each.of(columns) for each, columns in zip(evidence, tested, strict=True)]
    best_of_luck = BestOfLuck(family, seed)
    return [
        challenge
        for trial, each, long_enough in zip(trials, evidence, tested, strict=True)
        for p_values in [np.where(long_enough, best_of_luck.p_values(each.scores), np.nan)]
        for challenge in _challenges(trial, against, p_values)
    ]


def _challenges(trial: Trial, against: str, p_values: Floats) -> list[Challenge]:
    leads = trial.table.over_other.gains.sum(axis=0).tolist()
    return [
        Challenge(
            approach=approach,
            against=against,
            dataset=trial.dataset,
            currency=trial.currency,
            days=len(trial.table.periods),
            lead=lead,
            p_value=None if np.isnan(p_value) else p_value,
            too_short=bool(np.isnan(p_value)),
            doubted=doubted,
            better=p_value < SIGNIFICANCE and not doubted,
        )
        for approach, lead, p_value, doubted in zip(
            trial.approaches, leads, p_values.tolist(), trial.doubted, strict=True
        )
        if approach != against
    ]
