"""What NFS and macOS do differently, with their errors injected."""

import errno
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import psutil
import pytest

from orchestrator import report
from orchestrator.cube.disk import Disk
from orchestrator.cube.exporting import export
from orchestrator.engine.worker.processes import _extra_memory
from orchestrator.errors import InputError


def test_a_file_that_goes_stale_on_nfs_is_opened_again(tmp_path):
    stale = OSError(errno.ESTALE, os.strerror(errno.ESTALE))
    with mock.patch.object(Path, "read_bytes", side_effect=[stale, stale, b"new"]):
        assert Disk(tmp_path).get("heartbeat") == b"new"
    always = mock.patch.object(Path, "read_bytes", side_effect=stale)
    with always, pytest.raises(InputError, match="heartbeat cannot be read: Stale"):
        Disk(tmp_path).get("heartbeat")


def test_a_cells_children_are_counted_without_privileges():
    script = "held = b'x' * 10**8; print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    denied = mock.patch.object(psutil.Process, "memory_full_info", side_effect=psutil.AccessDenied)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child, denied:
        child.stdout.readline()
        extra = _extra_memory(psutil.Process(), [psutil.Process(child.pid)])
        child.communicate(b"\n")
    assert 1e8 < extra < 1.5e8


def test_netcdf_is_asked_for_only_by_an_export_to_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "netCDF4", None)
    with pytest.raises(InputError, match="pip install netCDF4"):
        export(tmp_path / "a.zarr", tmp_path / "a.nc")


def test_a_report_from_netcdf_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "netCDF4", None)
    with pytest.raises(InputError, match="pip install netCDF4"):
        report(tmp_path / "a.nc")
