"""Kubernetes, through the Dask operator."""

import asyncio
import copy
import getpass
import os
import shlex
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import dask
from dask.utils import parse_bytes

from orchestrator.engine.clusters.by_class import ByClass, Workers
from orchestrator.engine.clusters.deployment import announce_link
from orchestrator.engine.clusters.profile import Profile, check_worker_memory
from orchestrator.engine.progress import duration, say
from orchestrator.errors import InputError
from orchestrator.spec.document import read_document

START_SECONDS = 600.0
_LIMITS = {"cpu": "1", "memory": "4Gi"}
_WORKER_BYTES = 2**29  # for a worker and its nanny, beside the cells
# The operator's client still writes these, which distributed 2026.6 removed.
_COMMANDS = {"dask-scheduler": ["dask", "scheduler"], "dask-worker": ["dask", "worker"]}


class Kubernetes(ByClass):
    replaces_workers = True
    remedy = "Check the profile, your kubeconfig, and that the Dask operator is installed."

    def __init__(self, profile: Profile, factory: Callable[..., Any]) -> None:
        super().__init__(profile, _with_careful_start(factory))
        if profile.tls or profile.certificates:
            raise InputError(
                "The Dask operator cannot use TLS, and any pod that reaches the scheduler can run "
                "code in yours. Say `tls: false`, without `certificates`, if you trust them all."
            )
        self._retiring: tuple[set[str], int] = (set(), 0)

    def options(self, cube: Path) -> dict[str, Any]:
        from dask_kubernetes.operator.kubecluster.kubecluster import CreateMode

        options = {"quiet": True} | self.profile.options
        if options.get("create_mode") == "CONNECT_ONLY":
            return {"shutdown_on_close": False} | options | {"create_mode": CreateMode.CONNECT_ONLY}
        # It would otherwise join another study's cluster of that name, and delete it on leaving.
        mode = CreateMode.CREATE_ONLY
        return options | {"custom_cluster_spec": self.manifest(), "create_mode": mode}

    def manifest(self) -> dict[str, Any]:
        """The DaskCluster to create: the user's own, or one made from the options."""
        custom = self._setting("custom_cluster_spec")
        if isinstance(custom, str):
            custom = read_document(Path(custom)).data
        manifest: dict[str, Any] = copy.deepcopy(custom) if custom else self._made_manifest()
        for role in ("scheduler", "worker"):
            for container in manifest["spec"][role]["spec"]["containers"]:
                for key in ("command", "args"):
                    if words := container.get(key):
                        container[key] = [*_COMMANDS.get(words[0], words[:1]), *words[1:]]
        self.worker_memory = _limit_memory(manifest["spec"]["worker"]["spec"]["containers"][0])
        if self.largest_size:
            manifest["spec"]["worker"]["replicas"] = self.wanted(threads=1)
        return manifest

    def announce(self) -> None:
        name, namespace = self.cluster.name, self.cluster.namespace
        announce_link(self.client, self.cluster.dashboard_link)
        if self.cluster.shutdown_on_close:
            say(f"If the driver is killed, run: kubectl delete daskcluster {name} -n {namespace}")

    def shrunk(self, asked: int, wanted: int, workers: Workers) -> int:
        # For each replica less, the operator retires a worker that has joined, the idle first.
        # So shrink by the idle at most, and not again until it has acted.
        before, count = self._retiring
        if len(before - set(workers)) < count:
            return asked
        count = max(0, min(len(self.idle(workers)), len(workers) - wanted, asked - wanted))
        self._retiring = (set(workers), count)
        return asked - count

    def resize(self, wanted: int, workers: Workers) -> None:
        try:
            super().resize(wanted, workers)
        except Exception:
            self._retiring = (set(), 0)  # the operator was never told
            raise

    def _setting(self, key: str) -> Any:
        site = {"n_workers": "count.start", "jupyter": "scheduler-jupyter"}.get(key, key)
        return self.profile.options.get(key, dask.config.get(f"kubernetes.{site}", None))

    def _made_manifest(self) -> dict[str, Any]:
        from dask_kubernetes.operator import make_cluster_spec

        # With no limits, a worker would take the whole node's cores and memory for its own.
        resources = dict(self._setting("resources") or {})
        requests = resources.get("requests", {})
        resources["limits"] = _LIMITS | requests | resources.get("limits", {})
        command = self._setting("worker_command")
        unique = uuid.uuid4().hex[:8]
        name = self.profile.options.get("name", "orchestrator")
        name = name.format_map({**os.environ, "user": getpass.getuser(), "uuid": unique})
        env = self._setting("env") or []
        manifest: dict[str, Any] = make_cluster_spec(
            name=name if unique in name else f"{name}-{unique}",
            image=self._setting("image"),
            n_workers=self._setting("n_workers") or 1,
            resources=resources,
            env={key: str(value) for key, value in env.items()} if isinstance(env, dict) else env,
            worker_command=shlex.split(command) if isinstance(command, str) else list(command),
            scheduler_service_type=self._setting("scheduler_service_type"),
            idle_timeout=self._setting("idle_timeout") or 0,
            jupyter=self._setting("jupyter"),
        )
        return manifest


def _limit_memory(container: dict[str, Any]) -> float | None:
    """Give a worker less than its container's memory, unless its command sets a limit.

    Since Kubernetes 1.28, reaching the container's limit kills every process in it. A cell must
    reach the worker's limit first, to be named and to fail alone.
    """
    limit = container.get("resources", {}).get("limits", {}).get("memory")
    words = [*container.get("command", []), *container.get("args", [])]
    given = any(word.startswith(("--memory-limit", "--nworkers")) for word in words)
    if limit is None or given or words[:2] != _COMMANDS["dask-worker"]:
        return None
    check_worker_memory(limit, "options.resources.limits.memory")
    whole = parse_bytes(limit)
    memory = int(max(0.9 * whole - _WORKER_BYTES, whole / 2))
    container["args"] = [*container.get("args", []), "--memory-limit", str(memory)]
    return memory


def _with_careful_start(cluster_class: Any) -> Callable[..., Any]:
    class Cluster(cluster_class):  # type: ignore[misc]
        _ours = False

        async def _start(self) -> None:
            try:
                await super()._start()
            except Exception:
                if self._ours:
                    with suppress(Exception):
                        await self._close(timeout=30)
                self.shutdown_on_close = False  # or Python's exit would delete any of this name
                raise

        async def _create_cluster(self) -> None:
            """KubeCluster waits for ever for a pod that has no image, or no node to run on."""
            self._ours = True
            try:
                async with asyncio.timeout(START_SECONDS) as deadline:
                    await super()._create_cluster()
            except TimeoutError:
                if not deadline.expired():
                    raise
                why = await _scheduler_pod_trouble(self.name, self.namespace)
                waited = duration(START_SECONDS)
                raise TimeoutError(f"its scheduler was not up after {waited}: {why}") from None

    return Cluster


async def _scheduler_pod_trouble(name: str, namespace: str) -> str:
    import kr8s.asyncio

    labels = f"dask.org/component=scheduler,dask.org/cluster-name={name}"
    async for pod in kr8s.asyncio.get("pods", namespace=namespace, label_selector=labels):
        status = pod.raw.get("status", {})
        states = [each["state"].get("waiting", {}) for each in status.get("containerStatuses", [])]
        for state in [*states, *status.get("conditions", [])]:
            if state.get("reason"):
                return f"{state['reason']} {state.get('message', '')}"
        return f"its pod is {status.get('phase')}, but cannot be reached"
    return "it has no pod"
