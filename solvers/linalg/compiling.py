"""Loops compiled by numba, which is imported only when one of them is first called.

Importing numba and loading a cached loop takes about `LOAD_SECONDS`, so a caller first judges,
from the sizes of its problem alone, whether that will be repaid.

The machine code is cached in the first of these that can be written: `NUMBA_CACHE_DIR`, the
package's `__pycache__`, the user's cache folder. If none can, each process compiles for itself.
"""

import hashlib
from collections.abc import Callable, Hashable
from threading import RLock
from types import FunctionType
from typing import Any

import numpy as np

LOAD_SECONDS = 0.4

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_REORDERING = frozenset({"reassoc", "contract", "nsz", "arcp"})
_compiling = RLock()


class Loop:
    """A function that runs as machine code, without the GIL.

    It may call other loops of its own file, which are inlined. It is compiled once for each set
    of argument types; a read-only or strided array counts as another type.
    """

    def __init__(self, function: Any, reorder: bool, constants: dict[str, Hashable]) -> None:
        self._function, self._reorder, self._constants = function, reorder, constants
        self._compiled: dict[object, Callable[..., Any]] = {}
        self._variants: dict[Hashable, Loop] = {}

    def __call__(self, *arguments: Any) -> Any:
        kinds = tuple(map(_kind, arguments))
        if kinds not in self._compiled:
            with _compiling:
                if kinds not in self._compiled:
                    self._compiled[kinds] = self._compile(arguments)
        return self._compiled[kinds](*arguments)

    def given(self, **constants: Hashable) -> "Loop":
        """The same loop with these values for its module's globals, known to the compiler."""
        variant = Loop(self._function, self._reorder, self._constants | constants)
        return self._variants.setdefault(repr(constants), variant)

    def _jit(self, name: str, **options: bool) -> Any:
        """A copy of the function that sees its constants, and inlines the loops that it calls."""
        import numba

        source = self._function
        names = source.__globals__ | self._constants
        for called in source.__code__.co_names:
            if isinstance(names.get(called), Loop):
                names[called] = names[called].given(**self._constants)._jit(name, forceinline=True)
        function = FunctionType(source.__code__, names, source.__name__, source.__defaults__)
        function.__qualname__ = f"{source.__name__}_{name}"
        fastmath = set(_REORDERING) if self._reorder else False
        njit: Any = numba.njit
        return njit(function, nogil=True, error_model="numpy", fastmath=fastmath, **options)

    def _compile(self, arguments: tuple[Any, ...]) -> Any:
        import numba
        from numba.core.registry import cpu_target

        typeof: Any = numba.typeof
        types = tuple(map(typeof, arguments))
        # numba numbers a function's cached variants in the order written, so two processes that
        # write different ones at once can each load the other's. Under its own name, a variant
        # has its own files, which are replaced atomically and need no lock.
        machine = cpu_target.target_context.codegen().magic_tuple()
        variant = repr((types, self._constants, machine, numba.__version__))
        name = hashlib.sha256(variant.encode()).hexdigest()[:16]
        try:
            return self._jit(name, cache=True).compile(types)
        except Exception:  # no folder to write to, a full disk, or a damaged file
            return self._jit(name).compile(types)


def compiled(function: Callable[..., Any]) -> Loop:
    """Mark a function as a `Loop` that rounds exactly as it is written."""
    return Loop(function, False, {})


def vectorised(function: Callable[..., Any]) -> Loop:
    """Mark a function as a `Loop` whose arithmetic may be reordered and fused."""
    return Loop(function, True, {})


def _kind(argument: object) -> object:
    if isinstance(argument, np.ndarray):
        flags = argument.flags
        return argument.dtype, argument.ndim, flags.c_contiguous, flags.fnc, flags.behaved
    return tuple(map(_kind, argument)) if isinstance(argument, tuple) else type(argument)
