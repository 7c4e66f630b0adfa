import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import dask
import pytest
from click.testing import CliRunner
from distributed import Client, Event, LocalCluster

import orchestrator
from orchestrator import InputError, RunError
from orchestrator.cli.main import main
from orchestrator.engine.clusters import by_class, existing
from orchestrator.engine.clusters.by_class import ByClass
from orchestrator.engine.clusters.choice import choose_deployment
from orchestrator.engine.clusters.keys import temporary_keys
from orchestrator.engine.clusters.profile import Profile

GRID = {"n": [1, 2], "seed": [0]}
JOB = "cluster: slurm\noptions: {cores: 2, memory: 4GB, "
READY = Path(__file__).parents[2] / "cluster"


@pytest.mark.parametrize("file", sorted(READY.glob("*.yaml")), ids=lambda file: file.stem)
def test_each_ready_profile_is_valid_and_states_how_far_it_is_tested(lab, file):
    lab.write(f"cluster/{file.name}", text := file.read_text())
    keys = temporary_keys()
    lab.write("cluster/ca.pem", keys.tls_ca_file)
    lab.write("cluster/client.pem", keys.tls_client_cert)
    lab.write("cluster/client.key", keys.tls_client_key)
    deployment = choose_deployment(file.stem, None)
    assert "jobs: 4" not in text or deployment.slots == 32
    assert "\n# Status: " in text
    assert f"(../cluster/{file.name})" in (READY.parent / "docs/clusters.md").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wokers: 2", "p.yaml:1: .*Did you mean workers"),
        ("cluster: condor", "p.yaml:1: cluster must be local, slurm"),
        ("cluster: local\njobs: 2", "p.yaml:2: jobs has no effect"),
        ("cluster: slurm\nmemory: 2GB", "Move it under options"),
        ("cluster: slurm\njobs: 2\nadapt: {maximum: 3}", "both set the size"),
        ("cluster: slurm", "`cores` and `memory`"),
        ("cluster: absent.Cluster", "cannot be imported"),
        ("cluster: ssh\noptions: {host: [a, b]}", "SSH needs `hosts`"),
        ("cluster: ssh\nworkers: 2\noptions: {hosts: [a, b]}", "`hosts` sets the size: 1 host"),
        ("cluster: ssh\noptions: {hosts: [a, b], remote_python: [p]}", "one for each host"),
        ("cluster: kubernetes", "Say `tls: false`"),
        ("memory: lots", "p.yaml:1: memory"),
        ("memory: 8", "gives a worker 8 bytes"),
        ("dashboard: localhost", "p.yaml:1: dashboard must be HOST:PORT"),
        ("cluster: slurm\noptions: {cores: 2, memory: 4}", "4 bytes.*as in 4GB"),
        ("cluster: slurm\noptions: {cores: 0, memory: 4GB}", "`cores` and `memory`"),
        ("cluster: ssh\noptions: {hosts: [a, b], worker_options: {threads: 4}}", "`threads` is"),
        (JOB + "threads: 2}", "`threads` is not an option"),
        (JOB + "processes: 3}", "no more `processes` than cores"),
        (JOB + "job_script_prologue: module load python}", "must be a list"),
        (JOB + "scheduler_options: {hots: a}}", "`hots` is not an option"),
        (JOB + "scheduler_options: a}", "options cannot be used"),
        (JOB + "host: a}", "belongs under scheduler_options"),
        (JOB + "interface: absent0}", "not a valid network interface"),
        (JOB + "shared_temp_directory: absent}", "keys cannot be written to absent"),
        ("cluster: dask_jobqueue.HTCondorCluster\noptions: {cores: 1, memory: 1GB}", "disk"),
        ("cluster: ssh\noptions: {hosts: [a, b], worker_options: {memory_limit: 4}}", "4 bytes"),
        ("cluster: kubernetes\ntls: false\noptions: {resources: {limits: {memory: 4}}}", "4 bytes"),
        ("cluster: kubernetes\ntls: false\noptions: {resources: 4}", "options cannot be used"),
        ("cluster: tls://a:1\ncertificates: {ca_file: sbatch, cert: sbatch, key: sbatch}", "PEM"),
    ],
)
def test_a_dry_run_names_a_mistake_in_a_profile(lab, monkeypatch, text, message):
    lab.study(GRID)
    lab.write("p.yaml", text)
    Path("sbatch").touch(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")
    result = CliRunner().invoke(main, ["submit", "study.yaml", "--cluster", "p.yaml", "--dry-run"])
    assert result.exit_code == 2 and re.search(message, result.output), result.output
    assert {path.name for path in Path().iterdir()} == {"mine.py", "study.yaml", "p.yaml", "sbatch"}


@pytest.mark.slow
def test_any_cluster_class_runs_with_tls_from_a_script_with_no_main_guard(lab):
    lab.write(
        "p.yaml",
        """
        cluster: distributed.LocalCluster
        adapt: {maximum: 1}
        dashboard: 127.0.0.1:0
        options: {n_workers: 0, threads_per_worker: 1, host: 127.0.0.1}
        """,
    )
    lab.write(
        "mine.py",
        """
        def run(n, seed, client=None):
            return {"tls": bool(client) and client.scheduler.address.startswith("tls")}
        """,
    )
    lab.study(GRID, spread="n > 1")
    lab.write(
        "go.py", "import orchestrator as o; o.submit('study.yaml', cluster='p.yaml', report=0)"
    )
    subprocess.run([sys.executable, "go.py"], check=True, timeout=200)
    assert orchestrator.open_cube(lab.cube)["tls"].values.tolist() == [[0], [1]]


def test_adapt_on_any_class_releases_only_idle_workers(lab, monkeypatch, tmp_path):
    monkeypatch.setattr(by_class, "UPKEEP_SECONDS", 0.05)
    options = {"n_workers": 0, "threads_per_worker": 1, "processes": False, "host": "127.0.0.1"}
    options |= {"protocol": "tcp://", "worker_dashboard_address": "127.0.0.1:0"}
    profile = Profile(adapt={"maximum": 4}, tls=False, dashboard="127.0.0.1:0", options=options)
    deployment = ByClass(profile, LocalCluster)
    deployment.demand = 4
    with deployment.connect(tmp_path) as client:
        client.wait_for_workers(4, timeout=60)
        gate = Event(client=client)
        busy = [client.submit(Event.wait, gate, workers=[name], pure=False) for name in (1, 3)]
        lab.wait_for(lambda: sum(map(len, client.processing().values())) == 2)
        deployment.demand = 1
        lab.wait_for(lambda: set(deployment.cluster.workers) == {1, 3}, seconds=30)
        time.sleep(0.5)
        assert set(deployment.cluster.workers) == {1, 3}
        gate.set()
        assert client.gather(busy) == [True, True]
        lab.wait_for(lambda: len(deployment.cluster.workers) == 1, seconds=30)


def test_a_class_that_fails_to_start_shows_the_cause_under_dasks_wrapping(tmp_path):
    def cluster():
        try:
            raise PermissionError("quota exceeded")
        except OSError as error:
            raise RuntimeError("Cluster failed to start.") from error

    deployment = ByClass(Profile(cluster="some.Cluster", tls=False), cluster)
    with pytest.raises(RunError, match="did not start: Cluster failed to start: quota exceeded"):
        deployment.connect(tmp_path).__enter__()


def test_certificates_make_a_scheduler_elsewhere_listen_with_tls():
    def cluster(hosts, scheduler_options=None): ...

    with dask.config.set({"distributed.comm.require-encryption": True}):
        options = ByClass(Profile(cluster="some.Cluster"), cluster).options(Path())
    assert options["scheduler_options"]["protocol"] == "tls"


@pytest.mark.parametrize(
    ("soft", "hard", "outcome"),
    [(256, 256, "its limit is 256. Raise the hard limit"), (256, 1000, "limit 1000")],
)
def test_the_limit_on_open_files_is_raised_or_the_workers_are_refused(soft, hard, outcome):
    script = f"""if True:
        import resource
        from orchestrator.engine.clusters.allowance import PER_LOCAL_WORKER, allow_open_files
        resource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))
        allow_open_files(64, PER_LOCAL_WORKER)
        print("limit", resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert outcome in result.stdout + result.stderr


def test_too_many_local_workers_for_the_limit_are_refused_before_anything_is_written(lab):
    lab.study(GRID)
    limited = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"]
    result = lab.command("submit", "study.yaml", "--workers", 32, prefix=limited)
    assert (result.returncode, "use at most 15 workers" in result.stderr) == (2, True)
    assert not lab.cube.exists()


def test_a_class_that_cannot_be_given_tls_is_refused_unless_the_profile_says_so():
    def cluster(hosts, scheduler_options=None): ...

    with pytest.raises(InputError, match="tls: false"):
        ByClass(Profile(cluster="some.Cluster"), cluster).options(Path())
    options = ByClass(Profile(cluster="some.Cluster", tls=False), cluster).options(Path())
    assert options == {"scheduler_options": {"dashboard_address": "127.0.0.1:8787"}}


def test_a_scheduler_that_cannot_be_reached(lab, monkeypatch):
    monkeypatch.setattr(existing, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(RunError, match="No scheduler can be reached"):
            lab.submit(GRID, client=None, cluster=f"127.0.0.1:{closed.getsockname()[1]}")


def test_the_command_uses_a_running_scheduler_and_leaves_it_running(lab, shared_client):
    lab.study(GRID)
    address = shared_client.scheduler.address
    result = lab.command("submit", "study.yaml", "--cluster", address, "--no-report")
    assert result.returncode == 0, result.stderr
    assert len(shared_client.nthreads()) == 2


def test_workers_are_checked_before_any_cell_runs(lab, capsys):
    def set_version(version):
        import orchestrator.version

        orchestrator.version.VERSION = version

    def hide_package():
        import sys

        sys.modules["orchestrator.version"] = None

    def age_python():
        import platform

        platform.python_version = lambda: "3.0.1"

    def report_python(version, dask_worker):
        real = dask_worker.versions()
        host = real["host"] | {"python": version or real["host"]["python"]}
        dask_worker.handlers["versions"] = lambda packages=None: real | {"host": host}

    def count_calls(dask_worker):
        """How many functions the worker has been sent since this one first was."""
        if not hasattr(dask_worker, "calls"):
            run, dask_worker.calls = dask_worker.handlers["run"], []

            async def counted(comm, **call):
                dask_worker.calls.append(call)
                return await run(comm, **call)

            dask_worker.handlers["run"] = counted
        return len(dask_worker.calls)

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with Client(n_workers=1, threads_per_worker=1, **options) as client:
        client.run(age_python)
        lab.submit(GRID, client=client, out="mismatched.zarr")
        assert "a worker has python 3.0.1" in capsys.readouterr().err
        client.run(report_python, "3.99.0.final.0")
        client.run(count_calls)
        with pytest.raises(RunError, match=r"runs Python 3\.99\. Install version"):
            lab.submit(client=client)
        assert list(client.run(count_calls).values()) == [1]  # this one
        client.run(report_python, None)
        handlers = client.cluster.scheduler.handlers
        real, handlers["versions"] = handlers["versions"], lambda: {"host": {"python": "3.99.0"}}
        with pytest.raises(RunError, match=r"The scheduler runs Python 3\.99"):
            lab.submit(client=client)
        handlers["versions"] = real
        client.run(set_version, "0.1")
        with pytest.raises(RunError, match=r"has krr-orchestrator 0\.1\. Install version"):
            lab.submit(client=client)
        client.run(hide_package)
        with pytest.raises(RunError, match="lacks krr-orchestrator"):
            lab.submit(client=client)
    assert lab.summary()["pending"] == 2


@pytest.mark.filterwarnings("error:Port")
@pytest.mark.parametrize("cluster", ["local", "distributed.LocalCluster"])
def test_a_taken_dashboard_port_is_replaced_without_a_warning(cluster, capsys, tmp_path):
    options = "" if cluster == "local" else "options: {n_workers: 0, host: 127.0.0.1}"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        profile = tmp_path / "p.yaml"
        profile.write_text(f"cluster: {cluster}\ndashboard: 127.0.0.1:{port}\n{options}")
        with choose_deployment(profile, 1).connect(tmp_path):
            [shown] = re.findall(r"http://127\.0\.0\.1:(\d+)/study", capsys.readouterr().err)
    assert int(shown) != port
