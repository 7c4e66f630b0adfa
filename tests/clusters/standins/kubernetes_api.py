"""A Kubernetes API server on 127.0.0.1:8001, with as much of the Dask operator as a run needs.

A DaskCluster must pass the operator's schema. Its pods are those that the operator's code builds,
and each runs as a process. There is room for three workers; any more stay pending.
"""

import asyncio
import json
import os
import signal
import subprocess
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

import jsonschema
import yaml
from dask_kubernetes.operator.controller import controller
from distributed import rpc

ROOM = 3
CRD = files("dask_kubernetes.operator") / "deployment/helm/dask-kubernetes-operator/crds"
[VERSION] = yaml.load((CRD / "daskcluster.yaml").read_text(), yaml.CSafeLoader)["spec"]["versions"]
PODS = {"name": "pods", "singularName": "pod", "kind": "Pod", "namespaced": True}
DISCOVERY = {
    "version": {"gitVersion": "v1.33.0", "major": "1", "minor": "33"},
    "api": {"versions": ["v1"]},
    "api/v1": {"resources": [PODS]},
    "apis": {"groups": []},
}
objects = {"daskclusters": {"taken": {"metadata": {"name": "taken"}}}}
workers, processes, lock = {}, {}, threading.Lock()


def store(kind, body):
    objects.setdefault(kind, {})[body["metadata"]["name"]] = body
    return body


def run_pod(deployment):
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    env = {entry["name"]: entry["value"] for entry in container["env"]}
    env["DASK_SCHEDULER_ADDRESS"] = "tcp://127.0.0.1:8786"
    name = deployment["metadata"]["name"]
    words = [word.replace("$(DASK_WORKER_NAME)", name) for word in container["args"]]
    if container["name"] == "worker":  # a real one reads this from its cgroup
        limits = container["resources"]["limits"]
        words += ["--nthreads", str(limits["cpu"])]
    processes[name] = subprocess.Popen(words, env=os.environ | env, start_new_session=True)


def stop_pod(name):
    workers.pop(name, None)
    os.killpg(processes.pop(name).pid, signal.SIGKILL)


def create(cluster):
    jsonschema.validate(cluster, VERSION["schema"]["openAPIV3Schema"])
    name, scheduler = cluster["metadata"]["name"], cluster["spec"]["scheduler"]
    controller.validate_cluster_name(name)
    deployment = controller.build_scheduler_deployment_spec(name, scheduler["spec"], {}, {})
    service = controller.build_scheduler_service_spec(name, scheduler["service"], {}, {})
    store("services", service | {"status": {"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}}})
    ready = [{"type": kind, "status": "True"} for kind in ("Ready", "ContainersReady")]
    status = {"phase": "Running", "conditions": ready}
    if scheduler["spec"]["containers"][0]["image"] == "absent":
        state = {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}}
        status = {"phase": "Pending", "containerStatuses": [{"state": state}]}
    store("pods", {"metadata": deployment["metadata"], "status": status})
    if status["phase"] == "Running":
        run_pod(deployment)
        group = controller.build_default_worker_group_spec(name, cluster["spec"]["worker"], {}, {})
        scale(store("daskworkergroups", group))
    return store("daskclusters", cluster | {"status": {"phase": "Running"}})


def scale(group):
    async def retire(count):  # as the operator does: so many of those that have joined, busy or not
        async with rpc("tcp://127.0.0.1:8786") as scheduler:
            names = await scheduler.workers_to_close(n=count, attribute="name")
            await scheduler.retire_workers(names=names)
            return names

    spec, name = group["spec"], group["metadata"]["name"]
    needed = spec["worker"]["replicas"] - len(workers)
    for _ in range(needed):
        pod = [name, "default", spec["cluster"], uuid.uuid4().hex[:10], spec["worker"]["spec"]]
        deployment = controller.build_worker_deployment_spec(*pod, {}, {})
        workers[deployment["metadata"]["name"]] = deployment
    for worker in asyncio.run(retire(-needed)) if needed < 0 else []:
        stop_pod(worker)
    for worker in list(workers)[:ROOM]:
        if worker not in processes:
            run_pod(workers[worker])


def answer(method, url, body):
    path = urlsplit(url).path.strip("/")
    if path in DISCOVERY:
        return DISCOVERY[path]
    kind, _, name = path.partition("namespaces/default/")[2].partition("/")
    known = objects.get(kind, {})
    if method == "POST":
        return create(body)
    if not name:
        if kind == "pods":
            running = "phase%3DRunning" in url
            items = [p for p in known.values() if not running or p["status"]["phase"] == "Running"]
        else:
            items = [item for key, item in known.items() if key in url]
        return {"items": items, "metadata": {}}
    found = known.get(name)
    if found and method == "PATCH":
        found["spec"]["worker"] |= body["spec"]["worker"]
        scale(found)
    if found and method == "DELETE":
        del known[name]
        for pod in list(processes):
            stop_pod(pod)
    return found


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        with lock:
            found = answer(self.command, self.path, body)
            state = {"clusters": list(objects["daskclusters"]), "replicas": len(workers)}
            Path(os.environ["STATE"] + ".new").write_text(json.dumps(state))
            Path(os.environ["STATE"] + ".new").replace(os.environ["STATE"])
        self.send_response(200 if found else 404)
        self.end_headers()
        self.wfile.write(json.dumps(found or {"message": "not found"}).encode())

    do_GET = do_POST = do_PATCH = do_DELETE = respond


ThreadingHTTPServer(("127.0.0.1", 8001), Handler).serve_forever()
