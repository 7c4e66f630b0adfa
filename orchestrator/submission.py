"""One submit: its rounds of cells and then its report, or else a forecast of its cost."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.cube.store import Store
from orchestrator.cube.summary import failure_lines, read_summary
from orchestrator.engine.clusters.deployment import Deployment
from orchestrator.engine.driver import Driver, describe_plan, stored_at
from orchestrator.engine.planning.forecast import forecast
from orchestrator.engine.planning.plan import Resubmit, make_plan, place
from orchestrator.engine.planning.rounds import first_round, reaching
from orchestrator.engine.progress import duration, say
from orchestrator.errors import InputError, counted
from orchestrator.locations import Given, Location, locate, report_folder
from orchestrator.spec.study import Study

if TYPE_CHECKING:  # xarray and matplotlib are slow to load, so they wait until they are needed
    from orchestrator.reporting.document import Report


@dataclass(frozen=True)
class Ending:
    """A run is not `completed` if it gave up because its cells kept failing."""

    completed: bool
    summary: dict[str, Any]
    report: "Report | None"


class Submission:
    def __init__(
        self, study: Study, out: Given | None, deployment: Deployment, options: Resubmit
    ) -> None:
        self.study, self.deployment, self.options = study, deployment, options
        self.cube = Path("results", f"{study.slug}.zarr") if out is None else locate(out)

    @property
    def page(self) -> Path:
        return report_folder(self.cube) / "index.html"

    def run(self, with_report: bool) -> Ending:
        """The report is written before the dashboard closes, so that its page can tell of it."""
        with ExitStack() as resources:
            driver = Driver(resources, self.cube, self.deployment, _preview, self._outdate_report)
            completed = self._compute(driver)
            summary, report = read_summary(self.cube), None
            for line in failure_lines(summary):
                say(line)
            if with_report and (completed or not summary["done"]):
                from orchestrator.reporting.preview import preview

                with driver.reporting(self.page) as shown:
                    report = _report(self.cube)
                    report.write(self.page.parent)
                    shown |= preview(report, narrow=True)
        return Ending(completed, summary, report)

    def dry_run(self) -> Iterator[str]:
        """The plan and its cost, line by line. Nothing is written."""
        store, deployment = stored_at(self.cube), self.deployment
        study = first_round(self.study, store, self.options.reuse)
        plan = make_plan(study, store, self.options)
        yield from describe_plan(study, plan)
        is_first = bool(plan.pending.any() or plan.reuse)
        if not is_first:
            lines, later = self._next_round(study, final=True)
            yield from lines
            if later is not None:
                study, plan = later, make_plan(later, store, self.options)
        placement = place(study, plan)
        placement.refuse_oversized(deployment.worker_memory)
        if not plan.pending.any():
            return
        slots = deployment.slots or 1
        cost = forecast(study, placement, slots, deployment.blas_threads)
        cores = counted(slots * deployment.blas_threads, "core")
        yield f"Forecast from {counted(cost.pilots, 'pilot call')} on this machine:"
        yield f"  core-hours   {cost.core_seconds / 3600:.3g}"
        yield f"  wall time    {duration(cost.wall_seconds)} on {cores} ({deployment.name})"
        yield f"  peak memory  {cost.peak_memory / 1e9:.2g} GB for one cell"
        if is_first and (most := study.reports.settle):
            own = len(self.study.grid.axes[str(study.reports.over)])
            cells = int(self.study.cells.sum()) // own * max(most - own, 0)
            hours = cost.core_seconds / 3600 * cells / plan.pending.sum()
            yield (
                "Settling comes after that. If every point stayed open it would add "
                f"{cells:,} cells and {hours:.3g} core-hours. Once these are done, --dry-run "
                "forecasts it closely."
            )
        yield from cost.caveats

    def _compute(self, driver: Driver) -> bool:
        """Compute the cells, and then rounds of replicates while `settle` or `precision` ask."""
        options = self.options
        study = first_round(self.study, stored_at(self.cube), options.reuse)
        while driver.run(study, options):
            lines, later = self._next_round(study)
            for line in lines:
                say(line)
            if later is None:
                return True
            study, options = later, replace(options, redo=None, retry_failed=False)
        return False

    def _next_round(self, study: Study, final: bool = False) -> tuple[list[str], Study | None]:
        """What is still open, in words, and the study with the replicates that it wants next.

        With `final`, it has all that it will want if the means stay as they are.
        """
        if study.rounds is None or not study.reports.adds_replicates:
            return [], None
        from orchestrator.analysis.scope import Scope
        from orchestrator.analysis.settling import next_round
        from orchestrator.cube.dataset import open_quietly

        # A dry run has not stored its looks.
        scope = replace(Scope.of(open_quietly(self.cube), study.reports.over), rounds=study.rounds)
        wanted = next_round(scope, study.reports, study.rounds)
        if not wanted.open:
            return wanted.lines(), None
        cells, seconds = wanted.cost(scope)
        outlook = (
            f"If the means stay as they are, that takes about {counted(cells, 'more cell')}, or "
            f"{duration(seconds)} of one worker."
        )
        try:
            last = wanted.final if final else wanted.next
            return [*wanted.lines(), outlook], reaching(study, study.rounds, Store(self.cube), last)
        except InputError as error:  # the cells so far still get their report
            return [*wanted.lines(), f"No more replicates can be added. {error}"], None

    def _outdate_report(self) -> None:
        """Mark the report before the cube changes, since the run may end at any moment after."""
        from orchestrator.reporting.folder import mark_stale

        folder = report_folder(self.cube)
        try:
            mark_stale(folder, shlex.join(["orchestrator", "report", str(self.cube.absolute())]))
        except (OSError, ValueError, InputError) as error:
            say(f"The report in {folder} is about to be out of date, and cannot be marked: {error}")


def _report(cube: Location) -> "Report":
    from orchestrator.cube.dataset import open_quietly
    from orchestrator.reporting.assembly import build_report

    return build_report(open_quietly(cube))


def _preview(cube: Location, narrow: bool) -> dict[str, Any]:
    from orchestrator.reporting.preview import preview

    return preview(_report(cube), narrow)
