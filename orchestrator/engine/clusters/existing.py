"""A scheduler that someone else started, and that is left running."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.engine.clusters.deployment import Deployment, open_client, quiet_dask
from orchestrator.engine.clusters.profile import Profile
from orchestrator.errors import RunError

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 5


class Existing(Deployment):
    def __init__(self, profile: Profile, client: "Client | None" = None) -> None:
        super().__init__(profile)
        self.client = client

    @contextmanager
    def connect(self, cube: Path) -> Iterator["Client"]:
        if self.client is not None:
            yield self.client
            return
        with quiet_dask(self.profile.dask_settings):
            try:
                client = open_client(self.name, timeout=CONNECT_SECONDS)
            except (OSError, ValueError, TypeError, RuntimeError) as error:
                raise RunError(
                    f"No scheduler can be reached at {self.name}: {error.__cause__ or error}. "
                    "Check the address and that it is running; tls:// needs a profile with "
                    "certificates."
                ) from None
            with client:
                yield client

    def poll(self, workers: int, demand: int) -> str:
        return "" if workers else f"waiting for workers to join {self.name}"
