"""The cache of compiled loops, in real processes."""

import os
import subprocess
import sys

import numpy as np
import pytest

LOOPS = """
import sys
import numpy as np
from solvers.linalg.compiling import compiled, vectorised

POWER = 1

@compiled
def raised(x):
    return x**POWER

@vectorised
def total(values):
    result = 0.0
    for value in values:
        result += raised(value)
    return result

loop, values = total.given(POWER=int(sys.argv[1])), np.arange(4, dtype=sys.argv[2])
assert "numba" not in sys.modules
print(loop(values))
"""
VARIANTS = [(2, "float64"), (3, "float32"), (3, "float32")]


def run_at_once(folder, variants, **environment):
    script = folder / "loops.py"
    if not script.exists():
        script.write_text(LOOPS)
    environment = os.environ | {"NUMBA_CACHE_DIR": ""} | environment
    processes = [
        subprocess.Popen(
            [sys.executable, script, str(power), kind], stdout=subprocess.PIPE, env=environment
        )
        for power, kind in variants
    ]
    printed = [float(process.communicate()[0]) for process in processes]
    assert printed == [(np.arange(4) ** power).sum() for power, _ in variants]


@pytest.mark.slow
def test_workers_that_start_at_once_share_a_cache_and_survive_its_damage(tmp_path):
    run_at_once(tmp_path, VARIANTS)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("__pycache__/*.nbc")}
    assert len(written) == 2
    run_at_once(tmp_path, VARIANTS[:1])
    assert written == {path: path.stat().st_mtime_ns for path in written}
    for path in written:
        path.write_bytes(b"")
    run_at_once(tmp_path, VARIANTS[:1])


@pytest.mark.slow
def test_a_read_only_install_caches_in_the_users_folder_or_not_at_all(tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file in the folder's place stops even root
    home = tmp_path / "home"
    run_at_once(tmp_path, VARIANTS[:1], HOME=str(home), XDG_CACHE_HOME=str(home))
    assert list(home.rglob("*.nbc"))
    run_at_once(tmp_path, VARIANTS[:1], HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
