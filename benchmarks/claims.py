"""How often whole claims are misjudged, at one look and under `settle`.

python -m benchmarks.claims [STUDIES] [KIND...]

The true mean lies on the claim's edge, where either verdict is as good as wrong. These are whole
cubes, judged and extended by the code that a submit runs. By default the kinds are those that
benchmarks.verdicts leaves out.
"""

import sys
from dataclasses import asdict, replace
from itertools import product

import numpy as np
import xarray as xr

from orchestrator.analysis.expectations import judge
from orchestrator.analysis.scope import DONE, SKIPPED, Scope
from orchestrator.analysis.settling import next_round
from orchestrator.spec.reports import ReportSpec
from orchestrator.spec.rounds import Rounds

SIZES, D, MOST = [100, 200, 400, 800], 10, 240


def least_squares(rng, size, n):
    """The variance tr (XᵀX)⁻¹ for n normal rows in D dimensions, by Bartlett's bidiagonal form."""
    column = total = 1 / rng.chisquare(n, size)
    for i in range(1, D):
        column = (1 + column * rng.chisquare(D - i, size)) / rng.chisquare(n - i, size)
        total = total + column
    return total


INFINITE = "Least squares, n = d + 1"
# Each has a mean of 1, but for the last: it is infinite, and the claims put it at 200.
LAWS = {
    "Normal": lambda rng, size: rng.normal(1, 0.2, size),
    "Lognormal, σ = 2": lambda rng, size: rng.lognormal(-2, 2, size),
    "Least squares, n = d + 2": lambda rng, size: least_squares(rng, size, D + 2) / D,
    INFINITE: lambda rng, size: least_squares(rng, size, D + 1) / 200,
}
LAST = {"select": {"n": 800}}
ENDS = "(n == 100 or n == 800)"
# With each claim, the verdict that is right if the mean at n = 800 is infinite.
CLAIMS = {
    "bound": [
        ({"bound": "y <= 1"} | LAST, "contradicted"),
        ({"bound": "y >= 1"} | LAST, "supported"),
    ],
    "match": [({"match": "y", "to": f"1 / {r}"} | LAST, "contradicted") for r in (0.9, 1.1)],
    "lower": [
        ({"lower": "y", "of": {"n": 800}, "than": {"n": 100}}, "contradicted"),
        ({"lower": "y", "of": {"n": 100}, "than": {"n": 800}}, "supported"),
    ],
    "peak": [
        ({"peak": f"y * (1 + {ENDS})", "along": "n", "between": [400, 800]}, "supported"),
        ({"trough": f"y * (2 - {ENDS})", "along": "n", "between": [800, 800]}, "contradicted"),
    ],
    "rate": [
        ({"rate": "y / n", "along": "n", "exponent": -1.1}, "contradicted"),
        ({"rate": "every / n", "along": "n", "exponent": -0.95, "rival": -1.05}, None),
    ],
}


def draw(rng, law, studies, most):
    """`y` has the law at the last size, and is normal at the others. `every` has it at each."""
    every = law(rng, (studies, len(SIZES), most))
    y = np.where(np.array(SIZES)[:, None] == 800, every, rng.normal(1, 0.2, every.shape))
    axes = {"study": [f"s{i:05}" for i in range(studies)], "n": SIZES, "seed": range(most)}
    return xr.Dataset({"y": (list(axes), y), "every": (list(axes), every)}, axes)


def outcomes(scope, claim):
    entry = ReportSpec.model_validate({"expect": [claim]}).expect[0]
    return np.array([str(verdict.verdict) for verdict in judge(scope, entry).verdicts])


def settled(whole, spec, seeds):
    """The cube that rounds would leave, when `whole` has every cell that they could ask for."""
    spec = ReportSpec.model_validate(spec)
    rounds = Rounds("seed", seeds - 1, seeds - 1).settling(seeds, spec.settle or seeds)
    reach = xr.DataArray(rounds.after)
    while True:
        ds = whole.isel(seed=slice(rounds.last + 1))
        cells = xr.ones_like(ds[next(iter(ds))], bool)
        ds = ds.assign(status=(cells * xr.where(ds["seed"] <= reach, DONE, SKIPPED)))
        ds.attrs = {"spec": {"grid": {"seed": list(range(seeds))}}, "rounds": asdict(rounds)}
        wanted = next_round(Scope.of(ds, "seed"), spec, rounds).next
        if (wanted <= reach).all():
            return ds
        reach = np.maximum(reach, wanted)
        rounds = replace(rounds, last=int(reach.max()))


def errors(whole, claims, seeds, infinite, most=None):
    """The worst shares of wrong contradictions and supports, over the claims."""
    shares = []
    for claim, right in claims:
        found = outcomes(Scope.of(whole.isel(seed=slice(seeds)), "seed"), claim)
        if most:  # as a user would: settle what the first report left open
            ds = settled(whole, {"expect": [claim], "settle": most}, seeds)
            later = outcomes(Scope.of(ds, "seed"), claim)
            found = np.where(found == "inconclusive", later, found)
        wrong = [o for o in ("contradicted", "supported") if not (infinite and o == right)]
        shares.append([np.mean(found == o) * (o in wrong) for o in ("contradicted", "supported")])
    return np.max(shares, 0)


def main(studies=200, *kinds):
    settings = [(30, None), (100, None), (30, MOST)]
    print("| Wrongly contradicted / supported | | 30 seeds | 100 seeds | 30, settled |")
    print("|---|---|---|---|---|")
    for kind, (name, law) in product(kinds or ("peak", "rate"), LAWS.items()):
        whole = draw(np.random.default_rng(2025), law, int(studies), MOST)
        found = (errors(whole, CLAIMS[kind], n, name == INFINITE, most) for n, most in settings)
        shares = ("{:.1%} / {:.1%} |".format(*pair) for pair in found)
        print(f"| `{kind}` | {name} |", *shares, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
