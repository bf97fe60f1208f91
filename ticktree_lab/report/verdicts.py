"""An evaluation in sentences. Every judgement is the evaluator's: this file only words it."""

from collections.abc import Collection, Sequence

from ticktree.challenges import Challenge
from ticktree.datasets import Dataset
from ticktree.portfolios import Portfolio
from ticktree.results import BOUNCE, LOOK_AHEAD, WILD_PRICE, Evaluation, Luck, RatedApproach, Report
from ticktree_lab.report.text import amount, listed, money, ordinal, percent

_OBJECTIONS = {BOUNCE: "bid-ask bounce", LOOK_AHEAD: "look-ahead", WILD_PRICE: "a bad print"}
_MOST_REMARKED = 3


def reports_of(evaluation: Evaluation, approach: str) -> list[Report]:
    return [report for report in evaluation.reports if report.approach == approach]


def rated(evaluation: Evaluation, approach: str) -> RatedApproach:
    return next(each for each in evaluation.rating.approaches if each.name == approach)


def market_count(evaluation: Evaluation) -> int:
    return len(evaluation.reports) // len(evaluation.rating.approaches)


def totals(evaluation: Evaluation) -> dict[str, Portfolio]:
    """Each approach's sum over all the markets, largest first, if there are several that add up."""
    markets = market_count(evaluation)
    whole = (each for each in evaluation.portfolios if len(each.net_profits) == markets > 1)
    return {each.approach: each for each in whole}


def rating_choice(evaluation: Evaluation) -> str:
    """Zeman's best approach, or else the nearest to being applicable."""
    rating = evaluation.rating
    return rating.best or rating.nearest or rating.approaches[0].name


def leader(evaluation: Evaluation) -> str:
    """The approach that the verdict and the tables are about.

    It is the rating's best; with none, the largest total that stands; with none, the nearest.
    """
    sound = (name for name, total in totals(evaluation).items() if not total.doubted_markets)
    return evaluation.rating.best or next(sound, rating_choice(evaluation))


def objection_words(objection: str) -> str:
    """An objection that a newer evaluator raises is shown as it comes."""
    return _OBJECTIONS.get(objection, objection)


def costs_words(reports: Sequence[Report]) -> str:
    uncosted = sum(report.before_costs for report in reports)
    if uncosted in (0, len(reports)):
        return "before costs" if uncosted else "after costs"
    return f"(before costs on {uncosted} of them)"


def gain_words(gain: float, currency: str | None = None) -> str:
    if not gain:
        return "breaks even"
    return f"{'gains' if gain > 0 else 'loses'} {money(abs(gain), currency)}"


def outcome(result: Report | Portfolio) -> str:
    return gain_words(result.net_profit, result.currency) if result.trades else "stays flat"


def objection_clause(reports: Sequence[Report]) -> str:
    """Such as "gain of 12.50 on ES is bid-ask bounce", or "" if all of these gains stand."""
    failed = [report for report in reports if report.objection]
    if not failed:
        return ""
    first = failed[0]
    size = f" of {money(first.net_profit, first.currency)}" if len(failed) == 1 else ""
    causes = dict.fromkeys(objection_words(str(report.objection)) for report in failed)
    verb = "is" if all(report.objection == BOUNCE for report in failed) else "looks like"
    return f"gain{size} on {listed([r.dataset for r in failed])} {verb} {' or '.join(causes)}"


def verdict(evaluation: Evaluation) -> str:
    """The answer. If the gain that ranks first is one that fails, it begins with that."""
    name, first = leader(evaluation), evaluation.rating.approaches[0]
    said = [_verdict_on(evaluation, name), *_passed_over(evaluation, name)]
    if first.objection and first.name != name:
        said.insert(0, _ruled_out(evaluation, first.name))
    return " ".join(said)


def _passed_over(evaluation: Evaluation, name: str) -> list[str]:
    """The first applicable approach, where the rating has no best because it is dominated."""
    applicable = next((each for each in evaluation.rating.approaches if each.applicable), None)
    if evaluation.rating.best or not applicable or applicable.name == name:
        return []
    return [f"{applicable.name!r} is applicable, but {dominance_words(evaluation, applicable)}."]


def _ruled_out(evaluation: Evaluation, name: str) -> str:
    return f"{name!r} is ruled out: its {objection_clause(reports_of(evaluation, name))}."


def _verdict_on(evaluation: Evaluation, name: str) -> str:
    approaches = evaluation.rating.approaches
    reports, total = reports_of(evaluation, name), totals(evaluation).get(name)
    facts = f"{_outcome(reports, total)} and {_meets(reports)}"
    efficient = "efficient " * any(each.applicable for each in approaches)
    if objection := objection_clause(reports):
        opening = f"{name!r} is not" if len(approaches) == 1 else f"No {efficient}approach is"
        whose = "its" if len(approaches) == 1 else f"for the nearest, {name!r}, the"
        said = f"{opening} applicable: {whose} {objection}, which no order could earn"
        return f"{said}. On paper it {_meets(reports)}."
    if evaluation.rating.best:
        among = f" the best of {len(approaches):,} approaches and is" if len(approaches) > 1 else ""
        said = f"{name!r} is{among} applicable: it {facts}"
    elif len(approaches) == 1:
        said = f"{name!r} is not applicable: it {facts}"
    elif total:
        who = "the largest total" if total.rank == 1 else "the largest total that stands"
        said = f"No {efficient}approach is applicable: the one with {who}, {name!r}, {facts}"
    else:
        said = f"No {efficient}approach is applicable: the nearest, {name!r}, {facts}"
    return f"{said}{luck_clause(evaluation, reports, total)}."


def _meets(reports: Sequence[Report]) -> str:
    met, count = sum(r.conditions_met for r in reports), sum(len(r.conditions) for r in reports)
    return f"meets all {count} conditions" if met == count else f"meets {met} of {count} conditions"


def _outcome(reports: Sequence[Report], total: Portfolio | None) -> str:
    costs = costs_words(reports)
    if not any(report.trades for report in reports):
        return f"never trades ({costs})" if reports[0].before_costs else "never trades"
    if len(reports) == 1:
        return f"{outcome(reports[0])} on {reports[0].dataset} {costs}"
    if total:
        return f"{outcome(total)} over {len(reports)} markets {costs}"
    gaining = sum(report.net_profit > 0 for report in reports)
    return f"gains on {gaining} of {len(reports)} markets {costs}"


def luck_clause(evaluation: Evaluation, reports: Sequence[Report], total: Portfolio | None) -> str:
    if not evaluation.luck or not any(report.net_profit > 0 for report in reports):
        return ""
    name, unconfirmed = reports[0].approach, "; the tests of luck do not confirm an edge"
    if total:
        return "; the tests of luck find an edge in that total" if total.edge else unconfirmed
    if len(reports) > 1:
        return "" if passes_luck(evaluation, name) else f"{unconfirmed} on every market"
    (luck,) = evaluation.luck
    if not luck.edge:
        return f"{unconfirmed} ({why_no_edge(luck)})"
    return "; the tests of luck find an edge" + f", but in {luck.approach!r}" * (
        luck.approach != name
    )


def passes_luck(evaluation: Evaluation, name: str) -> bool:
    """Whether the tests of luck, if they ran, speak for an approach."""
    total = totals(evaluation).get(name)
    if total and evaluation.luck:
        return total.edge
    return all(each.edge and each.approach == name for each in evaluation.luck)


def why_no_edge(luck: Luck) -> str:
    if luck.too_short:
        return "too few days to tell"
    if luck.doubted:
        return "the strongest gain is ruled out"
    return (
        "not shown to beat holding" if luck.beats_flat and not luck.beats_holding else "may be luck"
    )


def remarks(evaluation: Evaluation, datasets: Sequence[Dataset] = ()) -> list[str]:
    """What a reader should know beside the verdict. Each remark names its approach."""
    name = leader(evaluation)
    filled = {dataset.name for dataset in datasets if dataset.fills is not None}
    said = cautions(repr(name), reports_of(evaluation, name), filled)
    first, *others = evaluation.rating.approaches
    if first.objection and first.name != name:
        said = cautions(repr(first.name), reports_of(evaluation, first.name), filled) + said
    failed = [each.name for each in others if each.objection and each.name != name]
    said += [_ruled_out(evaluation, other) for other in failed[:_MOST_REMARKED]]
    if len(failed) > _MOST_REMARKED:
        said.append(f"The gains of {len(failed) - _MOST_REMARKED:,} more approaches fail too.")
    challenges = [_challenge(each) for each in overall_challenges(evaluation)[:_MOST_REMARKED]]
    return [*said, *other_leaders(evaluation, name), *currency_remarks(evaluation), *challenges]


def cautions(who: str, reports: Sequence[Report], filled: Collection[str] = ()) -> list[str]:
    """What the sceptic's figures say against one approach's gains. `who` names the approach.

    The `filled` markets have real fills, so it is idle to ask there what late ones would do.
    """
    said = []
    for report in (report for report in reports if report.net_profit > 0):
        where = f" on {report.dataset}" if len(reports) > 1 else ""
        if caution := _caution(f"{who}{where}", report, report.dataset in filled):
            said.append(caution)
    if len(said) > _MOST_REMARKED:
        said[_MOST_REMARKED:] = [f"The table of checks shows the other markets of {who}."]
    return said


def needs_prompt_fills(report: Report) -> bool:
    """Whether late fills take most of a gain. That is worth saying, but is no objection."""
    return report.net_profit > max(0, 2 * report.late_net_profit)


def _caution(who: str, report: Report, is_filled: bool) -> str:
    if report.objection == BOUNCE:
        return (
            f"Once {who} pays the spread of about {amount(2 * report.hidden_spread)} that these "
            f"prices bounce across, it {gain_words(report.net_profit_after_spread)}. "
            "Only quotes or real fills can show more."
        )
    if report.objection == LOOK_AHEAD:
        return (
            f"The positions of {who} seem to know a price that had not yet come, so check that "
            f"they are on the right rows. They are on the right side of {percent(report.hit_rate)} "
            f"of the moves. Taken one sample later, the result is {amount(report.late_net_profit)}."
        )
    if report.objection == WILD_PRICE:
        return (
            f"Most of the gain of {who} comes from the last price, which is far from the one "
            "before. A later price that stays there would confirm it."
        )
    if needs_prompt_fills(report) and not is_filled:
        return (
            f"Late fills take most of the gain of {who}: filled one sample late, it "
            f"{gain_words(report.late_net_profit)}."
        )
    if report.holding_profit > report.net_profit and report.trades > 1:
        return (
            f"Simply holding the average position of {who} gains more than its trading does: "
            f"{amount(report.holding_profit)} against {amount(report.net_profit)}."
        )
    return ""


def other_leaders(evaluation: Evaluation, name: str) -> list[str]:
    """Why a table may begin with another approach than `name`, which the verdict is about."""
    said, choice, sums = [], rating_choice(evaluation), totals(evaluation)
    if choice != name and market_count(evaluation) > 1:
        said.append(
            f"Zeman's rating judges market by market and adds nothing up. Its "
            f"{'best' if evaluation.rating.best else 'nearest'}, {choice!r}, "
            f"{_meets(reports_of(evaluation, choice))}{_place(sums, choice)}."
        )
    elif sums and sums[name].rank > 1:
        first = next(iter(sums.values()))
        top = next((each for each in sums.values() if not each.doubted_markets), first)
        place = (
            f"With the markets added up, {name!r} is {ordinal(sums[name].rank)} of {len(sums):,}"
        )
        if top.approach == name:
            said.append(f"{place}, but the larger totals are ruled out.")
        else:
            largest = "The largest total" if top is first else "The largest total that stands"
            said.append(f"{place}. {largest} is that of {top.approach!r}, which {outcome(top)}.")
    said += mfp_leader(evaluation, name)
    tested = {each.approach for each in evaluation.luck if each.approach} - {name}
    if tested:
        said.append(
            f"The table of luck names {listed([repr(each) for each in sorted(tested)])}, because "
            "on each market it picks the steadiest gain, not the largest."
        )
    return said


def mfp_leader(evaluation: Evaluation, name: str) -> list[str]:
    """Why the first by MFP is not the rating's choice, unless the verdict is about it."""
    first, choice = evaluation.rating.approaches[0], rating_choice(evaluation)
    if first.name in (name, choice):
        return []
    why = f"it meets fewer conditions than {choice!r}"
    if first.objection:
        why = f"it is ruled out for {objection_words(first.objection)}"
    elif first.dominated_by:
        why = dominance_words(evaluation, first)
    return [f"The ranking begins with {first.name!r}, which has the highest MFP, but {why}."]


def _place(sums: dict[str, Portfolio], name: str) -> str:
    if name not in sums:
        return ""
    return f", but in total it {outcome(sums[name])}, {ordinal(sums[name].rank)} of {len(sums):,}"


def dominance_words(evaluation: Evaluation, approach: RatedApproach) -> str:
    on_paper = ", on paper" if rated(evaluation, str(approach.dominated_by)).objection else ""
    measure = "c_I" if approach.efficient_by_gain else "gain"
    return f"{approach.dominated_by} dominates it in {measure}{on_paper}"


def currency_remarks(evaluation: Evaluation) -> list[str]:
    currencies = list(dict.fromkeys(each.currency or "none" for each in evaluation.portfolios))
    if len(currencies) < 2:
        return []
    return [f"The markets' currencies ({listed(currencies)}) have no rates, so are not added up."]


def overall_challenges(evaluation: Evaluation) -> list[Challenge]:
    """Each challenger's test on the total, or else on the only market."""
    alone = market_count(evaluation) == 1
    return [each for each in evaluation.challenges if bool(each.dataset) == alone]


def challenge_answer(challenge: Challenge) -> str:
    if challenge.better:
        return "yes"
    if challenge.too_short:
        return "too few days to tell"
    if challenge.doubted:
        return "no order could earn the gain"
    return "may be luck" if challenge.lead > 0 else "no"


def _challenge(challenge: Challenge) -> str:
    side = "ahead of" if challenge.lead >= 0 else "behind"
    lead = money(abs(challenge.lead), challenge.currency)
    said = f"{challenge.approach!r} is {lead} {side} {challenge.against!r}"
    if challenge.better:
        return f"{said}, which is more than luck."
    if challenge.lead <= 0:
        return f"{said}."
    return f"{said}, but is not shown to be better ({challenge_answer(challenge)})."
