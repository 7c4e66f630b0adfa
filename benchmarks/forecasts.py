"""What `--dry-run` forecasts for the two headline studies, against what they then take."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import orchestrator
from benchmarks.harness import Row, submit_seconds, timed

STUDIES = Path(__file__).parents[1] / "studies"
UNITS = {"s": 1, "min": 60, "h": 3600}


def measure(quick):
    for name in ["quickstart"] if quick else ["highdim_shift", "satl_rates"]:
        with tempfile.TemporaryDirectory() as scratch:
            spec, cube = STUDIES / f"{name}.yaml", Path(scratch, "cube.zarr")
            command = [sys.executable, "-m", "orchestrator", "submit", spec, "--out", cube]
            took, dry = timed(subprocess.check_output, [*command, "--dry-run"], text=True)
            number, unit = re.search(r"wall time +(\S+) (\w+)", dry).groups()
            hours = float(re.search(r"core-hours +(\S+)", dry)[1])
            seconds = submit_seconds(spec, cube, "--no-report")
            used = orchestrator.open_cube(cube)["cell_seconds"].sum().item() / 3600
            note = f"core-hours {hours:.3g} against {used:.3g}; the forecast took {took:.0f} s"
            forecast = float(number) * UNITS[unit]
            yield Row(f"{name}: forecast", forecast, peer=seconds, peer_name="the run", note=note)
