"""A real Grid Engine, on one host that is a network namespace. Its site prints messages."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.namespaces

PACKAGES = Path(__file__).parents[2] / ".venv/gridengine"  # Debian's, unpacked by the Makefile
PROGRAMS, SHARED = PACKAGES / "usr/lib/gridengine", PACKAGES / "usr/share/gridengine"
# A job submission verifier, in the protocol of jsv(5). The 1 is the id of another job.
VERIFIER = """#!/bin/sh
while read word rest; do
    case $word in
        START) echo STARTED ;;
        BEGIN) echo "LOG INFO No h_vmem given: using 1G a slot"; echo "RESULT STATE ACCEPT" ;;
        QUIT) exit ;;
    esac
done
"""


def edited(text, **settings):
    for key, value in settings.items():
        text, count = re.subn(rf"^{key}\s.*", f"{key} {value}", text, flags=re.M)
        assert count == 1, key
    return text


@pytest.fixture
def host(hosts, lab, monkeypatch):
    def configure(option, text):
        (root / "entry").write_text(text)
        hosts.run(host, f"qconf {option} {root}/entry")

    root = Path(tempfile.mkdtemp(prefix="sge"))
    root.chmod(0o755)
    common = root / "default/common"
    for folder in (common, root / "master/job_scripts", root / "spool", root / "execd"):
        folder.mkdir(parents=True)
    ports = {"SGE_QMASTER_PORT": "6444", "SGE_EXECD_PORT": "6445"}
    for name, value in {"SGE_ROOT": str(root), "SGE_CELL": "default", **ports}.items():
        monkeypatch.setenv(name, value)
    for name in ("PATH", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(name, str(PROGRAMS), prepend=os.pathsep)
    (root / "lib").symlink_to(PROGRAMS)
    (root / "verifier").write_text(VERIFIER)
    (root / "verifier").chmod(0o755)
    bootstrap = (SHARED / "default-bootstrap").read_text()
    places = {"spooling_params": root / "spool", "qmaster_spool_dir": root / "master"}
    (common / "bootstrap").write_text(
        edited(bootstrap, admin_user="none", binary_path=PROGRAMS, **places)
    )
    (common / "act_qmaster").write_text("localhost\n")
    (common / "sge_request").write_text(f"-jsv {root}/verifier\n")
    settings = (SHARED / "default-configuration").read_text()
    ours = {"min_uid": 0, "min_gid": 0, "mailer": "/bin/true", "login_shells": "none"}
    ours |= {"execd_spool_dir": root / "execd", "load_report_time": "00:00:02"}
    (root / "global").write_text(edited(settings, **ours))

    # It resolves the host's name, which must need no network, and loads plug-ins from /usr/lib.
    overlay = f"mount -t overlay -o lowerdir={PROGRAMS.parent}:/usr/lib overlay /usr/lib"
    script = f'hostname localhost && {overlay} && exec "$@"'
    host = [*hosts.add(), "unshare", "--uts", "--mount", "sh", "-c", script, "sh"]
    for command in (
        f"spoolinit berkeleydb libspoolb {root}/spool init",
        f"spooldefaults.bin configuration {root}/global",
        f"spooldefaults.bin complexes {SHARED}/util/resources/centry",
        f"spooldefaults.bin usersets {SHARED}/util/resources/usersets",
        "spooldefaults.bin managers root",
    ):
        hosts.run(host, command)
    hosts.start(host, "env", "SGE_ND=1", "sge_qmaster")
    lab.wait_for(lambda: subprocess.run([*host, "qconf", "-sh"], check=False).returncode == 0, 30)
    hosts.run(host, "qconf -as localhost")
    schedule = {"schedule_interval": "0:0:1", "flush_submit_sec": 1}
    configure("-Msconf", edited(hosts.run(host, "qconf -ssconf"), **schedule))
    hosts.start(host, "env", "SGE_ND=1", "sge_execd")
    queue = {"qname": "all.q", "hostlist": "localhost", "slots": 4, "shell": "/bin/bash"}
    queue |= {"load_thresholds": "NONE", "pe_list": "NONE"}
    configure("-Aq", edited(hosts.run(host, "qconf -sq"), **queue))
    yield host
    shutil.rmtree(root, ignore_errors=True)


def submit(gated, **more):
    job = {"cores": 1, "memory": "2GB", "interface": "lo", "shared_temp_directory": str(Path.cwd())}
    return gated.command(cluster="sge", jobs=2, options=job | more)


def test_a_study_replaces_a_lost_job_and_cancels_only_its_own(lab, gated, hosts, host):
    def queued():
        return re.findall(r"^ *(\d+) ", hosts.run(host, "qstat"), re.M)

    reply = hosts.run(host, "qsub -h -N thesis -b y /bin/true")
    assert reply.index("using 1G") < reply.index("Your job 1 ")
    driver = lab.start(*submit(gated), prefix=[*host, *gated.hurried])
    gated.wait_for(driver, lambda: len(gated.held()) == 2)
    hosts.run(host, "qdel 2")
    gated.wait_for(driver, lambda: len(gated.held()) == 3)
    assert set(queued()) == {"1", "3", "4"}
    gated.finish(driver)
    lab.wait_for(lambda: queued() == ["1"], seconds=30)


def test_a_job_in_error_is_reported_with_the_systems_reason(lab, gated, hosts, host):
    command = submit(gated, job_extra_directives=["-o /absent/folder/log"])
    result = lab.command(*command, prefix=[*host, *gated.hurried])
    assert result.returncode == 2, result.stderr
    error = result.stderr.splitlines()[-1]
    assert re.search(r"could not be started: .*can't open output file.*/absent/folder", error)
    assert "prologue" not in result.stderr
    lab.wait_for(lambda: not hosts.run(host, "qstat"), seconds=30)
