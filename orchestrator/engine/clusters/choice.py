"""From `--cluster`, `--workers` or a client to a deployment."""

import os
from pkgutil import resolve_name
from typing import Any

from orchestrator.engine.clusters.deployment import Deployment
from orchestrator.engine.clusters.existing import Existing
from orchestrator.engine.clusters.local import Local
from orchestrator.engine.clusters.profile import (
    CLASSES,
    MAX_WORKERS,
    Profile,
    is_address,
    read_profile,
)
from orchestrator.errors import InputError

_PACKAGES = {
    "dask_jobqueue": "dask-jobqueue",
    "asyncssh": "asyncssh",
    "dask_gateway": "dask-gateway",
    "dask_kubernetes": "dask-kubernetes",
}


def choose_deployment(
    cluster: str | os.PathLike[str] | None, workers: int | None, client: Any = None
) -> Deployment:
    if client is not None and (cluster is not None or workers is not None):
        raise InputError("A client brings its own cluster. Leave out `cluster` and `workers`.")
    if client is not None:
        return Existing(Profile(cluster=client.scheduler.address), client)
    profile = Profile() if cluster is None else read_profile(os.fspath(cluster))
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"--workers must be from 1 to {MAX_WORKERS:,}, not {workers}.")
    if is_address(profile.cluster):
        if workers is not None:
            raise InputError("--workers cannot size a scheduler that is already running. Drop it.")
        return Existing(profile)
    if workers is not None:
        profile = profile.model_copy(update={"workers": workers, "jobs": None, "adapt": None})
    if profile.cluster == "local":
        return Local(profile)
    return _by_class(profile)


def _by_class(profile: Profile) -> Deployment:
    from orchestrator.engine.clusters.batch.job_queue import JobQueue
    from orchestrator.engine.clusters.by_class import ByClass
    from orchestrator.engine.clusters.gateway import Gateway
    from orchestrator.engine.clusters.kubernetes import Kubernetes
    from orchestrator.engine.clusters.ssh import Ssh

    factory = _imported(CLASSES.get(profile.cluster, profile.cluster))
    names = {getattr(base, "__name__", "") for base in getattr(factory, "__mro__", [factory])}
    if getattr(factory, "__module__", "") == "distributed.deploy.ssh":
        _imported("asyncssh")
        return Ssh(profile)
    kind = JobQueue if hasattr(factory, "job_cls") else ByClass
    kind = Gateway if "GatewayCluster" in names else Kubernetes if "KubeCluster" in names else kind
    deployment = kind(profile, factory)
    deployment.check()
    return deployment


def _imported(path: str) -> Any:
    try:
        return resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        package = _PACKAGES.get(path.partition(".")[0])
        remedy = f"pip install {package}" if package else "installing its package"
        raise InputError(f"{path} cannot be imported ({error}). Try {remedy}.") from None
