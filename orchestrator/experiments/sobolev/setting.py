"""What `sobolev_rate` and `transfer` share. Nothing drawn depends on C, h or the estimator."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np

from orchestrator.errors import InputError
from orchestrator.parts.data import Settings, Smoothness
from orchestrator.parts.estimators.smoothness import LengthScale, Order
from orchestrator.parts.inputs import INPUTS, InputsPart
from orchestrator.parts.kernels import KERNELS, KernelPart, given_length_scale
from orchestrator.parts.noise import NOISE_LAWS
from orchestrator.parts.quadrature import default_size
from orchestrator.parts.targets import TARGETS, Domain, Target, TargetPart, Truth, within_unit_cube
from orchestrator.parts.tuning import TuningPart
from orchestrator.programs.interface import About
from orchestrator.programs.part_registry import Part
from orchestrator.simulation.sample import Sample
from orchestrator.simulation.simulating import Noise, NoiseDraws, Simulation
from orchestrator.streams import stream
from solvers.arrays import FloatArray
from solvers.transfer.adaptive import CANDIDATES, exponential_schedule

_PATH_BYTES = {1: 10**8, 2: 2 * 10**8, 3: 3 * 10**8}  # making one, and those that are kept


@dataclass(frozen=True, eq=False, kw_only=True)
class SobolevSample(Sample):
    """One stream gives the rows, and then the noise."""

    name: str

    @property
    def blocks(self) -> Iterable[slice]:
        return [slice(0, self.n)]

    @cached_property
    def _drawn(self) -> tuple[FloatArray, np.random.Generator]:
        rng = stream(self.seed, "sample", self.name, self.n, self.d)
        return self.p.rows(rng, range(self.n), self.n, self.d), rng

    def inputs_at(self, rows: slice) -> FloatArray:
        return self._drawn[0]

    def noise_stream(self, rows: slice) -> np.random.Generator:
        return deepcopy(self._drawn[1])

    @property
    def source_truth(self) -> Truth:
        return self.sources[0].truth


@dataclass(frozen=True, kw_only=True, eq=False)
class Sobolev(Simulation):
    n: int
    d: Annotated[int, About("dimension of x", at_least=1, at_most=3)] = 1
    C: Annotated[
        float | FloatArray, About("the constant in λ = exp(−C·n^(2/(2α+d)))", above=0, at_most=1e6)
    ] = 1.0
    kernel: Annotated[KernelPart, About("at length_scale, unless it gives its own")] = "gaussian"
    noise: Noise = 0.5
    noise_draws: NoiseDraws = 1
    length_scale: LengthScale = 0.2
    truth_scale: Annotated[float, About("length scale of the truth", above=0, at_most=100)] = 0.2
    candidates: Annotated[
        Literal["integer", "log"], About("candidate α above d/2: up to 5, by 1 or by 1/log n")
    ] = "integer"
    order: Order = 2.0
    inputs: Annotated[InputsPart, About("the law of x, within [0, 1]^d")] = "uniform"
    target: Annotated[TargetPart, About("the true function; a bare path has truth_scale")] = "path"
    tune: Annotated[TuningPart, About("a rule that ignores C, and picks from C_grid")] = "none"
    C_grid: Annotated[Sequence[float], About("what tune tries")] = (0.25, 0.5, 1.0, 2.0, 4.0)
    n_test: Annotated[
        int | None,
        About(
            "nodes that the risk starts from; unset, 512 or more in d = 1, and 4096 above",
            at_least=16,
            at_most=2**20,
        ),
    ] = None

    VECTORIZED, SWEPT = ("C",), "C"

    @property
    def smoothness(self) -> float:
        """The target's, for which λ is set."""
        raise NotImplementedError

    @property
    def refits(self) -> bool:
        return False

    @property
    def targets(self) -> Sequence[Target]:
        """All the functions that it draws, with the target's first."""
        scale = self.truth_scale
        return [TARGETS.make(self.target, smoothness=self.smoothness, length_scale=scale)]

    @cached_property
    def domain(self) -> Domain:
        kernel = KERNELS.make(self.kernel, length_scale=self.length_scale)
        return Domain(self.d, INPUTS.make(self.inputs), kernel, self.seed)

    @property
    def left_out(self) -> float:
        return self.targets[0].left_out(self.domain)

    def observe(self, name: str, n: int, truth: Truth, *sources: Sample) -> SobolevSample:
        d, law, kernel, seed = self.domain
        return SobolevSample(
            name=name,
            n=n,
            d=d,
            seed=seed,
            p=law,
            q=law,
            truth=truth,
            kernel=kernel,
            noise=self.noise,
            noise_law=NOISE_LAWS.make(self.noise_law),
            n_test=self.n_test or default_size(max([n, *(each.n for each in sources)]), d),
            sources=sources,
            left_out=self.left_out,
        )

    def settings(self) -> Settings:
        candidates, test = CANDIDATES[self.candidates], self.sample.test
        return replace(
            super().settings(),
            length_scale=given_length_scale(self.kernel, self.length_scale),
            smoothness=Smoothness(self.smoothness, candidates, self.refits, test, self.noise),
        )

    def sweep(self, settings: Settings, values: FloatArray) -> Settings:
        return settings.at_log(
            exponential_schedule(values, self.smoothness, self.n, self.d), values
        )

    @property
    def tuning(self) -> Part:
        return self.tune

    def rivals(self, settings: Settings) -> Sequence[Settings]:
        return [self.sweep(settings, np.array(self.C_grid, np.float64))]

    def check(self) -> None:
        if not within_unit_cube(law := self.domain.law, self.d):
            name = INPUTS.name(self.inputs)
            raise InputError(f"the law {name} leaves [0, 1]^d, where the theory is set.")
        if not (self.C_grid and min(self.C_grid) > 0):
            raise InputError("C_grid should list positive numbers, as in {value: [0.5, 1, 2]}.")
        for target in self.targets:
            target.check(self.domain, law)
        law.rows(stream(0), range(1), self.n, self.d)  # a grid refuses some n
        super().check()

    def working_bytes(self) -> float:
        follows_lam = self.solver == "mercer" and self.d > 1  # and not n
        return _PATH_BYTES[self.d] + (self.memory if follows_lam else super().working_bytes())
