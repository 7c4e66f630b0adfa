"""A profile: a cluster's settings, kept apart from any study.

Its mistakes are found before anything starts, so that a dry run finds them.
"""

import inspect
import re
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ByteSize, Field

from orchestrator.errors import EntryError, InputError
from orchestrator.spec.document import check_keys, read_document

MAX_WORKERS = 10_000
Count = Annotated[int, Field(ge=1, le=MAX_WORKERS)]
CLASSES = {
    "slurm": "dask_jobqueue.SLURMCluster",
    "pbs": "dask_jobqueue.PBSCluster",
    "sge": "dask_jobqueue.SGECluster",
    "lsf": "dask_jobqueue.LSFCluster",
    "ssh": "distributed.SSHCluster",
    "gateway": "dask_gateway.GatewayCluster",
    "kubernetes": "dask_kubernetes.operator.KubeCluster",
}
_SMALLEST_WORKER = 100e6  # bytes: Python and NumPy alone take about this much


class Adapt(BaseModel, frozen=True, extra="forbid"):
    minimum: int = Field(0, ge=0)
    maximum: Count


class Certificates(BaseModel, frozen=True, extra="forbid"):
    ca_file: Path
    cert: Path
    key: Path


def tls_settings(ca_file: str, cert: str, key: str) -> dict[str, Any]:
    """Dask's settings for TLS. Each argument is a path, or the text of such a file."""
    settings: dict[str, Any] = {"require-encryption": True, "tls.ca-file": ca_file}
    for role in ("client", "scheduler", "worker"):
        settings |= {f"tls.{role}.cert": cert, f"tls.{role}.key": key}
    return {f"distributed.comm.{name}": value for name, value in settings.items()}


class Profile(BaseModel, frozen=True):
    cluster: str = "local"
    workers: Count | None = None
    jobs: Count | None = None
    adapt: Adapt | None = None
    memory: ByteSize | None = None
    blas_threads: Count = 1
    dashboard: str = "127.0.0.1:8787"
    tls: bool = True
    certificates: Certificates | None = None
    options: dict[str, Any] = {}

    @property
    def size(self) -> int | None:
        """Jobs on a batch system, and workers anywhere else."""
        return self.jobs or self.workers

    @property
    def dask_settings(self) -> dict[str, Any]:
        files = self.certificates
        return tls_settings(str(files.ca_file), str(files.cert), str(files.key)) if files else {}


def is_address(text: str) -> bool:
    return re.fullmatch(r"\w+://.+|[\w.\-\[\]:]+:\d+", text) is not None


def read_profile(name: str) -> Profile:
    """A profile from its file, its name in cluster/, or a scheduler's address."""
    if is_address(name):
        return Profile(cluster=name)
    paths = [path for path in (Path(name), Path("cluster", f"{name}.yaml")) if path.is_file()]
    if not paths and name == "local":
        return Profile()
    if not paths:
        raise InputError(
            f"--cluster {name} is neither a profile's file nor an address like tcp://host:8786. "
            "`orchestrator init` copies ready profiles to cluster/."
        )
    document = read_document(paths[0])
    with document.locating():
        check_keys(document.data, list(Profile.model_fields), "a profile")
        given = {key: value for key, value in document.data.items() if value is not None}
        profile = Profile.model_validate(given)
        _check(profile, set(given))
        if profile.memory is not None:
            check_worker_memory(profile.memory, "memory")
        if profile.certificates is None:
            return profile
        files = {k: (paths[0].parent / v.expanduser()).resolve() for k, v in profile.certificates}
        for key, file in files.items():
            if not file.is_file():
                raise EntryError(("certificates", key), f"names {file}, which is not a file.")
        try:
            ssl.create_default_context(cafile=files["ca_file"]).load_cert_chain(
                files["cert"], files["key"], password=""
            )
        except OSError as error:
            problem = f"cannot be loaded ({error}). Give PEM files, and the key of that cert."
            raise EntryError(("certificates",), problem) from None
        return profile.model_copy(update={"certificates": Certificates(**files)})


def _check(profile: Profile, given: set[str]) -> None:
    if profile.cluster == "local":
        unused = {"jobs", "adapt", "certificates", "options"}
    elif is_address(profile.cluster):
        unused = {"workers", "jobs", "adapt", "memory", "dashboard", "options"}
    elif profile.cluster in CLASSES or "." in profile.cluster:
        unused = {"memory"}
    else:
        raise EntryError(
            ("cluster",),
            f"must be local, {', '.join(CLASSES)}, a scheduler's address, or a Dask cluster class "
            "such as dask_jobqueue.HTCondorCluster.",
        )
    for key in sorted(unused & given):
        hint = "Move it under options." if unused == {"memory"} else "Remove it."
        raise EntryError((key,), f"has no effect on `cluster: {profile.cluster}`. {hint}")
    if len(sizes := sorted(given & {"workers", "jobs", "adapt"})) > 1:
        raise EntryError((sizes[0],), f"and {sizes[1]} both set the size. Keep one.")
    port = profile.dashboard.rpartition(":")[2]
    if not (port.isdecimal() and int(port) < 2**16):
        raise EntryError(("dashboard",), "must be HOST:PORT, as in 127.0.0.1:8787.")
    if profile.adapt and profile.adapt.minimum > profile.adapt.maximum:
        raise EntryError(("adapt",), "has a minimum above its maximum. Swap them.")


@contextmanager
def refusing(key: str) -> Iterator[None]:
    """Blame this key of the profile for whatever Dask's classes raise."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        unknown = re.search(r"unexpected keyword argument '(\w+)'", str(error))
        cause = f"`{unknown[1]}` is not an option of this cluster" if unknown else repr(error)
        raise InputError(f"The profile's {key} cannot be used: {cause}. Correct it.") from None


def check_arguments(options: Mapping[str, Any], key: str, *takers: Callable[..., Any]) -> None:
    """Each of the `takers` passes the arguments that it does not know to the next."""
    for taker in takers[:-1]:
        known = inspect.signature(taker).parameters
        options = {name: value for name, value in options.items() if name not in known}
    with refusing(key):
        inspect.signature(takers[-1]).bind_partial(**options)


def check_scheduler_options(options: Mapping[str, Any]) -> None:
    from distributed.core import Server
    from distributed.scheduler import Scheduler

    check_arguments(options, "options.scheduler_options", Scheduler, Server)


def check_worker_memory(memory: float | str, key: str) -> None:
    from dask.utils import parse_bytes

    with refusing(key):
        size = parse_bytes(memory)
    if size < _SMALLEST_WORKER:
        raise InputError(
            f"The profile's {key} gives a worker {size:,} bytes, which is too little to start. "
            "Write a size with its unit, as in 4GB."
        )
