"""Batch systems, against stand-ins for their commands."""

import os
import shutil
import signal
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import dask
import pytest

from orchestrator import RunError
from orchestrator.engine.clusters import by_class, failures
from orchestrator.engine.clusters.batch import commands, jobs, queues
from orchestrator.engine.clusters.batch.queues import State
from orchestrator.engine.clusters.choice import choose_deployment

SYSTEMS = ["pbs", "sge", "lsf"]
DOWN = {"pbs": "cannot connect to server", "sge": "commlib error", "lsf": "LIM is down"}
QUEUED, STARTED, ENDED, STUCK = State
BANNER = "No h_vmem given: using 7G <per slot>\n1 NODE IS DOWN\n2: see the wiki\n3.5 TB of 4 used\n"


class Site:
    def __init__(self, lab, gated):
        self.lab, self.gated, self.folder = lab, gated, Path("site").resolve()
        self.options = {"cores": 1, "memory": "2GB", "interface": "lo"}
        self.options["shared_temp_directory"] = str(self.folder)

    def command(self, name, body):
        self.lab.write(self.folder / name, f"#!/bin/sh\n{body}\n")
        (self.folder / name).chmod(0o755)

    def install(self, system):
        self.system, script = system, Path(__file__).parent / "standins/batch.py"
        for name in ("bsub", "bjobs", "bkill") if system == "lsf" else ("qsub", "qstat", "qdel"):
            self.command(
                name, f'exec {sys.executable} -IS {script} {self.folder} {system} {name} "$@"'
            )

    def set(self, condition, holds=True):
        (self.folder / condition).touch() if holds else (self.folder / condition).unlink()

    def calls(self, suffix):
        calls = map(
            str.split, (self.folder / "calls").read_text().replace(".head", "").splitlines()
        )
        return [words[1:] for words in calls if words[0].endswith(suffix)]

    def jobs(self):
        return sorted(file.name for file in self.folder.glob("[0-9][0-9][0-9]"))

    def kill(self, job):
        """End a job behind the driver's back."""
        pid = self.folder / f"{job}.pid"
        with suppress(OSError, ValueError):
            if str(self.folder) in Path(f"/proc/{pid.read_text()}/cmdline").read_text():
                os.killpg(int(pid.read_text()), signal.SIGKILL)
        pid.write_text("killed")

    @contextmanager
    def connected(self, jobs=1, **options):
        self.gated.command(cluster=self.system, jobs=jobs, options=self.options | options)
        deployment = choose_deployment("profile.yaml", None)
        with deployment.connect(Path("study.zarr")):
            yield deployment

    def wait_until_it_says(self, deployment, words):
        self.lab.wait_for(lambda: words in deployment.poll(0, 1), seconds=60)


@pytest.fixture
def site(lab, gated, monkeypatch):
    site = Site(lab, gated)
    monkeypatch.setenv("PATH", f"{site.folder}:{os.environ['PATH']}")
    monkeypatch.setattr(by_class, "UPKEEP_SECONDS", 0.05)
    monkeypatch.setattr(jobs, "SHORTEST_PAUSE", 0.1)
    monkeypatch.setattr(failures, "FIRST_PAUSE", 0.1)
    yield site
    for job in site.jobs():
        site.kill(job)


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.standins
def test_queued_jobs_are_counted_replaced_if_they_vanish_and_cancelled(lab, site, system):
    site.install(system)
    site.set("full")
    with site.connected(jobs=2) as deployment:
        site.wait_until_it_says(deployment, "2 jobs waiting in the queue")
        site.set("down")
        site.wait_until_it_says(deployment, DOWN[system])
        assert (site.jobs(), site.calls(("del", "kill"))) == (["101", "102"], [])
        site.set("down", False)
        site.kill("101")
        lab.wait_for(lambda: len(site.jobs()) == 3)
    assert {"102", "103"} <= set(site.calls(("del", "kill"))[-1])


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.standins
def test_a_mistake_is_an_error_in_the_words_of_the_system_or_the_job(site, system):
    site.install(system)
    refusal = "did not start: .sub: .*(Unknown queue|absent: No such queue)"
    with pytest.raises(RunError, match=refusal), site.connected(queue="absent"):
        pass
    with (
        site.connected(jobs=3, job_script_prologue=["modul load python", "exit"]) as deployment,
        pytest.raises(RunError, match=r"keep ending.*modul: command not found \(in study.logs/"),
    ):
        site.wait_until_it_says(deployment, "something that it never says")


@pytest.mark.standins
def test_an_outage_is_met_with_growing_pauses_and_shown_if_it_lasts(site, monkeypatch, capsys):
    site.install("lsf")
    site.set("full")
    with site.connected() as deployment:
        site.set("down")
        deployment.jobs.alive["LSFCluster-0"].state = ENDED
        site.wait_until_it_says(deployment, "Failed in an LSF library call")
        began = time.monotonic()
        time.sleep(1.5)
        assert 2 ** (len(site.calls("bsub")) - 4) * 0.1 < time.monotonic() - began
        monkeypatch.setattr(failures, "PATIENCE_SECONDS", 1)
        with pytest.raises(RunError, match=r"No worker for .*LIM is down"):
            site.wait_until_it_says(deployment, "something that it never says")
    said = capsys.readouterr().err
    assert said.count("bsub: ") == 1
    assert "When the batch system answers, run: bkill 101" in said


@pytest.mark.standins
def test_the_queue_is_read_less_often_the_longer_a_job_waits(site):
    site.install("pbs")
    site.set("full")
    with site.connected() as deployment:
        site.wait_until_it_says(deployment, "(Not Running: Insufficient amount of resource: ncpus)")
        deployment.jobs.alive["PBSCluster-0"].since -= 600
        before = len(site.calls("qstat"))
        time.sleep(1)
        assert len(site.calls("qstat")) <= before + 1


@pytest.mark.parametrize("temporary", ["site", "absent"])
@pytest.mark.standins
def test_each_job_imports_from_a_private_folder_of_its_own(site, temporary):
    site.install("pbs")
    prologue = [f"export TMPDIR={Path(temporary).resolve()}"]
    with site.connected(jobs=2, job_script_prologue=prologue) as deployment:
        deployment.client.wait_for_workers(2, timeout=120)
        found = deployment.client.run(lambda dask_worker: dask_worker.local_directory)
        folders = {Path(folder).parents[1] for folder in found.values()}
        assert [folder.stat().st_mode & 0o777 for folder in folders] == [0o700, 0o700]
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.standins
def test_a_scratch_folder_that_is_given_is_kept(site):
    site.install("pbs")
    site.set("full")
    with site.connected(local_directory="/local/mine"):
        pass
    with dask.config.set({"temporary-directory": str(site.folder)}), site.connected():
        pass
    assert "--local-directory /local/mine" in (site.folder / "101").read_text()
    assert "--local-directory" not in (site.folder / "102").read_text()


@pytest.mark.standins
def test_a_sites_settings_come_between_the_profiles_and_ours(site):
    site.install("pbs")
    site.set("full")
    settings = {
        "cores": 6,
        "processes": 2,
        "memory": "12GB",
        "python": "/site/python",
        "name": "sitejob",
        "queue": "short",
        "log-directory": "sitelogs",
        "worker-extra-args": ["--lifetime", "55m"],
        "scheduler-options": {"host": "127.0.0.3", "dashboard_address": "127.0.0.4:0"},
    }
    del site.options["cores"], site.options["memory"]
    import dask_jobqueue  # noqa: F401  (its defaults)

    with (
        dask.config.set({f"jobqueue.pbs.{key}": value for key, value in settings.items()}),
        site.connected(queue="long") as deployment,
    ):
        assert (deployment.slots, deployment.worker_memory) == (6, 6e9)
        assert deployment.cluster.scheduler.http_server.address == "127.0.0.1"
    script = (site.folder / "101").read_text()
    expected = ["/site/python -m", "-N sitejob", "-q long", "-e sitelogs/", "--lifetime 55m"]
    assert [x for x in [*expected, "tls://127.0.0.3:", "--nworkers 2"] if x not in script] == []


@pytest.mark.parametrize(
    ("system", "command", "output", "states"),
    [
        (
            "slurm",
            "squeue",
            "1|PENDING|Priority\n2|RUNNING|None\n3|OUT_OF_MEMORY|OutOfMemory\n4|STAGE_OUT|None",
            {"1": QUEUED, "2": STARTED, "3": ENDED, "4": STARTED},
        ),
        (
            "pbs",
            "qstat",
            "Job Id: 1.torque\n    job_state = H\n\nJob Id: 2.torque\n    job_state = C",
            {"1.torque": QUEUED, "2.torque": ENDED},
        ),
        (
            "sge",
            "qstat",
            "<job_info><job_list><JB_job_number>1</JB_job_number><state>Eqw</state></job_list>"
            "<job_list><JB_job_number>2</JB_job_number><state>hqw</state></job_list></job_info>",
            {"1": STUCK, "2": QUEUED},
        ),
        ("lsf", "bjobs", "1 PSUSP\n2 UNKWN\n3 DONE", {"1": QUEUED, "2": STARTED, "3": ENDED}),
        (
            "htcondor",
            "condor_q",
            "1.0 1 undefined\n2.0 2 undefined\n3.0 5 Failed to execute",
            {"1.0": QUEUED, "2.0": STARTED, "3.0": STUCK},
        ),
        (
            "oar",
            "oarstat",
            "1: Waiting\n2: Running\n3: Error",
            {"1": QUEUED, "2": STARTED, "3": ENDED},
        ),
        (
            "moab",
            "showq",
            '<Data><queue><job JobID="Moab.1" State="Idle"/><job JobID="2" State="Running"/>'
            "</queue></Data>",
            {"Moab.1": QUEUED, "2": STARTED},
        ),
    ],
)
def test_each_systems_listing_is_read_after_a_banner(site, system, command, output, states):
    site.command(command, f"cat <<'END'\n{BANNER}{output}\nEND")
    assert [entry[:2] for entry in queues.QUEUES[system](list(states))] == list(states.items())
    site.command(command, "echo 'server unreachable' >&2; exit 1")
    with pytest.raises(commands.CommandFailed, match=f"{command}: server unreachable"):
        list(queues.QUEUES[system](list(states)))


def test_a_failed_listing_counts_only_if_it_accounts_for_every_job(site):
    site.command("qstat", f"echo '{BANNER}qstat: Unknown Job Id 41.head' >&2; exit 153")
    assert list(queues.QUEUES["pbs"](["41.head"])) == []
    with pytest.raises(commands.CommandFailed):
        list(queues.QUEUES["pbs"](["41.head", "42.head"]))


@contextmanager
def submitted(site, name, reply, **options):
    """One job of dask-jobqueue's class, whose submission gets this reply."""
    import dask_jobqueue

    factory = getattr(dask_jobqueue, f"{name}Cluster")
    site.command(factory.job_cls.submit_command, f"cat <<'END'\n{reply}\nEND")
    site.command(factory.job_cls.cancel_command, 'echo "$@" >> cancelled')
    scheduler = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with factory(cores=1, memory="1GB", scheduler_options=scheduler, **options) as cluster:
        ours = jobs.Jobs(cluster)
        try:
            ours.submit()
            yield ours
        finally:
            ours.close()


@pytest.mark.parametrize(
    ("name", "reply", "cancelled"),
    [
        ("SLURM", "Submitted batch job 8", "8"),
        ("SLURM", "Submitted batch job 8 on cluster gpu2", "--clusters=gpu2 8"),
        ("SLURM", "8;gpu2", "--clusters=gpu2 8"),
        ("PBS", "2027\n8.pbs01.example.org\n12.30", "8.pbs01.example.org"),
        ("PBS", "8", "8"),
        ("SGE", '\x1b[0mYour job 8 ("job 9") has been submitted\n9 jobs wait', "8"),
        ("LSF", "Job <9> is over quota\nJob <8> is submitted to default queue <q1>.", "8"),
        ("HTCondor", "Submitting job(s).\n1 job(s) submitted to cluster 8.", "8.0"),
        ("OAR", "[ADMISSION RULE] Set default walltime to 7200.\nOAR_JOB_ID=8", "8"),
        ("Moab", "\nMoab.8\n", "Moab.8"),
    ],
)
def test_only_our_job_is_cancelled_after_a_banner(site, name, reply, cancelled):
    with submitted(site, name, BANNER + reply, **({"disk": "1GB"} if name == "HTCondor" else {})):
        pass
    assert Path("cancelled").read_text().strip() == cancelled


@pytest.mark.parametrize("reply", ["", "7\n8", "7.head\n8.head", "7\nis your limit of jobs"])
def test_nothing_is_cancelled_if_the_reply_leaves_doubt(site, reply):
    doubt = pytest.raises(commands.CommandFailed, match="does not say which job is ours")
    with doubt, submitted(site, "PBS", BANNER + reply):
        pass
    assert not Path("cancelled").exists()


def test_a_job_is_followed_on_its_own_cluster_and_its_id_dropped_once_forgotten(site):
    site.command("squeue", r'case "$*" in *--clusters=gpu2) echo 8\|PENDING\|Priority; esac')
    with submitted(site, "SLURM", "Submitted batch job 8 on cluster gpu2") as ours:
        [job] = ours.alive.values()
        site.lab.wait_for(lambda: ours.follow(set()) or job.reason)
        assert (job.state, job.reason) == (QUEUED, "Priority")
        site.command("squeue", ":")
        assert site.lab.wait_for(lambda: ours.follow(set())) == [job]
    assert not Path("cancelled").exists()


def test_a_sites_own_class_may_bring_its_pattern_of_ids():
    assert commands.job_id(BANNER + "queued as 8", "slurm", r"queued as (?P<job_id>\d+)") == "8"
    assert commands.job_id("queued as 8", None) == "8"
    with pytest.raises(commands.CommandFailed, match="does not say"):
        commands.job_id(BANNER + "queued as 8", None)


def test_squeue_is_asked_for_hidden_partitions_whatever_the_environment_says(site, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    site.command("squeue", r'[ "$1" = --all -a -z "$SQUEUE_PARTITION" ] && echo 1\|R\|; :')
    assert list(queues.QUEUES["slurm"](["1"])) == [("1", STARTED, "")]


def test_a_command_that_hangs_is_an_outage(site, monkeypatch):
    monkeypatch.setattr(commands, "TIMEOUT_SECONDS", 0.2)
    site.command("bsub", "exec sleep 30")
    with pytest.raises(commands.CommandFailed, match="bsub gave no answer"):
        commands.run(["bsub"])


@pytest.mark.standins
@pytest.mark.parametrize("system", SYSTEMS)
def test_a_study_survives_losing_its_job_in_an_outage(lab, gated, site, system):
    site.install(system)
    command = gated.command(cluster=system, jobs=1, options=site.options)
    driver = lab.start(*command, prefix=gated.hurried)
    gated.wait_for(driver, gated.held)
    site.set("down")
    site.kill("101")
    gated.wait_for(driver, lambda: len(site.calls("sub")) >= 4)
    assert DOWN[system] in lab.summary()["activity"]
    site.set("down", False)
    gated.finish(driver)
    assert site.jobs() == ["101", "102"]
    assert "102" in site.calls(("del", "kill"))[-1]


@pytest.mark.standins
def test_adapt_releases_only_jobs_whose_workers_are_all_idle(lab, gated, site):
    site.install("pbs")
    options = site.options | {"cores": 2, "processes": 2}
    gated.command(cluster="pbs", adapt={"maximum": 3}, options=options)
    deployment = choose_deployment("profile.yaml", None)
    deployment.demand = 6
    with deployment.connect(Path("study.zarr")) as client:
        client.wait_for_workers(6, timeout=200)
        names = ["PBSCluster-0-1", "PBSCluster-2-0"]
        busy = [client.submit(time.sleep, 300, workers=[name], key=name) for name in names]
        lab.wait_for(lambda: sum(map(len, client.processing().values())) == 2)
        deployment.demand = 2  # one job would do, but two have a busy worker
        lab.wait_for(lambda: site.calls("qdel"))
        time.sleep(1)
        assert {job for call in site.calls("qdel") for job in call} == {"102"}
        assert sum(map(len, client.processing().values())) == len(busy)
