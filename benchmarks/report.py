"""The report on satl_rates, against computing its cube. Both run from process start to exit."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Row, submit_seconds, timed

STUDY = Path(__file__).parent.parent / "studies" / "satl_rates.yaml"
QUICK = ["--set", "seed={count: 3}", "--set", "n=[1000, 2000, 3000]"]


def measure(quick):
    with tempfile.TemporaryDirectory() as folder:
        cube = Path(folder) / "satl_rates.zarr"
        computing = submit_seconds(STUDY, cube, "--no-report", *(QUICK if quick else []))
        command = [sys.executable, "-m", "orchestrator", "report", cube, "--json"]
        reporting, result = timed(subprocess.run, command, check=True, capture_output=True)
    report = json.loads(result.stdout)
    assert report["figures"] and not report["omissions"], report["omissions"]
    yield Row(
        "report on satl_rates",
        reporting,
        peer=computing,
        peer_name="computing its cube",
        note=f"{report['cells']['done']:,} cells, {len(report['figures'])} figures",
    )
