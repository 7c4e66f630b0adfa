"""The period, the modes and the preconditioner that a problem should need, and their cost."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solvers.arrays import EPS, FloatArray, Mask
from solvers.fourier.coarse import LEAST_SHIFT, NEGLIGIBLE
from solvers.fourier.density import FREQUENCIES, Density, density_of
from solvers.fourier.grid import FourierAxis, FourierGrid
from solvers.fourier.system import MAX_STEPS
from solvers.fourier.transforms import finest, thread_bytes, upsampling
from solvers.kernels.radial import Radial
from solvers.method import FLOP, Cost, Unsuitable
from solvers.problem import Problem

SMALLEST_SHIFT = 1e-14
_FUTILE = 20
_MAX_MODES = 10**7
_COARSE_MODES = {1: 700, 2: 200, 3: 40}  # on each axis, by the number of axes
_MIN_RANK, _MAX_RANK = 64, 6000
_LEAST_SECONDS = 4e-3


def shifts_of(problem: Problem) -> tuple[FloatArray, Mask]:
    """σ for each λ, and whether it stands clear of rounding."""
    shifts = problem.shifts / problem.survey.weight
    return shifts, shifts > SMALLEST_SHIFT


@dataclass(frozen=True, eq=False)
class FourierPlan:
    """For the λ that stand clear of rounding. The errors aimed at are relative to y."""

    problem: Problem
    inside: float  # from the modes left out
    seam: float  # from the period

    @cached_property
    def density(self) -> Density:
        return density_of(self.problem.kernel, self.problem.d)

    @cached_property
    def shifts(self) -> FloatArray:
        shifts, resolved = shifts_of(self.problem)
        return shifts[resolved] if resolved.any() else np.ones(1)

    @cached_property
    def shift(self) -> float:
        """The σ that decides the grid. Above k's own size, f shrinks as its errors do."""
        return min(float(self.shifts.min()), 0.01)

    @cached_property
    def grid(self) -> FourierGrid:
        survey, density = self.problem.survey, self.density
        _, tails, square_tails = density.table
        # Noise in y reaches the omitted modes from all the rows nearby, and from a row's own.
        crowding = (2 * math.pi) ** density.d / self._volumes
        spread = survey.weight_squares / survey.weight**2
        errors = np.sqrt(spread * crowding * square_tails) + spread * tails
        # A smooth fit swings wide in the gaps and past the ends, and its errors swing with it.
        swing = self.shift ** -max(0.0, 0.5 - (1 + density.d) / (4 * density.nu + 2 * density.d))
        if density.nu < math.inf:  # its modes are dear, so a second pass is the lesser risk
            swing = swing**0.5 / 10
        cutoff = FREQUENCIES[np.searchsorted(-errors[:-1] * swing, -self.inside * self.shift)]
        periods = self._widths + 2 * density.reach(self.seam / swing)
        modes = np.ceil(cutoff * periods / (2 * math.pi))
        if not modes.max() <= _MAX_MODES:
            raise Unsuitable(
                f"fourier would need over {_MAX_MODES:,} modes along one column, "
                "since X spans so many length scales"
            )
        axes = tuple(FourierAxis(int(m)) for m in modes)
        return FourierGrid(
            (survey.low + survey.high) / 2, self._scales, self._widths, periods, axes
        )

    @property
    def precision(self) -> float:
        """The relative error asked of the non-uniform FFT."""
        return max(min(10 * self.inside * math.sqrt(self.shift), 1e-6), finest(self.grid))

    @property
    def finer(self) -> float:
        return upsampling(self.grid, self.problem.n, self.precision)

    @cached_property
    def coarse_modes(self) -> list[int]:
        """On each axis, how many modes the preconditioner is made from."""
        least = NEGLIGIBLE * max(self.shift, LEAST_SHIFT) / 3
        cutoff = FREQUENCIES[np.searchsorted(-self._levels[:-1], -least)]
        return [
            min(math.ceil(cutoff / step), axis.modes, _COARSE_MODES[self.problem.d])
            for axis, step in zip(self.grid.axes, self.grid.steps, strict=True)
        ]

    def choose_rank(self, levels: FloatArray) -> int:
        """The preconditioner's quickest rank, given falling eigenvalues. It omits the last."""
        ranks = np.arange(1, min(len(levels) - 1, self._max_rank) + 1)
        return int(ranks[np.argmin(self._solving_seconds(ranks.astype(float), levels[ranks]))])

    def cost(self) -> Cost:
        n, d, k, _ = self.problem.sizes
        points = math.prod(self.grid.shape)
        width = 2 - math.log10(self.precision)
        row = 2e-8 * d + (k // 2 + 1) * (1e-8 + 4e-10 * width**d)
        transforms = n * row + (k // 2 + 1) * (1 + n / 2**20) * points * self.finer**d * 2e-8
        # Weyl's law counts the eigenvalues above each level.
        sides = self._widths * FREQUENCIES[:, None] / math.pi + 2
        ranks = np.minimum(sides.prod(axis=1) * self.density.ball / 2**d, n)
        reached = 1.1 * min(self.grid.steps * self.coarse_modes) >= FREQUENCIES
        allowed = (ranks <= self._max_rank) & reached
        allowed[0] = True
        levels = np.where(ranks < n, self._levels, 0.0)
        solving = self._solving_seconds(ranks[allowed], levels[allowed]).min()
        axes = sum(FLOP * 15 * (2 * m) ** 3 for m in self.coarse_modes)
        seconds = _LEAST_SECONDS + transforms + axes + points * 1e-7 + solving
        shifts, resolved = shifts_of(self.problem)
        if shifts.min() * self.problem.tol < EPS / 10:  # rounding will send it to another method
            seconds *= _FUTILE
        return Cost(seconds if resolved.any() else math.inf, self._bytes)

    def _solving_seconds(self, ranks: FloatArray, levels: FloatArray) -> FloatArray:
        """The time at each rank, where the largest eigenvalue left out is `levels`."""
        points, k = math.prod(self.grid.shape), self.problem.sizes.k
        conditions = np.maximum(levels, 0) / self.shifts[:, None]
        used = ranks * np.minimum(1, (conditions / NEGLIGIBLE + 1e-9) ** 0.25)
        digits = -math.log10(min(self.problem.tol, 0.1) * math.sqrt(self.shift))
        steps = 4 + digits * (0.5 + 1.5 * np.sqrt(conditions))
        steps = np.where(steps > MAX_STEPS, 10 * steps, steps)
        step = 5e-5 + points * 1e-8 + 1e-9 * used**2
        each = k * (steps * step + points * 1.2e-7) + FLOP * used**3 / 2
        seconds: FloatArray = 4 * FLOP * ranks**3 + 4e-8 * ranks**2 + each.sum(axis=0)
        return seconds

    @cached_property
    def _scales(self) -> FloatArray:
        assert isinstance(self.problem.kernel, Radial)
        return self.problem.kernel.length_scales(self.problem.d)

    @cached_property
    def _widths(self) -> FloatArray:
        return (self.problem.survey.high - self.problem.survey.low) / self._scales

    @cached_property
    def _volumes(self) -> FloatArray:
        """The volume of the bulk of the data, as it looks at each of `FREQUENCIES`."""
        ordered = np.sort(self.problem.survey.sample, axis=0)
        quarter = len(ordered) // 4
        bulk = 2 * (ordered[-1 - quarter] - ordered[quarter]) / self._scales
        volumes: FloatArray = np.maximum(bulk, 2 / FREQUENCIES[:, None]).prod(axis=1)
        return volumes

    @cached_property
    def _levels(self) -> FloatArray:
        """The eigenvalue of the kernel, under the data, that goes with each of `FREQUENCIES`."""
        levels: FloatArray = (2 * math.pi) ** self.problem.d * self.density.table[0] / self._volumes
        return np.minimum(np.maximum.accumulate(levels[::-1])[::-1], 1)

    @cached_property
    def _bytes(self) -> float:
        _, _, k, lams = self.problem.sizes
        points = math.prod(self.grid.shape)
        result = 16 * k * lams * math.prod(axis.size for axis in self.grid.axes)
        axes = 8 * 12 * (2 * max(self.coarse_modes) + 2) ** 2
        solving = 8 * points * (k + 16 + lams / 2) + result + axes + self._rank_bytes(_MIN_RANK)
        return max(solving, thread_bytes(self.grid, k, self.finer) + 24 * points * (k + 2))

    def _rank_bytes(self, rank: int) -> float:
        d = self.problem.d
        pairs = 8 * (4 * max(self.coarse_modes) + 2) * (2**d * rank) ** (2 - 2 / d)
        return float(8 * 6 * rank**2 + 3 * pairs)

    @cached_property
    def _max_rank(self) -> int:
        rank = _MAX_RANK
        while rank > _MIN_RANK and self._rank_bytes(rank) > self.problem.memory - self._bytes:
            rank = max(int(0.8 * rank), _MIN_RANK)
        return rank
