"""Ridge regression from one decomposition: its fits, and its cross-validation errors."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import get_lapack_funcs

import solvers.linalg.probes as probes
from solvers.arrays import FloatArray, Indices, Mask, RealArray, column_sizes
from solvers.linalg.witness import Witness
from solvers.method import Solution
from solvers.parallel.threads import each
from solvers.spectral.bases import KernelBasis
from solvers.spectral.filters import RIDGE

_RANKING_TOL = 1e-5  # enough to tell one λ's error from the next


def ridge_on(basis: KernelBasis, Y: FloatArray, lam: FloatArray) -> Solution:
    """The fits to Y at each λ, which may be 0."""
    gains, error = basis.gains(RIDGE, lam), basis.error(RIDGE, lam)
    scales = probes.column_scales(np.square(Y).mean(axis=0))
    # Rounding acts like noise in y, which an interpolant passes on at its own size.
    noise = probes.random_columns(basis.n) / math.sqrt(probes.DRAWS)
    draws = basis.predictor(noise, gains * np.where(error < np.inf, error, 0))
    witness = Witness(draws, scales, np.full(len(lam), math.sqrt(len(scales))))
    return Solution(basis.predictor(Y, gains), error, witness)


def closed_form_errors(
    basis: KernelBasis, Y: FloatArray, lams: FloatArray, tol: float, intercept: bool, gcv: bool
) -> FloatArray:
    """The weighted mean squared error of each column, (k, λ); NaN where rounding would spoil it."""
    errors = np.full((Y.shape[1], len(lams)), np.nan)
    for index in _unspoilt(basis, lams, tol, intercept):
        residuals, complements = _residuals(basis, Y, lams[index], intercept, one_penalty=gcv)
        squares = np.square(residuals / (complements.mean() if gcv else complements))
        errors[:, index] = np.average(squares, axis=0, weights=basis.weights)
    return errors


def disjoint_folds(splits: Sequence[tuple[Indices, Indices]], live: Mask) -> list[Indices]:
    """The held-out rows among the live ones, if each split trains on all the others; or none."""
    folds = []
    for train, held in splits:
        counts = np.bincount(np.arange(len(live))[train], minlength=len(live))
        inside = np.bincount(np.arange(len(live))[held], minlength=len(live))
        if np.any(counts + inside != 1) or np.ptp(inside[live]) != 1:
            return []
        folds.append(np.flatnonzero(inside[live]))
    return folds if sum(map(len, folds)) <= len(live) else []


def fold_errors(
    basis: KernelBasis,
    Y: FloatArray,
    lams: FloatArray,
    tol: float,
    intercept: bool,
    folds: Sequence[Indices],
) -> FloatArray:
    """As `closed_form_errors`, with each fold of the basis's rows predicted from all the others.

    For B = (W^½KW^½ + penalty)⁻¹, a fold's weighted residuals are its block of B, inverted, times
    its part of BW^½Y. That block is often so well conditioned that single precision does.
    """
    U, weights, s = basis.vectors, basis.weights, basis.eigenvalues
    loads, ones = basis.project(Y) * basis.n, (U.T @ basis.roots)[:, 0]
    sizes, squares = column_sizes(loads), np.full((Y.shape[1], len(lams)), np.nan)
    loads /= sizes
    by_precision = [
        (loads.astype(real, copy=False), [U[fold].astype(real, copy=False) for fold in folds])
        for real in (np.float32, np.float64)
    ]

    def score(index: int) -> None:
        total, first = np.zeros(Y.shape[1]), 0
        for f, fold in enumerate(folds):
            penalty = lams[index] * (weights.sum() - weights[fold].sum()) / basis.n
            root = np.sqrt((s[-1] + penalty) / (s + penalty))
            for precision, (V, rows) in list(enumerate(by_precision))[first:]:
                side, scaled = rows[f] * root.astype(V.dtype), V * root.astype(V.dtype)[:, None]
                if intercept:
                    unit = (root * ones / np.linalg.norm(root * ones)).astype(V.dtype)
                    side -= np.outer(side @ unit, unit)
                    scaled -= np.outer(unit, unit @ scaled)
                found, first = _solved_squares(side @ side.T, side @ scaled, tol), precision
                if not np.isnan(found[0]):
                    break
            total += found
        squares[:, index] = total

    each(score, _unspoilt(basis, lams, tol, intercept).tolist())
    return np.asarray(squares * sizes[:, None] ** 2 / sum(weights[fold].sum() for fold in folds))


def _solved_squares(A: RealArray, B: RealArray, tol: float) -> FloatArray:
    """The sum of squares of each column of A⁻¹B; NaN if rounding in their precision spoils it."""
    factor, solve = get_lapack_funcs(("potrf", "potrs"), (A,))
    L, failed = factor(A)
    noise = probes.random_columns(len(A)).astype(A.dtype)
    solved = np.asarray(solve(L, np.hstack([noise, B]))[0], float)
    # Rounding of this size in each entry moves a residual by about so much of itself.
    error = np.finfo(A.dtype).eps * A.diagonal().max() * np.linalg.norm(solved[:, 0])
    sound = not failed and error <= max(tol, _RANKING_TOL)
    return np.asarray(np.square(solved[:, probes.DRAWS :]).sum(axis=0) * (1 if sound else np.nan))


def _unspoilt(basis: KernelBasis, lams: FloatArray, tol: float, intercept: bool) -> Indices:
    spoilt = ~(basis.error(RIDGE, lams) <= max(tol, _RANKING_TOL))
    spoilt |= (lams == 0) & (intercept or basis.rank < len(basis.live))
    return np.flatnonzero(~spoilt)


def _residuals(
    basis: KernelBasis, Y: FloatArray, lam: float, intercept: bool, one_penalty: bool
) -> tuple[FloatArray, FloatArray]:
    """Ridge's residuals and 1 − its leverages, both over the penalty. Their ratio is leave-one-out.

    Without `one_penalty`, the weights of the rows that stay average 1, so the penalty differs from
    row to row. An `intercept` is not penalised.
    """
    U, weights = basis.vectors, basis.weights
    penalties = lam * (weights.sum() - (0 if one_penalty else 1) * weights) / basis.n
    shifted = basis.eigenvalues + penalties[:, None]
    inverse, loads, ones = U / shifted, basis.project(Y) * basis.n, U.T @ basis.roots
    solved, diagonal = inverse @ loads, np.vecdot(inverse, U)[:, None]
    if intercept:
        scaled = ones.T / shifted
        of_ones, total = inverse @ ones, scaled @ ones
        solved -= of_ones * (scaled @ loads) / total
        diagonal -= of_ones**2 / total
    return solved / basis.roots, diagonal
