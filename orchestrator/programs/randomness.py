"""Random state that outlives a call is seeded anew for each cell.

Otherwise every process would start from the seed at the top of a file, and repeat the same draws.
"""

import gc
import hashlib
import pickle
import random
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

_DEPTH = 6  # how far within a module's variables a generator is looked for


@dataclass
class _Imported:
    state: tuple[Any, Any]  # the global state, as the package's imports have left it
    salt: bytes = b""
    generators: dict[int, tuple[Any, bytes]] = field(default_factory=dict)  # and first states


imported: dict[str, _Imported] = {}
_thread = threading.local()


@contextmanager
def keeping_state() -> Iterator[None]:
    before = _global_state()
    try:
        yield
    finally:
        _set_global_state(before)


@contextmanager
def importing(package: str, module: ModuleType) -> Iterator[None]:
    """Draws at the top of a file are the same in every process, and disturb no cell's."""
    if getattr(_thread, "modules", None):
        _thread.modules.append(module)
        yield
        return
    first = np.random.RandomState(0).get_state(legacy=False), random.Random(0).getstate()
    record, _thread.modules = imported.setdefault(package, _Imported(first)), [module]
    try:
        with keeping_state():
            _set_global_state(record.state)
            yield
            record.state = _global_state()
        values = [value for each in _thread.modules for value in vars(each).values()]
    finally:
        _thread.modules = None
    for generator in _generators_in(values, package):
        if id(generator) not in record.generators:
            record.generators[id(generator)] = generator, _state_of(generator)
            if record.salt and hasattr(_thread, "cell"):  # it was imported within a call
                _seed(generator, _state_of(generator) + _thread.cell)


def note_loaded(package: str) -> None:
    """The seed at the top of a file goes into every cell's, so that changing it still matters."""
    record = imported[package]
    numpy, python = record.state
    record.salt = record.salt or hashlib.sha256(repr((_plain(numpy), python)).encode()).digest()


def seed_for(cell: str, packages: Iterable[str]) -> None:
    _thread.cell = cell.encode()
    salt = b"".join(imported[package].salt for package in packages if package in imported)
    _seed(np.random, salt + _thread.cell)
    _seed(random, b"random" + salt + _thread.cell)
    for record in imported.values():
        for generator, first in record.generators.values():
            _seed(generator, first + _thread.cell)


def state_now() -> list[Any]:
    """Something that changes whenever any of the generators is drawn from."""
    generators = [each for record in imported.values() for each, _ in record.generators.values()]
    return [pickle.dumps(_global_state()), *map(_state_of, generators)]


def _global_state() -> tuple[Any, Any]:
    return np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002


def _set_global_state(state: tuple[Any, Any]) -> None:
    np.random.set_state(state[0])  # noqa: NPY002
    random.setstate(state[1])


def _plain(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _plain(value) for key, value in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


def _state_of(generator: Any) -> bytes:
    if isinstance(generator, np.random.RandomState):
        state: Any = generator.get_state(legacy=False)
    else:
        state = generator.getstate() if isinstance(generator, random.Random) else generator.state
    return hashlib.sha256(repr(_plain(state)).encode()).digest()


def _seed(generator: Any, name: bytes) -> None:
    digest = hashlib.sha256(name).digest()
    if generator is random or isinstance(generator, random.Random):
        generator.seed(int.from_bytes(digest))
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)(int.from_bytes(digest)).state
    else:
        generator.seed(np.frombuffer(digest, "<u4"))


def _generators_in(values: list[Any], package: str) -> Iterator[Any]:
    """The generators that a module's variables hold, even in objects, classes and closures."""
    seen = {id(np.random.mtrand._rand), id(random.seed.__self__)}  # type: ignore[attr-defined]
    for _ in range(_DEPTH):
        within = []
        for value in values:
            if id(value) in seen or isinstance(value, ModuleType | random.SystemRandom):
                continue
            seen.add(id(value))
            if isinstance(value, np.random.Generator):
                within.append(value.bit_generator)
            elif isinstance(value, np.random.RandomState) and "MT19937" not in str(value):
                within.append(value._bit_generator)
            elif isinstance(value, np.random.BitGenerator | np.random.RandomState | random.Random):
                yield value
            elif isinstance(value, type):
                within += vars(value).values() if value.__module__.startswith(package) else ()
            elif type(value) is not dict or not {"__builtins__", "__spec__"} & value.keys():
                within += [v for v in gc.get_referents(value) if type(v) not in (float, int, str)]
        values = within
