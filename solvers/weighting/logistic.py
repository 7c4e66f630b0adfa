"""The log density ratio as a quadratic zᵀAz, by logistic regression of target against source.

With z = (1, x), the pair (i, j) names the term zᵢzⱼ: the intercept, a linear term, a square or a
product. The model is exact for two Gaussians. A term that the ratio does not need only adds noise
to the weights, so terms enter when a score test finds them, each under a Gaussian prior as wide
as the evidence for it.

Where most terms are needed, two fitted Gaussians give the same quadratic with less variance. Their
ratio is used if it tells target from source as well, to within chance.
"""

from contextlib import suppress

import numpy as np
from scipy.special import chdtri, expit

from solvers.arrays import FloatArray, Indices, Mask, spans

LEVEL = 0.02  # of each score test
MAX_ROUNDS = 4
MAX_TERMS = 600
MAX_FEATURES_WITH_PRODUCTS = 100
ROWS_PER_FEATURE = 50  # to trust a covariance matrix
BLOCK_ROWS = 1024  # fresh memory for whole arrays would cost more than the arithmetic


def logistic_log_ratio(X: FloatArray, X_target: FloatArray) -> FloatArray:
    """log(target density / source density) at the rows of X, up to a constant."""
    Z = _whitened(np.concatenate([X, X_target]))
    is_target = np.arange(Z.shape[1]) >= len(X)
    A = np.zeros((len(Z), len(Z)))
    A[0, 0] = np.log(len(X_target) / len(X))
    prior_variance = np.zeros_like(A)
    prior_variance[0, 0] = np.inf
    logit = np.full(Z.shape[1], A[0, 0])

    for _ in range(MAX_ROUNDS):
        found = _terms_found(Z, is_target - expit(logit), prior_variance == 0)
        if not found.any():
            break
        prior_variance += found
        terms = np.nonzero(prior_variance)
        A[terms], logit = _newton(Z, is_target, terms, A[terms], 1 / prior_variance[terms], logit)

    fitted_terms = np.count_nonzero(prior_variance)
    plentiful = min(len(X), len(X_target)) >= ROWS_PER_FEATURE * X.shape[1]
    if plentiful and 2 * fitted_terms > len(A) * (len(A) + 1) / 2:
        source, target = Z[1:, : len(X)], Z[1:, len(X) :]
        with suppress(np.linalg.LinAlgError):  # a flat sample has no Gaussian density
            gaussian = _log_gaussian(target, Z[1:]) - _log_gaussian(source, Z[1:])
            if _log_loss(gaussian, is_target) < _log_loss(logit, is_target) + fitted_terms / 2:
                return gaussian[: len(X)]
    return logit[: len(X)]


def _log_gaussian(sample: FloatArray, at: FloatArray) -> FloatArray:
    """The log of the sample's size times its fitted density. Points are columns."""
    root = np.linalg.cholesky(np.atleast_2d(np.cov(sample)))
    scores = np.linalg.inv(root) @ (at - sample.mean(axis=1, keepdims=True))
    height = np.log(sample.shape[1]) - np.log(root.diagonal()).sum()
    values: FloatArray = height - np.einsum("in,in->n", scores, scores) / 2
    return values


def _log_loss(logit: FloatArray, is_target: Mask) -> float:
    against = np.where(is_target, -logit, logit)
    softplus = np.maximum(against, 0) + np.log1p(np.exp(-np.minimum(np.abs(against), 700)))
    return float(softplus.sum())


def _whitened(X: FloatArray) -> FloatArray:
    """z for each row, as columns. The symmetric whitening keeps each feature nearest to itself."""
    Z = np.ones((X.shape[1] + 1, len(X)))
    Z[1:] = X.T
    features = Z[1:]
    if len(X) >= ROWS_PER_FEATURE * len(features):
        variances, axes = np.linalg.eigh(features @ features.T / len(X))
        axes, variances = axes[:, variances > 1e-10], variances[variances > 1e-10]
        features[:] = (axes / np.sqrt(variances)) @ axes.T @ features
    return Z


def _terms_found(Z: FloatArray, residual: FloatArray, free: Mask) -> FloatArray:
    """The prior variance of each free term that the residuals call for, and 0 for the others.

    Within each kind of term, one stands out alone or many are raised together. A statistic of
    1 + s means a squared coefficient near s / information.
    """
    statistic, information = _score_tests(Z, residual)
    rows, columns = np.indices(free.shape)
    kinds = [(rows == 0) & (columns > 0), (rows > 0) & (rows == columns)]
    if len(Z) - 1 <= MAX_FEATURES_WITH_PRODUCTS:
        kinds.append((rows > 0) & (rows < columns))

    signal = np.zeros_like(statistic)
    for kind in kinds:
        tested = kind & free & (information > 0)
        if not tested.any():
            continue
        alone = tested & (statistic > chdtri(1, LEVEL / tested.sum()))
        signal[alone] = statistic[alone] - 1
        rest = tested & ~alone
        if rest.any() and statistic[rest].sum() > chdtri(rest.sum(), LEVEL):
            signal[rest] = statistic[rest].mean() - 1

    room = MAX_TERMS - np.count_nonzero(~free)
    signal.flat[np.argsort(-statistic * (signal > 0), axis=None)[room:]] = 0
    return signal / np.where(signal > 0, information, 1)


def _score_tests(Z: FloatArray, residual: FloatArray) -> tuple[FloatArray, FloatArray]:
    """For each centred term t: (Σ r·t)² / Σ (r·t)², which is χ² if it is not needed; Σ (r·t)²."""
    mean = Z @ Z.T / Z.shape[1]
    score, cross, uncentred = -mean * residual.sum(), np.zeros_like(mean), np.zeros_like(mean)
    for rows in spans(Z.shape[1], BLOCK_ROWS):
        scaled = Z[:, rows] * residual[rows]
        score += scaled @ Z[:, rows].T
        cross += scaled @ scaled.T
        scaled *= Z[:, rows]
        uncentred += scaled @ scaled.T
    information = uncentred - 2 * mean * cross + mean**2 * (residual @ residual)
    information[information < 1e-9 * uncentred] = 0  # a constant term, such as a squared sign
    return score**2 / np.where(information > 0, information, np.inf), information


def _newton(
    Z: FloatArray,
    is_target: Mask,
    terms: tuple[Indices, ...],
    coef: FloatArray,
    penalty: FloatArray,
    logit: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """The posterior mode and its logits, by damped Newton steps from `coef` and its `logit`."""

    def objective(coef: FloatArray, logit: FloatArray) -> float:
        return _log_loss(logit, is_target) + float(penalty @ coef**2) / 2

    value = objective(coef, logit)
    for _ in range(100):
        p = expit(logit)
        gradient, hessian = penalty * coef, np.diag(penalty)
        for rows in spans(Z.shape[1], BLOCK_ROWS):
            block = Z[terms[0], rows]
            block *= Z[terms[1], rows]
            gradient += block @ (p[rows] - is_target[rows])
            block *= np.sqrt(p[rows] * (1 - p[rows]))
            hessian += block @ block.T
        step = np.linalg.solve(hessian, gradient)
        form = np.zeros((len(Z), len(Z)))
        form[terms] = step
        change = np.einsum("in,in->n", form @ Z, Z)

        size = 1.0
        while (lower := objective(coef - size * step, logit - size * change)) > value:
            if (size := size / 2) < 1e-9:
                return coef, logit
        coef, logit, value = coef - size * step, logit - size * change, lower
        if step @ gradient < 0.1:  # that step was a third of a standard error at most
            break
    return coef, logit
