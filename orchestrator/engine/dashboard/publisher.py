"""Keeping a study's page up to date, from a thread that the scheduling loop never waits for."""

import json
import shlex
import socket
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from orchestrator.cube.lease import STARTING
from orchestrator.cube.store import Store
from orchestrator.cube.summary import read_summary
from orchestrator.engine.dashboard.page import install_page
from orchestrator.engine.dashboard.previews import Budget, Draw, Previewer
from orchestrator.engine.dashboard.progress_map import progress_map
from orchestrator.engine.progress import say
from orchestrator.errors import InputError, RunError
from orchestrator.locations import Location
from orchestrator.programs.importing import describe_error
from orchestrator.spec.study import Study

if TYPE_CHECKING:
    from distributed import Client

_PUBLISH_SECONDS = 1.0
# A large cube is read less often, so that reading it takes about 2% of the driver's time.
_PAUSE_PER_VALUE, _PAUSE_PER_FAILURE = 1e-6, 2e-4
_MAX_CAUSES = 50
_TIMEOUT = 10.0
REPORTING: dict[str, Any] = {
    "activity": "writing the report",
    "running": [],
    "time_left": None,
    "stalled": None,
}


@contextmanager
def publishing(
    client: "Client", study: Study, cube: Location, draw: Draw, announce: bool
) -> Iterator["Publisher"]:
    """Show a study on its scheduler's dashboard. No fault of the page's stops the run."""
    publisher = Publisher(client, study, cube, draw)
    try:
        publisher.open(announce)
    except Exception as error:
        say(f"The dashboard cannot show the study ({error}). `orchestrator status` still does.")
        yield publisher
        return
    ending = None
    try:
        yield publisher
    except BaseException as error:
        ending = _reason(error)
        raise
    finally:
        with suppress(Exception):
            publisher.close(ending)


def _reason(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "It was interrupted."
    return str(error) if isinstance(error, InputError | RunError) else describe_error(error)


class Publisher:
    """The cube is read, and figures are drawn, only while someone looks."""

    def __init__(self, client: "Client", study: Study, cube: Location, draw: Draw) -> None:
        from dask.system import CPU_COUNT

        self.client, self.study, self.cube = client, study, cube.absolute()
        self._began = time.monotonic()
        self._live: dict[str, Any] = {"activity": STARTING, "running": [], "time_left": None}
        self._cores_used: deque[float] = deque([CPU_COUNT], maxlen=12)
        self._stored: dict[str, Any] = {}
        self._read_at = 0.0
        self._previewer = Previewer(draw, cube, Budget(CPU_COUNT, study.grid.size))
        self._previews, self._drawn_from = 0, (0, False)
        self._run = uuid.uuid4().hex  # which tells it from the next run at its address
        self._final: dict[str, Any] = {}
        self.gave_up: str | None = None  # why, if the run ended early without an exception
        self._report: dict[str, str | None] = {"report": None, "report_error": None}
        self._key, self._closing = "", threading.Event()
        self._thread = threading.Thread(target=self._loop, daemon=True)

    def open(self, announce: bool) -> None:
        client, study = self.client, self.study
        path = install_page(client)
        cube = f"{socket.gethostname()}:{self.cube}"
        self._key = self._call(
            "study_open", slug=study.slug, name=study.name, cube=cube, client=client.id
        )
        if announce and (link := client.dashboard_link):
            root = link.removesuffix("/status").removesuffix(path.removesuffix("/study"))
            say(f"Dashboard: {root}{path}?id={quote(self._key)}")
        self._thread.start()

    def update(self, cores_used: float, **live: Any) -> None:
        """Set what only the driver knows, and how many of this machine's cores the run uses."""
        self._live = self._live | live
        self._cores_used.append(cores_used)

    @contextmanager
    def reporting(self, page: Path) -> Iterator[dict[str, Any]]:
        """Around the writing of the report, whose preview goes in the dict that is yielded."""
        self._live = self._live | REPORTING
        try:
            yield self._final
        except BaseException as error:
            self._report["report_error"] = _reason(error)
            raise
        self._report["report"] = str(page.absolute())

    def close(self, ending: str | None) -> None:
        self._closing.set()
        self._thread.join(_TIMEOUT)
        self._previewer.close()
        self._read_at = 0
        self._previews += bool(self._final)
        snapshot = self._snapshot()
        ending = self.gave_up or (None if self._report["report_error"] else ending)
        snapshot |= self._report | {
            "state": "finished" if ending is None else "interrupted",
            "ending": ending,
            "gave_up": bool(self.gave_up),
            "activity": None,
            "running": [],
            "time_left": None,
            "drawing": False,
        }
        self._publish(snapshot, json.dumps(self._final | {"final": True}) if self._final else None)

    def _loop(self) -> None:
        watched, preview = True, None  # the first snapshot is there for whoever comes
        while not self._closing.is_set():
            pause = _PUBLISH_SECONDS
            with suppress(Exception):  # a busy scheduler or disk; the run reports any that lasts
                if made := self._previewer.take():
                    preview, self._previews = made, self._previews + 1
                readers = self._publish(self._snapshot() if watched else None, preview)
                pause = 0 if readers["watched"] and not watched else pause
                watched, preview = readers["watched"], None
                if readers["seen"]:
                    self._draw_if_due(readers.get("narrow", False))
            self._closing.wait(pause)

    def _draw_if_due(self, narrow: bool) -> None:
        previewer, done = self._previewer, self._stored["done"]
        computing = self._live["activity"] != REPORTING["activity"]
        is_new = done and self._drawn_from not in ((done, narrow), (done, True))
        if computing and is_new and not previewer.drawing:
            now = time.monotonic() - previewer.began
            if previewer.budget.allows(now, self._live["time_left"], max(self._cores_used)):
                self._drawn_from = done, narrow
                previewer.start(narrow)

    def _snapshot(self) -> dict[str, Any]:
        began = time.monotonic()
        if began >= self._read_at:
            summary, store = read_summary(self.cube), Store(self.cube)
            self._stored = summary | {
                "failures": summary["failures"][:_MAX_CAUSES],
                "map": progress_map(store.grid, store.read("status"), self.study.reports.over),
            }
            values = summary["total"] * (1 + len(store.outputs))
            pause = _PAUSE_PER_VALUE * values + _PAUSE_PER_FAILURE * summary["failed"]
            self._read_at = began + pause
        return {
            **self._stored,
            **self._live,
            "state": "running",
            "elapsed": round(began - self._began, 1),
            "cube": str(self.cube),
            "run": self._run,
            "report_command": f"orchestrator report {shlex.quote(str(self.cube))}",
            "status_command": f"orchestrator status {shlex.quote(str(self.cube))}",
            "previews": self._previews,
            "drawing": self._previewer.drawing,
        }

    def _publish(self, snapshot: dict[str, Any] | None, preview: str | None) -> dict[str, bool]:
        text = None
        if snapshot is not None:  # a label may be infinite, which a browser's JSON cannot hold
            text = json.dumps(json.loads(json.dumps(snapshot), parse_constant=str))
        return dict(self._call("study_publish", key=self._key, snapshot=text, preview=preview))

    def _call(self, handler: str, **arguments: Any) -> Any:
        call = getattr(self.client.scheduler, handler)
        return self.client.sync(call, callback_timeout=_TIMEOUT, **arguments)
