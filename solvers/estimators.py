"""Kernel ridge regression as scikit-learn estimators."""

import dataclasses
import warnings
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.model_selection import KFold, LeaveOneOut, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted, validate_data

from solvers.arrays import FloatArray, Indices, RealArray, floats, real_array
from solvers.fit import AccuracyWarning, Fit, Part
from solvers.kernels.base import Kernel, KernelLike, as_kernel
from solvers.kernels.gaussian import Gaussian
from solvers.kernels.vetting import vetted
from solvers.method import Predictor
from solvers.posterior import posterior_std
from solvers.problem import MEMORY
from solvers.solving import checked_weights, solve
from solvers.spectral.bases import KernelBasis, decomposition_bytes
from solvers.spectral.filters import RIDGE
from solvers.spectral.monomials import monomial_count
from solvers.spectral.ridge import closed_form_errors, disjoint_folds, fold_errors, ridge_on
from solvers.validation import Selection, held_out_loss

_LAMS = np.logspace(-8, 1, 28)
_STD_TOL = 1e-3  # a subtraction loses digits, and a standard deviation needs few


class _Training(NamedTuple):
    """Checked rows, with a decomposition on them if one is at hand."""

    X: RealArray
    y: RealArray
    weights: RealArray | None
    basis: KernelBasis | None = None

    @property
    def scaled_weights(self) -> FloatArray:
        """The weights at mean 1, so that an integer weight equals repeated rows."""
        w = self.weights
        return np.ones(len(self.X)) if w is None else floats(w / w.mean(dtype=float))


class _Regressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    # For subclasses without these, and for models that were pickled without them.
    fit_intercept = False
    lam_per_target = False
    intercept_: Any = 0.0
    _rows: tuple[Kernel, FloatArray, FloatArray, bool] | None = None  # for `return_std`

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The fitted function at X, of shape (len(X),) or (len(X), k).

        With `return_std`, also the standard deviation of f(X), in the same shape, under the
        posterior of a Gaussian process with this kernel and noise of variance nλ/wᵢ.
        """
        check_is_fitted(self)
        rows = _dense(validate_data(self, X, reset=False, accept_sparse="csr"))
        values = np.asarray(self.fit_.predict(rows) + self.intercept_)
        return (values, self._std(floats(rows)).reshape(values.shape)) if return_std else values

    def _std(self, T: FloatArray) -> FloatArray:
        if self._rows is None:
            raise ValueError(
                "return_std needs the training rows, which this model did not keep. "
                "Fit it again, with `memory` at least 16 times their size."
            )
        kernel, X, weights, intercept = self._rows
        groups = self.fit_.groups if isinstance(self.fit_, FitsByTarget) else [(..., self.fit_)]
        std, fixed = np.empty((len(T), *(self.fit_._y_shape or (1,)))), self.rank is not None
        for columns, fit in groups:
            options = {name: getattr(self, name) for name in ("method", "tol", "seed", "memory")}
            options["centers"] = fit.centers if fixed or self.centers is not None else None
            lam = float(np.exp(fit.log_lam))
            found, error = posterior_std(kernel, X, weights, lam, T, intercept, **options)
            std[:, columns] = found[:, None]
            if error > max(self.tol, _STD_TOL):
                message = f"The standard deviation may be off by {error:.1e} of itself. Raise λ."
                warnings.warn(message, AccuracyWarning, stacklevel=3)
        return std

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. A kernel's fields are reached like `kernel__length_scale`."""
        nested = [name for name in params if name.startswith("kernel__")]
        fields = {name.removeprefix("kernel__"): params.pop(name) for name in nested}
        super().set_params(**params)
        if fields:
            kernel: Any = self._kernel()
            known = dataclasses.fields(kernel) if dataclasses.is_dataclass(kernel) else ()
            if hasattr(kernel, "set_params"):
                kernel.set_params(**fields)
            elif unknown := set(fields) - {field.name for field in known}:
                raise ValueError(f"The kernel {kernel!r} has no parameter {min(unknown)!r}.")
            else:
                self.kernel: KernelLike | None = dataclasses.replace(kernel, **fields)
        return self

    def _kernel(self) -> KernelLike:
        if isinstance(self.kernel, str):
            raise ValueError(
                f"kernel must be like Gaussian(1.0), or a function k(A, B), not {self.kernel!r}. "
                "For a precomputed matrix K, give row numbers as X and the kernel "
                "lambda A, B: K[A.astype(int), B.astype(int).T]."
            )
        return Gaussian() if self.kernel is None else self.kernel

    def _checked(self, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None) -> _Training:
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, accept_sparse="csr")
        n = np.shape(X)[0]
        weights = np.full(n, weights) if isinstance(weights, Real) else weights
        return _Training(_dense(X), _dense(y), checked_weights(weights, n))

    def _solve(self, data: _Training, lam: ArrayLike) -> Fit:
        X, y, weights, basis = data
        with np.errstate(divide="ignore"):
            log_lam = np.log(lam)
        if basis is not None and basis.error(RIDGE, lams := np.ravel(lam)).max() <= self.tol:
            solution = ridge_on(basis, floats(y).reshape(len(y), -1), lams)
            part = Part.of("direct", solution, np.arange(len(lams)), self.tol)
            error = solution.error.reshape(np.shape(lam))[()]
            return Fit(log_lam, error, [part], X.shape[1], y.shape[1:], None)
        weights = None if weights is None else data.scaled_weights
        names = ("method", "tol", "seed", "rank", "centers", "memory")
        options = {name: getattr(self, name) for name in names}
        return solve(self._kernel(), X, y, log_lam, weights=weights, **options)

    def _with_intercept(self, data: _Training, lams: FloatArray) -> tuple[Predictor, FloatArray]:
        """The fits at each λ with a constant that is not penalised, and those constants, (k, λ).

        The constant is the one that leaves the residuals a weighted mean of 0.
        """
        if not lams.all():
            raise ValueError("At λ = 0 the intercept is not determined. Give a small positive λ.")
        X, y, weights, _ = data
        level = np.average(y, axis=0, weights=weights)
        Y = np.column_stack([y - level, np.ones(len(y))])
        fit = self._solve(data._replace(y=Y), lams)
        residuals = Y[:, :, None] - fit.predict(X)
        means = np.average(residuals, axis=0, weights=weights)
        spread = np.sqrt(np.average(residuals[:, -1] ** 2, axis=0, weights=weights))
        if np.any((fit.error <= self.tol) & ~(fit.error * spread <= 10 * self.tol * means[-1])):
            message = f"λ = {lams.min():g} is too small to tell the intercept. Raise it."
            warnings.warn(message, AccuracyWarning, stacklevel=4)
        constants = means[:-1] / means[-1]

        def predict(T: FloatArray) -> FloatArray:
            values = fit.predict(T)
            return np.asarray(level[..., None] + values[:, :-1] + constants * (1 - values[:, -1:]))

        return predict, constants + level[..., None]

    def _fit_at(self, data: _Training, lam: float | FloatArray) -> Self:
        """`lam` is a number, or has one for each column of y."""
        X, y = data.X, data.y
        groups, constants = [], np.zeros(y.shape[1:])
        for one in np.unique(lam).astype(float):
            columns: Any = np.flatnonzero(lam == one) if np.ndim(lam) else ...
            own = y[:, columns]
            if self.fit_intercept:
                found = self._with_intercept(data._replace(y=own), np.array([one]))[1]
                constants[columns] = found.reshape(own.shape[1:])
                own = own - constants[columns]
            groups.append((columns, fit := self._solve(data._replace(y=own), one)))
            if np.isnan(fit.predict(X[:1])).any():
                raise ValueError(f"lam={one:g} is too small to solve for these data. Raise it.")
        self.fit_: Fit | FitsByTarget = FitsByTarget(groups, y.shape[1:]) if np.ndim(lam) else fit
        self.intercept_, self._rows = constants[()] if self.fit_intercept else 0.0, None
        if 16 * 8 * X.size <= self.memory:
            rows = np.array(X, float), data.scaled_weights
            self._rows = as_kernel(self._kernel()), *rows, bool(self.fit_intercept)
        return self


@dataclasses.dataclass(frozen=True, eq=False)
class FitsByTarget:
    """For each λ that was chosen, the columns of y that chose it, and their `Fit`."""

    groups: list[tuple[Indices, Fit]]
    _y_shape: tuple[int, ...]

    @property
    def error(self) -> float:
        return float(max(fit.error for _, fit in self.groups))

    @property
    def method(self) -> str:
        return "+".join(dict.fromkeys(fit.method for _, fit in self.groups))

    def predict(self, T: RealArray) -> FloatArray:
        values = np.empty((len(T), *self._y_shape))
        for columns, fit in self.groups:
            values[:, columns] = fit.predict(T)
        return values


def _dense(array: Any) -> RealArray:
    return np.asarray(array.toarray() if hasattr(array, "toarray") else array)


class KernelRidge(_Regressor):
    """Minimise Σ wᵢ (f(xᵢ) − yᵢ)² / Σ wᵢ + λ‖f‖², with λ = `lam`.

    Parameters
    ----------
    kernel : Kernel or callable, optional
        By default `Gaussian()`.
    lam : float
        λ ≥ 0. scikit-learn's `alpha` is n·`lam`. At 0, the fit is the one of least norm.
    fit_intercept : bool
        Whether to add a constant to f, which is not penalised.
    method, tol, seed, rank, centers, memory
        As in `solve`.

    Attributes
    ----------
    fit_ : Fit
        The solution, with its `error` and `method`.
    intercept_ : float or array of shape (k,)

    Examples
    --------
    >>> X = np.linspace(0, 1, 50)[:, None]
    >>> model = solvers.KernelRidge(solvers.Gaussian(0.3), lam=1e-6).fit(X, X[:, 0] ** 2)
    >>> model.predict([[0.5]]).round(2)
    array([0.25])
    """

    def __init__(
        self,
        kernel: KernelLike | None = None,
        lam: float = 1e-3,
        *,
        method: str = "auto",
        tol: float = 1e-6,
        seed: int = 0,
        rank: int | None = None,
        centers: ArrayLike | None = None,
        memory: float = MEMORY,
        fit_intercept: bool = False,
    ) -> None:
        self.kernel = kernel
        self.fit_intercept = fit_intercept
        self.lam = lam
        self.method = method
        self.tol = tol
        self.seed = seed
        self.rank = rank
        self.centers = centers
        self.memory = memory

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """X is (n, d), y is (n,) or (n, k), and `sample_weight` is (n,)."""
        if not (isinstance(self.lam, Real) and 0 <= float(self.lam) < np.inf):
            raise ValueError(f"lam must be a finite number, at least 0, not {self.lam!r}.")
        return self._fit_at(self._checked(X, y, sample_weight), self.lam)


class KernelRidgeCV(_Regressor):
    """`KernelRidge` at the λ of least cross-validated squared error, from one path for each fold.

    Parameters
    ----------
    kernel : Kernel or callable, optional
        By default `Gaussian()`.
    lams : sequence of float, optional
        The λ to choose from. By default three a decade, from 1e-8 to 10.
    cv : int, splitter, "loo" or "gcv"
        A number of folds, shuffled by `seed`; any scikit-learn splitter; leave-one-out; or
        generalised cross-validation. The last two, and `LeaveOneOut()`, are in closed form.
    fit_intercept : bool
        As in `KernelRidge`.
    lam_per_target : bool
        Whether each column of y chooses its own λ.
    method, tol, seed, rank, centers, memory
        As in `solve`.

    Attributes
    ----------
    lam_ : float, or array of shape (k,) with `lam_per_target`
        The λ that was chosen.
    lams_, cv_errors_ : array of shape (lams,)
        Each λ, and its weighted mean squared error on the held-out rows. With `lam_per_target`,
        the errors have shape (k, lams).
    fit_ : Fit
        The solution on all the rows. With `lam_per_target`, it has the `method` and the worst
        `error` of the fits in its `groups`.

    Examples
    --------
    >>> X = np.linspace(0, 1, 50)[:, None]
    >>> solvers.KernelRidgeCV(solvers.Gaussian(0.3), lams=[1e-6, 1]).fit(X, X[:, 0] ** 2).lam_
    1e-06
    """

    def __init__(
        self,
        kernel: KernelLike | None = None,
        lams: ArrayLike | None = None,
        *,
        cv: Any = 5,
        method: str = "auto",
        tol: float = 1e-6,
        seed: int = 0,
        rank: int | None = None,
        centers: ArrayLike | None = None,
        memory: float = MEMORY,
        fit_intercept: bool = False,
        lam_per_target: bool = False,
    ) -> None:
        self.kernel = kernel
        self.fit_intercept = fit_intercept
        self.lam_per_target = lam_per_target
        self.lams = lams
        self.cv = cv
        self.method = method
        self.tol = tol
        self.seed = seed
        self.rank = rank
        self.centers = centers
        self.memory = memory

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """As for `KernelRidge`. `groups` goes to the splitter."""
        lams = real_array("lams", _LAMS if self.lams is None else self.lams).astype(float)
        if lams.ndim != 1 or not lams.size or lams.min() < 0:
            raise ValueError(f"lams must be a list of numbers, at least 0, not {self.lams!r}.")
        data = self._checked(X, y, sample_weight)
        by_target, basis = self._cross_validated(data, groups, lams)
        own = self.lam_per_target and data.y.ndim == 2
        errors = by_target if own else by_target.mean(axis=0)
        if np.isnan(errors).all(axis=-1).any():
            raise ValueError("No λ in lams could be solved and scored. Give larger ones.")
        best = lams[np.nanargmin(errors, axis=-1)]
        self.lams_, self.cv_errors_, self.lam_ = lams, errors, best if own else float(best)
        return self._fit_at(data._replace(basis=basis), self.lam_)

    def get_metadata_routing(self) -> Any:
        """As in scikit-learn. `groups` is requested if the splitter requests it."""
        request = super().get_metadata_routing()
        if request.fit.requests["groups"] is None:
            wanted = get_routing_for_object(self.cv).split.requests.get("groups")
            request.fit.add_request(param="groups", alias=wanted or False)
        return request

    def _cross_validated(
        self, data: _Training, groups: ArrayLike | None, lams: FloatArray
    ) -> tuple[FloatArray, KernelBasis | None]:
        """The errors, (k, λ), and the decomposition that gave them, if one did."""
        name = self.cv if isinstance(self.cv, str) else None
        if name not in (None, "loo", "gcv"):
            raise ValueError(f'cv must be a number, a splitter, "loo" or "gcv", not {name!r}.')
        cv = LeaveOneOut() if name else self.cv
        cv = KFold(cv, shuffle=True, random_state=self.seed) if isinstance(cv, Integral) else cv
        X, y, weights, _ = data
        Y, scaled = y.reshape(len(X), -1), data.scaled_weights
        errors, basis = np.full((Y.shape[1], len(lams)), np.nan), None
        splits = check_cv(cv).split(X, y, groups)
        needed = 2 * decomposition_bytes(len(X)) + 48 * Y.size
        exact = self.method in ("auto", "direct") and self.rank is None and self.centers is None
        decomposes = exact and needed <= self.memory
        options = floats(Y), lams, self.tol, self.fit_intercept
        if type(cv) is LeaveOneOut and decomposes:
            if np.count_nonzero(scaled) < 2:
                raise ValueError("Leaving a row out needs two of positive weight, not 1 sample.")
            basis = KernelBasis(vetted(self._kernel(), X), floats(X), scaled)
            errors = closed_form_errors(basis, *options, gcv=name == "gcv")
        elif name == "gcv":
            raise ValueError(
                'cv="gcv" needs method="direct" or "auto", no rank= or centers=, and '
                f"memory={1.01 * needed:.2e}."
            )
        elif decomposes and self._has_many_targets(X, errors.shape):
            folds = disjoint_folds(splits := list(splits), scaled > 0)
            if folds:
                basis = KernelBasis(vetted(self._kernel(), X), floats(X), scaled)
                errors = fold_errors(basis, *options, folds)

        def fit(train: Selection) -> Predictor:
            rows = _Training(X[train], y[train], None if weights is None else weights[train])
            if self.fit_intercept:
                return self._with_intercept(rows, lams[left])[0]
            return self._solve(rows, lams[left]).predict

        if (left := np.isnan(errors).any(axis=0)).any() and name == "gcv":
            message = f"GCV is lost to rounding at λ ≤ {lams[left].max():g}, which are left out."
            warnings.warn(message, AccuracyWarning, stacklevel=3)
        elif left.any():
            errors[:, left] = held_out_loss(fit, X, y, splits, weights, by_column=True)
        return errors, basis

    def _has_many_targets(self, X: RealArray, shape: tuple[int, ...]) -> bool:
        """Whether one decomposition is quicker than a path for each fold."""
        (n, d), (k, lams) = X.shape, shape
        monomials = monomial_count(as_kernel(self._kernel()), d) or n
        return k > 1 and 4 * k * lams > n and 2 * monomials > n
