"""A cube through random submits, extensions, redos, failures, crashes, copies, moves and damage.

STATEFUL_EXAMPLES=500, with `-m slow`, runs the long version.
"""

import json
import os
import re
import shutil
import tempfile
import warnings
from itertools import count, product
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import orchestrator
from orchestrator import InputError, RunError
from orchestrator.cube import layout
from orchestrator.cube.store import Store
from orchestrator.cube.summary import read_summary
from orchestrator.engine.recording import Recorder
from tests.cube.serial import submit_serially

pytestmark = pytest.mark.slow

PENDING, DONE, FAILED, SKIPPED, OUTDATED = range(5)
CODE = """
def run(n: int, seed: int):
    if n in {broken}:
        raise ValueError("typo")
    value = 1000 * {version} + 10 * n + seed
    return {{"y": value, "vector": [value] * n, "odd": -value if n % 2 else None}}
"""
SIZES = st.lists(st.integers(2, 6), min_size=1, max_size=3, unique=True)


class Cube(RuleBasedStateMachine):
    """The model: each cell's status, and the version of the code that last gave it an outcome."""

    def __init__(self):
        super().__init__()
        self.folder, self.patch = Path(tempfile.mkdtemp()), pytest.MonkeyPatch()
        self.cube = self.folder / "cube.zarr"
        self.patch.setattr(layout, "CHUNK_CELLS", 4)
        self.patch.setattr(os, "fsync", lambda _: None)
        self.version, self.broken, self.accepted = 0, [], set()
        self.status, self.made_by, self.lost, self.damaged = {}, {}, set(), set()

    def teardown(self):
        self.patch.undo()
        shutil.rmtree(self.folder)

    @initialize(sizes=SIZES)
    def start(self, sizes):
        self.edit([])
        self.submit(sizes, 2, None, False, False)

    @rule(broken=st.lists(st.integers(2, 6), max_size=2))
    def edit(self, broken):
        self.version, self.broken, self.accepted = self.version + 1, broken, set()
        (self.folder / "mine.py").write_text(CODE.format(version=self.version, broken=broken))

    def run(self, sizes, seeds, **options):
        grid = {"n": sizes, "seed": list(range(seeds))}
        spec = {"experiment": f"{self.folder}/mine.py:run", "grid": grid}
        return submit_serially(spec, self.cube, **options)

    def having(self, *statuses):
        return {cell for cell, status in self.status.items() if status in statuses}

    @rule(
        sizes=SIZES,
        seeds=st.integers(1, 3),
        redo=st.none() | st.integers(0, 5),
        accept=st.booleans(),
        retry=st.booleans(),
    )
    def submit(self, sizes, seeds, redo, accept, retry):
        asked = set(product(sizes, range(seeds)))
        older = {c for c, v in self.made_by.items() if v != self.version} - self.accepted
        reachable = asked | self.having(OUTDATED) | (older & self.having(DONE))
        redone = {cell for cell in reachable if redo is not None and cell[0] > redo}
        kept = self.having(DONE) - redone
        options = {"accept_code_change": accept, "retry_failed": retry}
        options["redo"] = None if redo is None else f"n > {redo}"
        if older & kept and not accept:
            with pytest.raises(InputError, match="must not mix"):
                self.run(sizes, seeds, **options)
            return
        asked |= redone | self.lost
        still_failed = set() if retry else (self.having(FAILED) & asked) - redone - older
        expected = asked - kept - still_failed
        assert self.run(sizes, seeds, **options) == expected
        if redone & self.having(DONE) and all(n in self.broken for n, _ in expected):
            return  # no new cell succeeded, so the cube is as it was
        self.accepted |= set(self.made_by) if older & kept else set()
        for cell in self.having(PENDING, FAILED) - asked:
            del self.status[cell]
        for cell in expected:
            if cell[0] in self.broken and cell in self.having(DONE, OUTDATED):
                self.status[cell] = OUTDATED
            else:
                self.status[cell] = FAILED if cell[0] in self.broken else DONE
                self.made_by[cell] = self.version
        self.lost, self.damaged = set(), set()

    @rule(sizes=SIZES, renames=st.integers(0, 60))
    def crash_in_a_redo_and_resume(self, sizes, renames):
        """Each result is then the old one or the new one, whole. The redo is run again."""
        self.edit([])
        rename = os.replace

        def failing(source, target):
            nonlocal renames
            renames -= "heartbeat" not in str(target)
            if renames < 0:
                raise OSError(5, "the power is cut")
            rename(source, target)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "replace", failing)
            try:
                self.run(sizes, 3, redo="true")
            except RunError as error:
                assert "the power is cut" in str(error)
        ds = self.opened()
        for cell in self.having(DONE, OUTDATED):
            version = self.version_at(ds, cell)
            assert version in (self.made_by[cell], self.version)
        self.redo_everything(ds)

    def redo_everything(self, ds):
        everything = ds["n"].values.tolist()
        self.run(everything, 3, redo="true")
        self.status = dict.fromkeys(product(everything, range(3)), DONE)
        self.made_by = dict.fromkeys(self.status, self.version)
        self.lost, self.damaged = set(), set()

    def redo_while(self, sizes, meddle):
        """Redo with new code, and call `meddle` before each write."""
        self.edit([])
        save = Recorder.save
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Recorder, "save", lambda *given: (meddle(), save(*given)))
            self.run(sizes, 3, redo="true")

    def require_whole_cells(self):
        """Whatever counts as a result is one version's, in every output."""
        ds = self.opened()
        for i, seed in np.argwhere(np.isin(ds["status"], [DONE, OUTDATED])):
            cell = ds["n"].values[i], seed
            made_by = ds.attrs["runs"][ds["cell_run"].values[i, seed] - 1]
            is_new = self.version_at(ds, cell) == self.version
            assert is_new == (made_by["id"] > self.runs_before)
            assert is_new or self.version_at(ds, cell) == self.made_by[cell]
        return ds

    @rule(sizes=SIZES, chance=st.randoms(use_true_random=True))
    def copy_during_a_redo_and_go_on_with_the_copy(self, sizes, chance):
        """Each file is copied at its own time, as by a tool that goes through them in any order."""
        self.redo_everything(self.opened())
        self.runs_before, moments = len(Store(self.cube).runs), []

        def look():
            files = [file for file in self.cube.rglob("*") if file.is_file()]
            moments.append({f: f.read_bytes() for f in files if "heartbeat" not in f.name})

        self.redo_while(sizes, look)
        look()
        shutil.rmtree(self.cube)
        for file in moments[-1]:
            is_label = {"n", "seed", "vector_index"} & {*file.relative_to(self.cube).parts}
            if content := (moments[-1] if is_label else chance.choice(moments)).get(file):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
        self.redo_everything(self.require_whole_cells())

    @rule(sizes=SIZES, writes=st.integers(0, 3))
    def move_during_a_redo_or_after(self, sizes, writes):
        had, turns = self.having(DONE, OUTDATED), count()
        self.runs_before, target = len(Store(self.cube).runs), self.folder / f"{self.version}m.zarr"
        try:
            self.redo_while(sizes, lambda: next(turns) == writes and self.cube.rename(target))
            self.cube.rename(target)
        except RunError as error:
            assert "was moved" in str(error)
        assert not self.cube.exists()
        self.cube = target
        ds = self.require_whole_cells()
        assert all(ds["status"].sel(n=n, seed=seed) in (DONE, OUTDATED) for n, seed in had)
        self.redo_everything(ds)

    @rule(sizes=SIZES, writes=st.integers(0, 3), chance=st.randoms(use_true_random=True))
    def garble_during_a_redo(self, sizes, writes, chance):
        self.redo_everything(self.opened())
        self.runs_before, turns = len(Store(self.cube).runs), count()

        def garble():
            if next(turns) == writes:
                files = [f for f in sorted(self.cube.rglob("*")) if f.is_file()]
                file = chance.choice([f for f in files if f.name not in ("lock", "heartbeat.json")])
                content = bytearray(file.read_bytes())
                content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
                file.write_bytes(content)

        self.redo_while(sizes, garble)
        self.redo_everything(self.require_whole_cells())

    @rule(data=st.data(), how=st.sampled_from(["remove", "empty", "cut", "flip", "digit"]))
    def damage(self, data, how):
        name = data.draw(st.sampled_from(["y", "vector", "cell_run", "cell_seconds", "n", ""]))
        root = json.loads((self.cube / "_driver/spare/zarr.json").read_text())
        files = [self.cube / "zarr.json"] if not name else sorted((self.cube / name).rglob("*"))
        files = [f for f in files if f.is_file() and f not in self.damaged]
        if not (files := [f for f in files if not name or f.name != "zarr.json"]):
            return
        file = data.draw(st.sampled_from(files))
        content = file.read_bytes()
        flipped = content[:-1] + bytes([content[-1] ^ 1])
        if how == "digit" and not name:  # which leaves the root valid JSON
            at = data.draw(st.sampled_from([*re.finditer(rb"[2-9]", content)])).start()
            flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        if how == "remove":
            file.unlink()
        else:
            file.write_bytes({"empty": b"", "cut": content[:-5]}.get(how, flipped))
        self.damaged.add(file)
        if name in ("y", "vector", "cell_run"):
            metadata = root["consolidated_metadata"]["metadata"][name]
            chunks = metadata["chunk_grid"]["configuration"]["chunk_shape"]
            index = [*map(int, re.findall(r"\d+", str(file.relative_to(self.cube))))]
            order = self.stored_order
            for cell in self.having(DONE, OUTDATED, *[FAILED] * (name == "cell_run")):
                if [order.index(cell[0]) // chunks[0], cell[1] // chunks[1]] == index[:2]:
                    self.status[cell] = PENDING
                    self.lost.add(cell)

    def opened(self):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            ds = orchestrator.open_cube(self.cube)
        self.warned = " ".join(str(warning.message) for warning in caught)
        return ds

    def version_at(self, ds, cell):
        """The version of the code that made all of a cell's outputs."""
        n, seed = cell
        at = ds.indexes["n"].get_loc(n), seed
        y, vector, odd = (ds[name].values[at] for name in ("y", "vector", "odd"))
        assert y % 1000 == 10 * n + seed
        assert vector[~np.isnan(vector)].tolist() == [y] * n
        np.testing.assert_equal(odd, -y if n % 2 else np.nan)
        return y // 1000

    @invariant()
    def agrees_with_the_model(self):
        ds = self.opened()
        for (i, seed), status in np.ndenumerate(ds["status"].values):
            cell = ds["n"].values[i], seed
            assert status == self.status.get(cell, SKIPPED), cell
            if status in (DONE, OUTDATED):
                assert self.version_at(ds, cell) == self.made_by[cell]
            else:
                assert np.isnan(ds["y"].values[i, seed])
        assert ("outdated" in self.warned) == bool(self.having(OUTDATED))
        if self.lost:
            assert f"{len(self.lost)} cell" in self.warned
            assert f"{len(self.lost)} cell" in read_summary(self.cube)["damage"]
        if not self.damaged:
            assert "damaged" not in self.warned
            with xr.open_zarr(self.cube, chunks=None) as plain:
                self.stored_order = plain["n"].values.tolist()
                plain = plain[["status", "y"]].load().sortby("n")
            xr.testing.assert_equal(plain["status"], ds["status"])
            xr.testing.assert_equal(plain["y"].where(plain["status"].isin([1, 4])), ds["y"])


TestCube = Cube.TestCase
TestCube.settings = settings(
    max_examples=int(os.environ.get("STATEFUL_EXAMPLES", "6")),
    stateful_step_count=12,
    derandomize=True,
    phases=[Phase.generate],  # shrinking takes minutes
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
