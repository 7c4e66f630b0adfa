"""How often bounds, matches and orders are misjudged, and what it takes to decide one.

python -m benchmarks.verdicts [STUDIES]

Errors are counted where they are likeliest: with the true mean on the claim's edge at every point
for a contradiction, and just past it at one point for a support.
"""

import sys
from itertools import product

import numpy as np
from scipy.special import stdtrit

from benchmarks import claims
from orchestrator.analysis.inequalities import decide
from orchestrator.analysis.sides import Side, excess
from orchestrator.spec.rounds import ladder

SEEDS, POINTS = (10, 30, 100), (1, 20)
POWER_SEEDS = (10, 20, 100)
BATCH_VALUES = 200_000


def bernoulli(p):
    return lambda rng, size: rng.random(size) < p, p


def poisson(mean):
    return lambda rng, size: rng.poisson(mean, size), mean


def lognormal(sigma):
    return lambda rng, size: rng.lognormal(0, sigma, size), np.exp(sigma**2 / 2)


def some_skewed(rng, size):
    """χ²₁ at every fifth point, and normal at the others."""
    values = rng.normal(size=size)
    return np.where(np.arange(size[1])[:, None] % 5, values + 1, values**2)


# Each law is a way to draw an array of (study, point, seed), and its mean.
LAWS = {
    "Normal": [(lambda rng, size: rng.normal(size=size), 0)],
    "Exponential": [(lambda rng, size: rng.exponential(size=size), 1)],
    "χ², 1 or 4 degrees": [(lambda rng, size, k=k: rng.chisquare(k, size), k) for k in (1, 4)],
    "Lognormal, σ = 0.5 or 1": [lognormal(0.5), lognormal(1)],
    "Bernoulli, 0.01 to 0.93": [bernoulli(p) for p in (0.01, 0.05, 0.3, 0.5, 0.93)],
    "Poisson, 0.05 to 5": [poisson(mean) for mean in (0.05, 0.5, 1, 5)],
    "χ²₁ at a fifth of the points, else normal": [(some_skewed, 1)],
}
HEAVY = {
    "Lognormal, σ = 2": [lognormal(2)],
    "Least squares, n = d + 2": [(claims.LAWS["Least squares, n = d + 2"], 1)],
    "Normal, plus 100 once in 100": [
        (lambda rng, size: rng.normal(size=size) + 100 * (rng.random(size) < 0.01), 1)
    ],
}


def decision(values, edge, signs, looks=1):
    """On the claims sign · (mean - edge) <= 0: one is a bound, and both are a match.

    An `edge` with replicates of its own makes an order.
    """
    values = values.astype(float)
    sides = [Side.of(values), Side(np.broadcast_to(edge, values.shape), edge, edge, {})]
    lost, size = np.zeros(values.shape, bool), np.abs(values.mean(-1))
    with np.errstate(all="ignore"):
        excesses = [excess(sides, (sign, -sign), lost, 0) for sign in signs]
        return decide(excesses, size, exact=False, looks=looks)


def contradicted(rng, law, seeds, points, signs, studies):
    draw, mean = law
    batches = np.array_split(range(studies), -(-studies * points * seeds // BATCH_VALUES))
    draws = (draw(rng, (len(batch), points, seeds)) for batch in batches)
    return sum(decision(values, mean, signs).fails.any(-1).sum() for values in draws) / studies


def supported(rng, law, seeds, sign, studies, noise=0.0):
    """`noise` is that of the other side, relative to the mean."""
    (draw, mean), size = law, (studies, 1, seeds)
    edge = mean * rng.normal(1, noise, size) - sign * 1e-6
    return decision(draw(rng, size), edge, [sign]).holds.mean()


def errors(rng, laws, seeds, studies):
    """The worst shares, over the laws, the directions and the numbers of points."""
    cases = product(laws, POINTS, [(1,), (-1,), (1, -1)])
    orders = product(laws, (1, -1), (0, 0.2))
    return (
        max(contradicted(rng, law, seeds, points, signs, studies) for law, points, signs in cases),
        max(supported(rng, law, seeds, sign, 5 * studies, noise) for law, sign, noise in orders),
    )


def settled(rng, law, seeds, sign, studies, most=1000):
    """The shares contradicted and supported by a first report, or else by settling after it."""
    values, edge, rungs = law[0](rng, (studies, 1, most)), law[1], ladder(seeds, most)
    wrong = np.zeros(2)
    for count, looks in [(seeds, 1), *((rung, len(rungs)) for rung in rungs)]:
        found = decision(values[..., :count], edge, [sign], looks)
        wrong += found.fails.sum(), found.holds.sum()
        values = values[(found.open(most) if looks > 1 else found.undecided)[:, 0]]
        if not len(values):
            break
    return wrong / studies


def gaps(rng, seeds, points, studies):
    """For normal values, the gaps in standard deviations that decide 80% of studies.

    The gap is at every point for a support, and at one for a contradiction. Each comes with that of
    Student's 95% interval, which has a Bonferroni correction for a contradiction.
    """
    values = rng.normal(size=(studies, points, seeds))
    ours, mean = decision(values, 0.0, [1]), values.mean(-1)
    se = values.std(-1, ddof=1) / np.sqrt(seeds)
    t, corrected = stdtrit(seeds - 1, 1 - 0.025 / np.array([1, points]))
    high, low = mean + t * se, mean - corrected * se
    found = [ours.uppers[0].at().max(-1), high.max(-1), ours.lowers[0].at()[:, 0], -low[:, 0]]
    return np.quantile(found, 0.8, axis=1, method="nearest")


def main(studies=1000):
    rng = np.random.default_rng(2024)
    seeds_header = " | ".join(f"{seeds} seeds" for seeds in SEEDS)
    print(f"| Wrongly contradicted / supported | {seeds_header} | 30, settled |\n{'|---' * 5}|")
    for name, laws in (LAWS | HEAVY).items():
        found = [errors(rng, laws, seeds, studies) for seeds in SEEDS]
        found += [np.max([settled(rng, law, 30, s, studies) for law in laws for s in (1, -1)], 0)]
        print(f"| {name} |", *("{:.1%} / {:.1%} |".format(*each) for each in found), flush=True)
    infinite = (claims.LAWS[claims.INFINITE], 1)
    found = [supported(rng, infinite, seeds, 1, 5 * studies) for seeds in SEEDS]
    found += [settled(rng, infinite, 30, 1, 2 * studies)[1]]
    print(f"| {claims.INFINITE} |", *(f"{share:.1%} |" for share in found))
    seeds_header = " | ".join(f"{seeds} seeds" for seeds in POWER_SEEDS)
    print(f"\n| Gap to support / contradict (Student's t) | {seeds_header} |\n|---|---|---|---|")
    for points in (1, 10, 100):
        form = "{:.2f} ({:.2f}) / {:.2f} ({:.2f})"
        found = (form.format(*gaps(rng, seeds, points, studies // 2)) for seeds in POWER_SEEDS)
        print(f"| {points} point{'s' * (points > 1)} | {' | '.join(found)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
