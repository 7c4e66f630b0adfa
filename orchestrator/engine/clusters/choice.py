"""From `--cluster`, `--workers` or a client to a deployment."""

import os
from pkgutil import resolve_name
from typing import Any

from orchestrator.engine.clusters.deployment import Deployment
from orchestrator.engine.clusters.existing import Existing
from orchestrator.engine.clusters.local import Local
from orchestrator.engine.clusters.profile import MAX_WORKERS, Profile, is_address, read_profile
from orchestrator.errors import InputError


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

    from orchestrator.engine.clusters.by_class import ByClass
    from orchestrator.engine.clusters.job_queue import JobQueue

    path = "dask_jobqueue.SLURMCluster" if profile.cluster == "slurm" else profile.cluster
    try:
        factory = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        remedy = 'pip install ".[slurm]"' if "jobqueue" in path else "installing its package"
        raise InputError(f"{path} cannot be imported ({error}). Try {remedy}.") from None
    return (JobQueue if hasattr(factory, "job_cls") else ByClass)(profile, factory)
