"""Random state that outlives a call follows the cell."""

import numpy as np
import pytest

import orchestrator
from tests.cube.serial import submit_serially

SEEDED = {
    "np.random.seed(3)": "np.random.normal()",
    "random.seed(3)": "random.gauss(0, 1)",
    "rng = np.random.default_rng(3)": "rng.random()",
    "rng = np.random.RandomState(3)": "rng.normal()",
    "class A:\n rngs = {'a': random.Random(3)}": "A.rngs['a'].random()",
    "def f(rng=np.random.default_rng(3)): return rng.random()": "f()",
    "# 3": "late.draw()",
}


def draws(lab, cube, count, cells_a_write=3):
    lab.study({"seed": {"count": count}})
    submit_serially("study.yaml", cube, cells_a_write)
    return orchestrator.open_cube(cube)["y"].values.tolist()


@pytest.mark.parametrize(("top", "draw"), SEEDED.items())
def test_a_seed_at_the_top_of_a_file_gives_each_cell_its_own_draws(lab, top, draw):
    lab.write("late.py", "import numpy\ndraw = numpy.random.default_rng(3).random")
    body = "import late; return {'y': late.draw()}" if "late" in draw else f"return {{'y': {draw}}}"
    lab.write("mine.py", f"import random, numpy as np\n{top}\ndef run(seed):\n {body}")
    draws(lab, "extended.zarr", 3)
    extended = draws(lab, "extended.zarr", 6)
    assert len({*extended}) == 6
    assert draws(lab, "at_once.zarr", 150, 150)[:6] == extended
    assert orchestrator.replay("extended.zarr", seed=4).matches
    lab.edit("late.py" if "late" in draw else "mine.py", "3", "4")
    assert not {*draws(lab, "other.zarr", 6)} & {*extended}


def test_draws_at_the_top_of_a_file_are_the_users_own_and_replay_disturbs_nothing(lab):
    top = "import numpy as np\nnp.random.seed(3)\nTRUTH = np.random.random()"
    lab.write("mine.py", f"{top}\ndef run(seed): return {{'y': TRUTH + 0 * np.random.random()}}")
    assert draws(lab, lab.cube, 2) == [np.random.RandomState(3).random()] * 2
    before = np.random.get_state()[1].tolist()  # noqa: NPY002
    orchestrator.replay(lab.cube, seed=0)
    assert np.random.get_state()[1].tolist() == before  # noqa: NPY002
