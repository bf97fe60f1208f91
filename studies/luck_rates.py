"""How often the tests of luck claim an edge in simulated markets, with and without one.

    python -m studies.luck_rates [--runs 400] [--first-seed 10000] [CASE ...]

A run counts as a claim if any market, portfolio or challenger in it has one. The exit status is 1
if over 5% of the runs of a case with no edge make a claim, or under 95% of those with one.
"""

import argparse
import sys

import numpy as np

from evaluator_service.core.run import evaluate_datasets
from studies.luck_cases import NO_EDGE, TRUE_EDGE, Case

MOST_FALSE_CLAIMS = 0.05
LEAST_TRUE_CLAIMS = 0.95


def count_claims(case: Case, seeds: range) -> int:
    claims = 0
    for seed in seeds:
        datasets = case.simulate(np.random.default_rng([seed, 1]))
        result = evaluate_datasets(datasets, luck=not case.against, against=case.against, seed=seed)
        edges = [each.edge for each in (*result.luck, *result.portfolios)]
        claims += any(edges) or any(challenge.better for challenge in result.challenges)
    return claims


def main() -> int:
    cases = NO_EDGE | TRUE_EDGE
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--first-seed", type=int, default=10_000)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - cases.keys():
        parser.error(f"there is no case called {min(unknown)}")
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)

    print(f"| Simulated case | Is there an edge? | Claims in {len(seeds)} runs | In 100 |")
    print("|---|---|---|---|")
    missed = False
    for name in arguments.cases or cases:
        claims, real = count_claims(cases[name], seeds), name in TRUE_EDGE
        share = claims / len(seeds)
        missed |= share < LEAST_TRUE_CLAIMS if real else share > MOST_FALSE_CLAIMS
        cells = cases[name].description, "yes" if real else "no", claims, f"{100 * share:.1f}"
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
