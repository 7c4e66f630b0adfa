"""Random set-ups, most of them unfriendly, and their risks by other means than the package's.

The fits are dense or banded solves, and the integrals are Gauss's rule in x, on cells that end at
every row and close in on every point where the target is not smooth.
"""

from functools import reduce
from itertools import product

import numpy as np
import scipy.linalg
import scipy.stats

import solvers
from orchestrator.programs.registry import built_in

regression = built_in("regression")

LAWS = {
    "uniform": scipy.stats.uniform(),
    "uniform(0.2, 1.3)": scipy.stats.uniform(0.2, 1.1),
    "density(x ** -0.5)": scipy.stats.beta(0.5, 1),
    "density(x ** 3)": scipy.stats.beta(4, 1),
    "normal(0.5, 0.3)": scipy.stats.norm(0.5, 0.3),
    "normal": scipy.stats.norm(),
    "normal(1.5, 0.5)": scipy.stats.norm(1.5, 0.5),
}
BOUNDED, NORMAL = list(LAWS)[:4], list(LAWS)[4:]


def targets(c):
    """Each is smooth but at x1 = c."""
    return {
        "smooth": "sin(3 * x1) + norm ** 2 / 4",
        "step": f"x1 > {c}",
        "kink": f"abs(x1 - {c})",
        "cusp": f"abs(x1 - {c}) ** 0.3",
        "pole": f"abs(x1 - {c}) ** -0.25",
        "wiggles": "sin(60 * x1)",
        "growth": "exp(2.5 * x1)",
    }


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def set_up(rng):
    d, c = pick(rng, [1] * 16 + [2, 2, 2, 3]), round(rng.uniform(0.25, 0.9), 4)
    laws = pick(rng, [BOUNDED, BOUNDED, NORMAL])
    inputs = pick(rng, laws)
    cell = {"d": d, "seed": int(rng.integers(10**6)), "inputs": inputs}
    if rng.random() < 0.4:
        cell["test_inputs"] = pick(rng, laws)
        if rng.random() < 0.4 and "(0.2" not in inputs + cell["test_inputs"]:
            cell["weights"] = "min(ratio, 1000)"
    kinds = ["smooth", "step", "kink", "growth"] + ["cusp", "pole", "wiggles", "step"] * (d == 1)
    cell["target"] = targets(c)[pick(rng, kinds)]
    cell["noise"] = pick(rng, [0.0, 0.01, 0.5, 3.0])
    if d == 1 and laws is BOUNDED and rng.random() < 0.2:
        cell.pop("weights", None)
        n, lam = int(10 ** rng.uniform(3, 4.6)), 10 ** rng.uniform(-14, -4)
        return cell | {"kernel": "brownian", "n": n, "lam": lam, "noise_draws": 1}, c
    scale = round(10 ** rng.uniform(-1.3, 0) if d == 1 else 10 ** rng.uniform(-0.5, 0.2), 4)
    kernels = [f"gaussian({scale})", "polynomial(3)", *(f"matern({nu}, {scale})" for nu in NUS)]
    cell["kernel"] = pick(rng, kernels + ["gaussian(0.0002)"] * (d == 1))
    cell["n"] = int(10 ** rng.uniform(1, 2.5 if d == 1 else 2))
    cell["lam"] = 10 ** rng.uniform(-9, -1)
    return cell | {"noise_draws": pick(rng, [None, None, 1])}, c


NUS = (0.5, 1.5, 2.5)


def gauss(law, ends, cells, order):
    """Nodes and masses, on cells that end at `ends` too."""
    low, high = law.support() if law.dist.name != "norm" else law.mean() + 13 * law.std() * SIGNS
    edges = np.append(np.linspace(low, high, cells + 1), ends)
    if law.args[:1] == (0.5,) and law.dist.name == "beta":  # its density has a pole at 0
        edges = np.append(edges, 4.0 ** -np.arange(1, 24 if cells > 100 else 9))
    edges = np.unique(np.clip(edges, low, high))
    t, w = np.polynomial.legendre.leggauss(order)
    x = (edges[:-1, None] + np.outer(np.diff(edges), (1 + t) / 2)).ravel()
    masses = np.outer(np.diff(edges), w / 2).ravel() * law.pdf(x)
    return x, masses / masses.sum()


SIGNS = np.array([-1, 1])


def nodes_for(cell, c, X):
    law, d = LAWS[cell.get("test_inputs", cell["inputs"])], cell["d"]
    if d == 1:
        ends = [X[:, 0], c + np.outer(SIGNS, 2.0 ** -np.arange(1, 40)), c]
        if "0.0002" in cell["kernel"]:
            ends.append(X + 2e-4 * np.array([-6, -3, -1.5, 1.5, 3, 6]))
        x, masses = gauss(law, np.concatenate([np.ravel(each) for each in ends]), 1000, 5)
        return x[x != c, None], masses[x != c]
    cells = {2: 60, 3: 12}[d] * (2 if law.dist.name == "norm" else 1)
    axes = [gauss(law, [c] * (axis == 0), cells, 4) for axis in range(d)]
    T = np.stack(np.meshgrid(*(x for x, _ in axes), indexing="ij"), -1).reshape(-1, d)
    masses = reduce(np.kron, [each for _, each in axes])
    kept = masses > 1e-26
    return T[kept], masses[kept]


def brownian_fit(x, y, lam):
    """The fit is linear between the rows, from 0 at 0, and K⁻¹ is tridiagonal."""
    x, y = x[order := np.argsort(x)], y[order]
    stiffness = len(x) * lam / np.diff(x, prepend=0)
    bands = [-stiffness, 1 + stiffness + np.append(stiffness[1:], 0)]
    values = scipy.linalg.solveh_banded(np.array(bands), y)
    return lambda T: np.interp(T[:, 0], np.append(0, x), np.append(0, values))


def risk(cell, c):
    drawn = regression.traits.draw(**cell)
    X, n, (T, masses) = drawn.X, drawn.n, nodes_for(cell, c, drawn.X)
    if cell["kernel"] == "brownian":
        return masses @ (brownian_fit(X[:, 0], drawn.y, cell["lam"])(T) - drawn.truth(T)) ** 2
    roots = np.ones(n) if drawn.weights is None else np.sqrt(drawn.weights)
    factor = scipy.linalg.cho_factor(
        np.outer(roots, roots) * drawn.kernel(X, X) + n * cell["lam"] * np.eye(n)
    )
    total, is_exact = 0.0, cell["noise_draws"] is None
    for start in range(0, len(T), 20_000):
        some, mass = T[start : start + 20_000], masses[start : start + 20_000]
        S = scipy.linalg.cho_solve(factor, roots[:, None] * drawn.kernel(X, some)).T * roots
        squares = (S @ (drawn.truth(X) if is_exact else drawn.y) - drawn.truth(some)) ** 2
        total += mass @ (squares + is_exact * cell["noise"] ** 2 * (S * S).sum(axis=1))
    return total


def predicted_set_up(rng):
    kind, c = pick(rng, ["line"] * 6 + ["circle"] * 3 + ["plane"]), round(rng.uniform(0.3, 0.8), 4)
    cell = {
        "n": int(10 ** rng.uniform(2, 5)),
        "noise": pick(rng, [0.05, 0.5]),
        "record": ["theory"],
    }
    if kind == "circle":
        nu, lam = pick(rng, [0.5, 0.5, 1.5]), 10 ** rng.uniform(-3, 1) / cell["n"]
        target = pick(rng, ["x1", "abs(x1)", f"x1 > {c}"])
        cell |= {"d": 2, "inputs": "sphere", "kernel": f"matern({nu})"}
        return cell | {"target": target, "lam": lam}, c
    laws = pick(rng, [["uniform", "density(x ** 3)", "uniform(0.2, 1.3)"], NORMAL])
    cell |= {"inputs": pick(rng, laws), "test_inputs": pick(rng, laws)}
    if kind == "plane":
        cell |= {"d": 2, "kernel": f"gaussian({1.5 if laws is NORMAL else 0.5})"}
        return cell | {"target": "sin(x1 + x2)", "lam": 10 ** rng.uniform(-4, -2)}, c
    scale = 1.0 if laws is NORMAL else 0.3
    cell["kernel"] = pick(rng, [f"gaussian({scale})", *(f"matern({nu}, {scale})" for nu in NUS)])
    cell["target"] = targets(c)[pick(rng, ["smooth", "step", "kink", "pole", "growth"])]
    return cell | {
        "d": 1,
        "lam": 10 ** rng.uniform(-3.5 if "(0.5" in cell["kernel"] else -6, -2),
    }, c


def prediction(cell, c):
    """The same formulas, on the circle's whole spectrum or on other nodes."""
    drawn, setting = regression.traits.draw(**cell), (cell["n"], cell["lam"], cell["noise"])
    if cell["inputs"] == "sphere":
        angles = 2 * np.pi * np.arange(size := 2**20) / size
        points = np.column_stack([np.cos(angles), np.sin(angles)])
        mu = np.fft.rfft(drawn.kernel(points[:1], points)[0]).real / size
        counts = np.append(1, np.full(size // 2, 2.0))
        norms = np.abs(np.fft.rfft(drawn.truth(points))) / size * np.sqrt(counts)
        if "1.5" in cell["kernel"]:  # beyond this, rounding hides its power law
            mu[500:] = mu[500] * (np.arange(500, len(mu)) / 500) ** -4.0
        return solvers.predict_risk(np.maximum(mu, 0), norms, *setting, multiplicities=counts)
    rules = []
    for law in (LAWS[cell["inputs"]], LAWS[cell["test_inputs"]]):
        if cell["d"] == 1:
            ends = [c, *np.ravel(c + np.outer(SIGNS, 3.0 ** -np.arange(3, 16)))]
            if is_normal := law.dist.name == "norm":
                ends += [*law.mean() + law.std() * np.linspace(-4, 4, 241)]
            x, masses = gauss(law, ends, 50 if is_normal else 240, 3)
            rules.append((x[:, None], masses))
            continue
        x, masses = gauss(law, [], 8, 4)
        if law.dist.name == "norm":
            z, masses = np.polynomial.hermite_e.hermegauss(40)
            x = law.mean() + law.std() * z
        rules.append((np.array(list(product(x, x))), np.kron(masses, masses)))
    (train, p), (test, q) = rules
    nodes, p, q = np.vstack([train, test]), np.append(p, 0 * q), np.append(0 * p, q)
    return solvers.predict_risk_pointwise(
        drawn.kernel, nodes, drawn.truth(nodes), *setting, p=p, q=q
    )
