"""`solve`: check the arguments, run a method, and warn of any λ that missed the tolerance."""

import warnings
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

import solvers.auto as auto
from solvers.arrays import (
    EPS,
    LARGEST,
    FloatArray,
    RealArray,
    column_names,
    floats,
    points,
    real_array,
    require_columns,
    require_positive,
    whole_number,
)
from solvers.fit import AccuracyWarning, Expansion, Fit
from solvers.kernels.base import KernelLike
from solvers.kernels.combined import without_factor
from solvers.kernels.vetting import entry_rounding, vetted
from solvers.problem import MEMORY, Problem
from solvers.rows import LazyRows, lazy

_LARGEST_LOG_LAM = 200.0


def solve(
    kernel: KernelLike,
    X: ArrayLike,
    y: ArrayLike,
    log_lam: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    at: ArrayLike | None = None,
    method: str = "auto",
    tol: float = 1e-6,
    seed: int = 0,
    rank: int | None = None,
    centers: ArrayLike | Literal["uniform"] | None = None,
    memory: float = MEMORY,
    client: Any = None,
) -> Fit:
    """Minimise (1/n) Σ wᵢ (f(xᵢ) − yᵢ)² + λ‖f‖², so that f(x) = K(x, X)(K + nλW⁻¹)⁻¹y.

    Parameters
    ----------
    kernel : Kernel or callable
        Such as `Gaussian(0.3)`, or any function `k(A, B) -> matrix`.
    X : array of shape (n, d)
        Of any real type, perhaps memory-mapped. A vector is n points on a line.
        X, y and weights may be Dask or Zarr arrays, which `fourier` and `nystrom` never gather.
    y : array of shape (n,) or (n, k)
    log_lam : float or sequence of float
        The natural logarithm of λ. At -inf, the fit is the least-squares one of least norm.
    weights : array of shape (n,), optional
        Non-negative, and used as given. A zero drops its row, and n stays.
    at : array of shape (t, d), optional
        The points at which you will predict, or the outermost of them. `tol` and `error` then
        hold there too, however far they are from X.
    method : {"auto", "direct", "nystrom", "blockwise", "mercer", "statespace", "fourier", "primal"}
    tol : float
        The relative error asked of predictions.
    seed : int
        Decides the random pivots.
    rank : int, optional
        Fit the Nyström estimator on this many centres. `error` is then relative to it.
    centers : array of shape (m, d) or "uniform", optional
        The same on these points, or on rows drawn without pivoting.
    memory : float
        The bytes of working memory that the solve may use, beyond the data.
    client : distributed.Client, optional
        A Fourier, Nyström or blockwise solve is spread over its workers.

    Returns
    -------
    Fit

    Warns
    -----
    AccuracyWarning
        Once, listing each λ whose estimated error is above `tol`.

    Examples
    --------
    >>> x = np.linspace(0, 1, 50)
    >>> solvers.solve(solvers.Gaussian(0.3), x, x**2, log_lam=-12).predict([0.5]).round(2)
    array([0.25])
    """
    fit = solve_quietly(
        kernel,
        X,
        y,
        log_lam,
        weights=weights,
        at=at,
        method=method,
        tol=tol,
        seed=seed,
        rank=rank,
        centers=centers,
        memory=memory,
        client=client,
    )
    if not fit.error.max() <= tol:
        warnings.warn(_describe_misses(fit, float(tol)), AccuracyWarning, stacklevel=2)
    return fit


def solve_quietly(
    kernel: KernelLike,
    X: ArrayLike,
    y: ArrayLike,
    log_lam: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    at: ArrayLike | None = None,
    method: str = "auto",
    tol: float = 1e-6,
    seed: int = 0,
    rank: int | None = None,
    centers: ArrayLike | Literal["uniform"] | None = None,
    memory: float = MEMORY,
    client: Any = None,
) -> Fit:
    """`solve` without its warning, for a caller that reads `fit.error` itself."""
    columns, log_lam = column_names(X), _log_lam(log_lam)
    require_columns("at", at, columns)
    require_columns("centers", centers, columns)
    require_positive("tol", tol)
    require_positive("memory", memory)
    rows = None
    if all(lazy(values) is None for values in (X, y, weights)):
        X = sample = points("X", X)
        y = real_array("y", y)
        _require_responses(y.shape, len(X))
        _require_moderate("y", y)
        weights = checked_weights(weights, len(X))
    else:
        rows, y_shape = _lazy_rows(X, y, weights, client)
        X, y = np.broadcast_to(np.nan, (rows.n, rows.d)), np.broadcast_to(np.nan, y_shape)
        weights, sample = None if weights is None else X[:, 0], rows.survey.sample
    unit, factor = without_factor(vetted(kernel, sample))  # so that c·k has every method of k
    problem = Problem(
        kernel=unit,
        X=X,
        y=y.reshape(len(X), -1),
        weights=weights,
        log_lam=log_lam.reshape(-1) - np.log(factor),
        tol=float(tol),
        seed=whole_number("seed", seed, 0),
        memory=int(memory),
        rank=None if rank is None else whole_number("rank", rank, 1),
        centers=_centers(centers, rank, X.shape[1]),
        client=client,
        lazy=rows,
        at=None if at is None or not np.size(at) else floats(points("at", at, X.shape[1])),
    )
    with np.errstate(all="ignore"):  # a λ that fails shows as an infinite error
        parts, error = auto.run(problem, method)
    error = error.reshape(log_lam.shape)
    return Fit(log_lam[()], error[()], parts, problem.d, y.shape[1:], columns)


def _describe_misses(fit: Fit, tol: float) -> str:
    log_lam, error = np.ravel(fit.log_lam), np.ravel(fit.error)
    missed = np.flatnonzero(~(error <= tol))
    listed = ", ".join(f"{log_lam[i]:.4g} (error {error[i]:.1e})" for i in missed[:5])
    more = f" and {len(missed) - 5} more" if len(missed) > 5 else ""
    unsolved = " A λ of infinite error may predict NaN." if np.isinf(error).any() else ""
    return (
        f"{fit.method} missed tol={tol:g} at log_lam = {listed}{more}; see fit.error."
        f"{unsolved} {_remedy(fit)}"
    )


def _remedy(fit: Fit) -> str:
    f = fit._parts[0].predictor
    if isinstance(f, Expansion):
        rounding = entry_rounding(f.kernel, f.centers, len(f.centers))
        if rounding > 100 * EPS:
            return (
                f"The kernel's own values are rounded by about {rounding:.0e}. Centre X, or use "
                "a built-in kernel or a subclass of Radial, whose distances lose no digits."
            )
    return "Try a larger λ or tol, more memory, or another method."


def _lazy_rows(X: Any, y: Any, weights: Any, client: Any) -> tuple[LazyRows, tuple[int, ...]]:
    """The data once a pass has checked it, and the shape of y."""
    X, y = _lazy_or_real("X", X), _lazy_or_real("y", y)
    if X.ndim not in (1, 2) or 0 in X.shape[1:]:
        raise ValueError(f"X must have shape (rows, columns), not {X.shape}.")
    _require_responses(y.shape, X.shape[0])
    if weights is not None:
        _require_weights((weights := _lazy_or_real("weights", weights)).shape, X.shape[0])
    rows = LazyRows(X, y, weights, client)
    _require_moderate("y", rows.largest_y[None])
    checked_weights([rows.largest_weight], 1)
    return rows, y.shape


def _lazy_or_real(name: str, values: Any) -> Any:
    if (array := lazy(values)) is None:
        return real_array(name, values)
    real_array(name, np.empty(0, array.dtype))
    if np.isnan(array.shape).any():
        raise ValueError(f"{name} has chunks of unknown size. Call compute_chunk_sizes() on it.")
    return array


def _require_responses(shape: tuple[int, ...], n: int) -> None:
    if n == 0:
        raise ValueError("X has no rows.")
    if len(shape) not in (1, 2) or shape[0] != n or 0 in shape:
        raise ValueError(f"y must have shape ({n},) or ({n}, k) to match X, not {shape}.")


def _require_weights(shape: tuple[int, ...], n: int) -> None:
    if shape != (n,):
        raise ValueError(f"weights must have shape ({n},) to match X, not {shape}.")


def checked_weights(values: ArrayLike | None, n: int) -> RealArray | None:
    if values is None:
        return None
    weights = real_array("weights", values)
    _require_weights(weights.shape, n)
    if weights.min() < 0:
        raise ValueError(f"weights must not be negative, but one is {weights.min():g}.")
    if not weights.any():
        raise ValueError("weights are all zero, which leaves no data to fit.")
    _require_moderate("weights", weights)
    return weights


def _require_moderate(name: str, values: RealArray) -> None:
    """Sums of their squares must neither overflow nor vanish."""
    if values.dtype.itemsize >= 8 and values.dtype.kind == "f":
        sizes = np.maximum(values.max(axis=0), -values.min(axis=0))
        if np.any((sizes > LARGEST) | ((sizes > 0) & (sizes < 1 / LARGEST))):
            raise ValueError(
                f"{name} must be of a size from {1 / LARGEST:g} to {LARGEST:g}. Rescale it."
            )


def _log_lam(values: ArrayLike) -> FloatArray:
    zero = np.asarray(values, dtype=object) == -np.inf
    log_lam = real_array("log_lam", np.where(zero, 0, values) if zero.any() else values)
    log_lam = np.where(zero, -np.inf, log_lam.astype(np.float64))
    if log_lam.ndim > 1 or log_lam.size == 0:
        raise ValueError(f"log_lam must be a number or a list of them, not shape {log_lam.shape}.")
    if log_lam.max() > _LARGEST_LOG_LAM:
        raise ValueError(
            f"log_lam must be at most {_LARGEST_LOG_LAM:g}, not {log_lam.max():g}. "
            f"It is the logarithm of λ."
        )
    return log_lam


def _centers(
    centers: ArrayLike | None, rank: int | None, d: int
) -> FloatArray | Literal["uniform"] | None:
    if centers is None:
        return None
    if isinstance(centers, str):
        if centers != "uniform":
            raise ValueError(f'centers must be an array of points or "uniform", not {centers!r}.')
        if rank is None:
            raise ValueError('centers="uniform" needs rank=, the number of rows to draw.')
        return "uniform"
    given = floats(points("centers", centers, d))
    if len(given) == 0:
        raise ValueError("centers has no rows.")
    if rank not in (None, len(given)):
        raise ValueError(f"rank={rank} contradicts the {len(given)} centers. Give only one.")
    return given
