"""The Study page's routes, on the scheduler's own web server.

This file is sent to the scheduler as text, so it imports nothing of this package. It only keeps
what drivers publish and hands it to browsers: no request reaches a cube, a driver or a worker.
"""

import asyncio
import json
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tornado import web

_WATCHED_SECONDS = 10.0  # for this long after a request, the driver keeps the study up to date
_FRESH_SECONDS = 2.0
_LONGEST_WAIT = 5.0
_ENDED_KEPT = 10


class PublishedStudy:
    """One study, as its driver last described it."""

    def __init__(self, cube: str, name: str, client: str) -> None:
        self.cube, self.client = cube, client
        self.snapshot: dict[str, Any] = {"name": name, "state": "running"}
        self.preview = self.fetched = "{}"
        self.version = self.delivered = ""
        self.heard = time.monotonic()
        self.updated = self.asked = self.followed = self.seen = self.narrow = -float("inf")


class Board:
    """The studies on one scheduler, oldest first."""

    def __init__(self, scheduler: Any) -> None:
        self.scheduler, self.page, self.path = scheduler, "", _prefix(scheduler) + "study"
        self.entries: dict[str, PublishedStudy] = {}
        self._changed = asyncio.Event()

    def open(self, slug: str, name: str, cube: str, client: str) -> str:
        """Add a study, in place of any earlier run on its cube, and return its id."""
        ended = [key for key, entry in self.entries.items() if self.state(entry) != "running"]
        again = [key for key, entry in self.entries.items() if entry.cube == cube]
        for key in {*ended[:-_ENDED_KEPT], *again}:
            del self.entries[key]
        keys = [*again, slug, *(f"{slug}-{copy}" for copy in range(2, len(self.entries) + 2))]
        key = next(key for key in keys if key not in self.entries)
        self.entries[key] = PublishedStudy(cube, name, client)
        self.notify()
        return key

    async def publish(self, key: str, snapshot: str | None, preview: str | None) -> dict[str, bool]:
        """Store a driver's update, and say whether anyone has the study open, or its figures."""
        entry, now = self.entries[key], time.monotonic()
        entry.heard, entry.preview = now, preview or entry.preview
        if snapshot is not None:
            entry.snapshot = json.loads(snapshot)
            entry.version, entry.updated = uuid.uuid4().hex, now
            self.notify()
        if entry.snapshot["state"] != "running" and now - entry.asked < _LONGEST_WAIT:
            # The server may go with the run, so its readers are told of the end first.
            patience = 3 if now - entry.followed < _LONGEST_WAIT else 1
            await self.wait(lambda: entry.delivered == entry.version, patience)
            if preview and now - entry.followed < _LONGEST_WAIT:
                await self.wait(lambda: entry.fetched is preview, patience)
            await asyncio.sleep(0.05)
        return {
            "watched": now - entry.asked < _WATCHED_SECONDS,
            "seen": now - entry.seen < _WATCHED_SECONDS,
            "narrow": now - entry.narrow < _WATCHED_SECONDS,
        }

    def state(self, entry: PublishedStudy) -> str:
        died = entry.snapshot["state"] == "running" and entry.client not in self.scheduler.clients
        return "interrupted" if died else str(entry.snapshot["state"])

    def latest(self) -> str:
        running = [key for key, entry in self.entries.items() if self.state(entry) == "running"]
        return (running or list(self.entries) or [""])[-1]

    async def read(self, key: str, after: str | None, seen: str | None) -> dict[str, Any]:
        """A study's snapshot: one newer than the version `after`, or else a fresh one."""
        entry, now = self.entries[key], time.monotonic()
        entry.asked = now
        entry.seen = entry.seen if seen is None else now
        entry.narrow = now if seen == "narrow" else entry.narrow
        if after is not None:
            entry.followed = now
        if self.state(entry) == "running" and now - entry.updated > _FRESH_SECONDS:
            after = entry.version
        await self.wait(lambda: entry.version != after, _LONGEST_WAIT)
        entry.delivered = entry.version
        self.notify()
        snapshot = entry.snapshot | {
            "id": key,
            "version": entry.version,
            "heartbeat_age": round(time.monotonic() - entry.heard, 1),
            "studies": [
                {"id": other, "name": study.snapshot["name"], "state": self.state(study)}
                for other, study in self.entries.items()
            ],
        }
        if self.state(entry) != snapshot["state"]:
            snapshot |= {"state": "interrupted", "died": True, "running": [], "time_left": None}
        return snapshot

    async def wait(self, condition: Callable[[], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        with suppress(asyncio.TimeoutError):
            while not condition():
                await asyncio.wait_for(self._changed.wait(), deadline - time.monotonic())

    def notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


class Handler(web.RequestHandler):
    def initialize(self, board: Board) -> None:
        self.board = board

    async def get(self, suffix: str) -> None:
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Content-Type-Options", "nosniff")
        board = self.board
        if not suffix:
            self.write(board.page)
            return
        await board.wait(lambda: board.entries, _LONGEST_WAIT)
        key = self.get_query_argument("id", "") or board.latest()
        if key not in board.entries:
            self.set_status(404)
            self.write({"error": "No such study has run here.", "ids": list(board.entries)})
        elif suffix == ".json":
            after, seen = (self.get_query_argument(name, None) for name in ("after", "seen"))
            self.write(await board.read(key, after, seen))
        else:
            self.set_header("Content-Type", "application/json")
            entry = board.entries[key]
            await self.finish(preview := entry.preview)
            entry.fetched = preview
            board.notify()


def install(scheduler: Any, page: str) -> str:
    """Add the routes, unless an earlier run has, and return the page's path."""
    if "study_open" not in scheduler.handlers:
        board = Board(scheduler)
        scheduler.handlers |= {"study_open": board.open, "study_publish": board.publish}
        route = (board.path + r"(|\.json|-preview\.json)", Handler, {"board": board})
        scheduler.http_application.add_handlers(".*", [route])
        with suppress(ImportError):  # without Bokeh there is no navigation to join
            from distributed.dashboard.scheduler import template_variables

            template_variables(scheduler)["pages"].insert(0, "study")
    board = scheduler.handlers["study_open"].__self__
    board.page = page
    return str(board.path)


def _prefix(scheduler: Any) -> str:
    """The scheduler's --dashboard-prefix, which it keeps only in its routes."""
    rules = scheduler.http_application.wildcard_router.rules
    paths = [rule.matcher.regex.pattern for rule in rules]
    return next((path.removesuffix("health$") for path in paths if path.endswith("/health$")), "/")
