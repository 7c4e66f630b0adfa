"""The functions that the driver calls on a worker, which keeps a sandbox for each thread."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from orchestrator.engine.worker.messages import START_TRIES, Batch, Crashed, Job, Outcome
from orchestrator.engine.worker.printing import Printed
from orchestrator.engine.worker.sandbox import Sandbox
from orchestrator.programs.own_edits import own_source


@dataclass(frozen=True)
class _Installed:
    sandboxes: list[Sandbox]
    idle: SimpleQueue[Sandbox]
    printed: Printed


_installed: dict[str, _Installed] = {}
# A worker keeps these modules as it first imported them. Its cells import the rest afresh.
_IMPORTED = own_source(["orchestrator/engine/worker", "orchestrator/programs"])


def source_in_use() -> dict[str, int]:
    return own_source() | _IMPORTED


def install(job: Job, threads: int, memory_limit: float | None) -> None:
    if job.token not in _installed:
        printed = Printed()
        sandboxes = [Sandbox(job, memory_limit, printed) for _ in range(threads)]
        installed = _Installed(sandboxes, SimpleQueue(), printed)
        for sandbox in installed.sandboxes:
            installed.idle.put(sandbox)
        _installed[job.token] = installed


def run_batch(token: str, batch: Batch) -> Outcome:
    installed = _installed.get(token)
    if installed is None:
        raise LookupError("this worker has restarted since it was given the experiment")
    sandbox = installed.idle.get()
    try:
        return sandbox.run(batch)
    except OSError as error:
        return Crashed(None, f"no process could be started for it: {error}", START_TRIES)
    finally:
        installed.idle.put(sandbox)


def installed_sandboxes() -> list[tuple[str, Sandbox]]:
    """Every sandbox on this worker, with the token of its job."""
    return [(token, box) for token, job in list(_installed.items()) for box in job.sandboxes]


def take_printed(token: str) -> str:
    """What the run's cells have printed on this worker since it was last asked."""
    return installed.printed.take() if (installed := _installed.get(token)) else ""


def uninstall(token: str) -> str:
    """End the run's processes, and return the last that they printed."""
    if (installed := _installed.pop(token, None)) is None:
        return ""
    for sandbox in installed.sandboxes:
        sandbox.close()
    return installed.printed.take()


def pickled_call(function: Callable[..., Any], *args: Any) -> tuple[Callable[[bytes], Any], bytes]:
    """A call that a scheduler can pass on without having this package to unpickle it."""

    def unpickle_and_call(call: bytes) -> Any:  # nested, so that it is pickled by value
        function, args = pickle.loads(call)
        return function(*args)

    return unpickle_and_call, pickle.dumps((function, args))
