"""The built-in estimators of `transfer`. Each gives predictions, and outputs that describe them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from orchestrator.experiments.sobolev.basis_expansion import fit_b_splines, fit_cosines
from orchestrator.experiments.sobolev.sample import TransferSample
from orchestrator.streams import stream
from solvers.arrays import FloatArray
from solvers.transfer.adaptive import Adaptive, Chosen
from solvers.transfer.paths import Ridge
from solvers.transfer.phases import Predictor, guarded, two_phase

Learner = Callable[[FloatArray, FloatArray], Chosen]

EXPANSIONS = {"fbe_fourier": fit_cosines, "fbe_bspline": fit_b_splines}
_OTL_LOG_LAMS = np.log(10) * np.arange(-8, 1.1, 0.5)


@dataclass(frozen=True, eq=False)
class Transferred:
    """`phases` holds the kernel fits, under the suffix of the outputs that describe them."""

    predict: Predictor
    source: Predictor | None = None
    phases: dict[str, Chosen] = field(default_factory=dict)
    share: FloatArray | float = np.nan
    others: tuple[Chosen, ...] = ()


def validated_lambda(ridge: Ridge, refit: bool) -> Adaptive:
    """The learner of `otl`, whose candidates are values of log λ."""
    return Adaptive(
        ridge,
        C=np.zeros(1),
        candidates=lambda n, d: _OTL_LOG_LAMS,
        refit=refit,
        schedule=lambda C, log_lam, n, d: C + log_lam,
    )


def fit_transfer(estimator: str, learn: Learner, sample: TransferSample, seed: int) -> Transferred:
    X, y = sample.X, sample.y
    if estimator in EXPANSIONS:
        expand = EXPANSIONS[estimator]
        expansion = expand(sample.X_source, sample.y_source)
        return Transferred(two_phase(expand, expansion, X, y), expansion)
    if estimator in ("target_only", "pooled"):
        if estimator == "pooled":  # shuffled, or one half would hold all of the target's rows
            sizes = len(X), len(sample.X_source)
            order = stream(seed, "pool", *sizes).permutation(sum(sizes))
            X = np.concatenate([X, sample.X_source])[order]
            y = np.concatenate([y, sample.y_source])[order]
        alone = learn(X, y)
        return Transferred(alone, phases={"": alone})

    source = learn(sample.X_source, sample.y_source)
    if estimator == "source_only":
        return Transferred(source, source, {"_source": source})
    if estimator == "guarded":
        mixed = guarded(learn, source, X, y)
        phases = {"_source": source, "": mixed.transferred.offset}
        return Transferred(mixed, source, phases, mixed.share, (mixed.alone,))
    both = two_phase(learn, source, X, y)
    return Transferred(both, source, {"_source": source, "": both.offset})
