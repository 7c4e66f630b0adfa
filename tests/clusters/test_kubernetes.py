"""The real KubeCluster, against a stand-in API server on a host that has only loopback."""

import json
import sys
from pathlib import Path

import pytest

from orchestrator.engine.clusters.choice import choose_deployment

OPTIONS = {"image": "krr:1", "name": "krr", "scheduler_service_type": "LoadBalancer"}


@pytest.fixture
def host(lab, gated, hosts, monkeypatch):
    kubeconfig = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": "http://127.0.0.1:8001"}}],
        "users": [{"name": "test", "user": {"token": "none"}}],
    }
    lab.write("kubeconfig", json.dumps(kubeconfig))
    monkeypatch.setenv("KUBECONFIG", str(Path("kubeconfig").resolve()))
    monkeypatch.setenv("STATE", str(Path("state").resolve()))
    monkeypatch.setenv("HOME", str(Path.cwd()))  # kr8s keeps a cache there
    host = hosts.add()
    hosts.start(host, sys.executable, "-P", Path(__file__).parent / "standins/kubernetes_api.py")
    lab.wait_for(lambda: hosts.listening(host, 8001))
    return host


def state():
    return json.loads(Path("state").read_text())


def manifest(lab, **options):
    profile = {"cluster": "kubernetes", "tls": False, "workers": 5, "options": options}
    lab.write("p.yaml", json.dumps(profile))
    return choose_deployment("p.yaml", None).manifest()


def test_each_run_has_its_own_name_todays_commands_and_limits(lab):
    first, second = (manifest(lab, name="krr", resources={"requests": {"cpu": 2}}) for _ in "12")
    assert first["metadata"]["name"].startswith("krr-")
    assert first["metadata"]["name"] != second["metadata"]["name"]
    assert first["spec"]["worker"]["replicas"] == 5
    for role in ("scheduler", "worker"):
        [container] = first["spec"][role]["spec"]["containers"]
        assert container["args"][:2] == ["dask", role]
        assert container["resources"]["limits"] == {"cpu": 2, "memory": "4Gi"}


@pytest.mark.parametrize(("limit", "pod"), [("1Gi", 2**30), ("4G", 4e9), ("64Gi", 2**36)])
def test_a_cells_limit_leaves_room_in_its_pod_for_the_worker(lab, limit, pod):
    spec = manifest(lab, resources={"limits": {"memory": limit}})["spec"]["worker"]["spec"]
    *_, option, size = spec["containers"][0]["args"]
    assert option == "--memory-limit" and pod / 2 <= int(size) <= pod - 5e8
    assert choose_deployment("p.yaml", None).worker_memory == int(size)
    own = manifest(lab, worker_command="dask worker --memory-limit=1GB")["spec"]["worker"]["spec"]
    assert "--memory-limit" not in own["containers"][0]["args"]


@pytest.mark.namespaces
def test_adapt_spares_busy_pods_and_the_cluster_is_deleted(lab, gated, host):
    gated.write(cells=2, passes=0)
    profile = {"cluster": "kubernetes", "tls": False, "adapt": {"maximum": 6}, "options": OPTIONS}
    driver = lab.start(*gated.command(**profile), prefix=[*host, *gated.demanding(6)])
    gated.wait_for(driver, lambda: len(gated.held()) == 2 and state()["replicas"] == 6)
    Path("demand").unlink()  # one pod would do; two are busy, one is idle and three are pending
    gated.wait_for(driver, lambda: state()["replicas"] == 2)
    assert "kubectl delete daskcluster krr-" in gated.finish(driver)
    assert len(gated.held()) == 2  # neither cell was started again
    assert state()["clusters"] == ["taken"]


@pytest.mark.namespaces
def test_a_failure_to_start_gives_the_cause_and_deletes_only_our_cluster(lab, gated, host):
    custom = manifest(lab) | {"metadata": {"name": "taken"}}
    for options, cause in [
        ({"image": "absent"}, "ImagePullBackOff Back-off pulling image"),
        ({"custom_cluster_spec": custom}, "Cluster taken already exists"),
    ]:
        command = gated.command(cluster="kubernetes", tls=False, options=OPTIONS | options)
        impatient = gated.patched("kubernetes.START_SECONDS = 3")
        result = lab.command(*command, prefix=[*host, *impatient])
        assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
        assert state()["clusters"] == ["taken"]
