"""W^½ K W^½ times a block of vectors, on threads or on a cluster."""

import math
from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from solvers.arrays import FloatArray
from solvers.kernels.base import TILE
from solvers.linalg.kept import Keeper, store
from solvers.linalg.products import Symmetric, side
from solvers.linalg.routes import Route
from solvers.parallel.spreading import Resident, Scattered, Workers, sent
from solvers.parallel.threads import share
from solvers.problem import Problem


class KernelMatrix:
    """K in either precision, each laid out when first used."""

    def __init__(self, recipe: tuple[Route, FloatArray, int]) -> None:
        self._route, self._X, self._spare = recipe  # the last is bytes for threads' partial sums
        self._layouts: dict[bool, Symmetric] = {}

    def terms(
        self, V: FloatArray, float32: bool, kept_in: str | None, panels: Sequence[int]
    ) -> FloatArray:
        """The terms of KV from these panels of K's lower triangle."""
        if float32 not in self._layouts:
            self._layouts[float32] = Symmetric(self._route, self._X, float32)
        terms = partial(self._layouts[float32].terms, V, store(kept_in))
        total, *others = share(terms, panels, self._spare // (24 * V.size + 64 * TILE**2))
        for other in others:
            total += other
        return total

    def __reduce__(self) -> tuple[object, ...]:
        return KernelMatrix, ((self._route, self._X, self._spare),)


class TiledProduct:
    """A cluster is sent X once, and then the vectors of each product."""

    def __init__(
        self, problem: Problem, X: FloatArray, root_w: FloatArray, route: Route, keeper: Keeper
    ) -> None:
        recipe = route, X, problem.memory // 10
        self._matrix, self._root_w, self._keeper = KernelMatrix(recipe), root_w[:, None], keeper
        self._workers = None if problem.client is None else Workers(problem.client)
        self._scattered = Scattered(recipe)
        self._residents: list[Resident] = []
        self._dealt: dict[bool, dict[Hashable, list[int]]] = {False: {}, True: {}}

    def __call__(self, V: FloatArray, float32: bool, keep: bool) -> FloatArray:
        """W^½ K W^½ V, in single precision if `float32`."""
        V = V * self._root_w
        kept_in, panels = self._keeper.name() if keep else None, math.ceil(len(V) / side(float32))
        if self._workers is None:
            total = self._matrix.terms(V, float32, kept_in, range(panels)[::-1])
        else:
            vectors, slots = sent(V), self._workers.slots()
            threads = [(address, i - slots.index(address)) for i, address in enumerate(slots)]
            self._dealt[float32] = dealt = deal(panels, threads, self._dealt[float32])
            while len(self._residents) < len(slots):
                self._residents.append(Resident(KernelMatrix, (self._scattered,)))
            pairs = zip(self._residents, dealt.values(), strict=False)
            calls = [(matrix, vectors, float32, kept_in, own) for matrix, own in pairs]
            total = sum(self._workers.run(blockwise_pass, calls), np.zeros_like(V))
        total *= self._root_w
        return total


def deal(
    panels: int, threads: Sequence[Hashable], before: dict[Hashable, list[int]]
) -> dict[Hashable, list[int]]:
    """Even shares of the triangle, which leave with each thread what it can of its share before."""
    if list(before) == list(threads):
        return before
    hands: dict[Hashable, list[int]] = {thread: [] for thread in threads}
    owners = {p: thread for thread in threads for p in before.get(thread, ())}
    tiles, even = dict.fromkeys(threads, 0), panels * (panels + 1) / 2 / len(threads)
    for p in sorted(range(panels), key=lambda p: (p in owners, p), reverse=True):
        stays = p in owners and tiles[owners[p]] + p < even
        thread = owners[p] if stays else min(tiles, key=tiles.__getitem__)
        hands[thread].append(p)
        tiles[thread] += p + 1
    return hands


def blockwise_pass(
    matrix: KernelMatrix, V: FloatArray, float32: bool, kept_in: str | None, panels: Sequence[int]
) -> FloatArray:
    return matrix.terms(V, float32, kept_in, panels)
