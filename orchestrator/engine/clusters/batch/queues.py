"""Asking each batch system about our jobs.

A job that is not listed has ended. A state that we do not know counts as started, so that it never
costs a healthy job. Any reply may follow a site's banner.
"""

import os
import pwd
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import Enum
from typing import NamedTuple
from xml.etree import ElementTree

from orchestrator.engine.clusters.batch.commands import CommandFailed, last_words, number_of, run


class State(Enum):
    QUEUED = "queued"
    STARTED = "started"
    ENDED = "ended"
    STUCK = "stuck"  # it could not be started, and stays in the queue until it is cancelled


class QueueEntry(NamedTuple):
    id: str
    state: State
    reason: str = ""


Queue = Callable[[list[str]], Iterator[QueueEntry]]
"""From the ids of our jobs to their entries, and perhaps others'. Raises `CommandFailed`."""


def _entry(job: str, word: str, reason: str = "", *, queued: str, ended: str) -> QueueEntry:
    if re.fullmatch(ended, word):
        return QueueEntry(job, State.ENDED, f"state {word}")
    return QueueEntry(job, State.QUEUED if re.fullmatch(queued, word) else State.STARTED, reason)


def _user() -> str:
    return pwd.getpwuid(os.getuid()).pw_name  # $USER can be wrong after su


def _xml(command: list[str], root: str) -> ElementTree.Element:
    text = run(command)
    document = re.search(rf"<{root}\b(.*</{root}>|[^>]*/>)", text, re.S)
    try:
        return ElementTree.fromstring(document[0] if document else "")
    except ElementTree.ParseError:
        raise CommandFailed(f"{command[0]}: {last_words(text)}") from None


def by_cluster(jobs: Iterable[str]) -> Iterator[tuple[list[str], dict[str, str]]]:
    """The options that reach each cluster, and its jobs by the ids that they have there.

    The clusters of a SLURM site number their jobs apart, so one id can name a job on each.
    """
    clusters: dict[str, dict[str, str]] = {}
    for job in sorted(jobs):
        local, _, cluster = job.partition(";")
        clusters.setdefault(cluster, {})[local] = job
    for cluster, ids in clusters.items():
        yield [f"--clusters={cluster}"] if cluster else [], ids


def _slurm(jobs: list[str]) -> Iterator[QueueEntry]:
    # Without --all, jobs in hidden partitions are left out.
    options = ["--all", "--states=all", "--noheader", f"--user={os.getuid()}", "--format=%F|%T|%r"]
    ended = (
        "COMPLET(ED|ING)|CANCELLED|FAILED|TIMEOUT|OUT_OF_MEMORY|(NODE|BOOT)_FAIL|DEADLINE|PREEMPTED"
    )
    for cluster, ids in by_cluster(jobs):
        listing = run(["squeue", *options, *cluster])
        for job, word, reason in re.findall(r"(\d+)\|([A-Z_]+)\|(.*)", listing):
            if job in ids:
                reason = "" if reason == "None" else reason
                yield _entry(ids[job], word, reason, queued="PENDING|REQUEUE.*", ended=ended)


def _pbs(jobs: list[str]) -> Iterator[QueueEntry]:
    listing = run(["qstat", "-f", *jobs], gone="Unknown Job Id|Job has finished", jobs=jobs)
    ids = {number_of(job): job for job in jobs}
    for block in listing.replace("\n\t", "").split("Job Id: ")[1:]:  # long values are folded
        fields = dict(re.findall(r"^ +(\S+) = (.*)", block, re.M))
        if job := ids.get(re.split(r"\D", block)[0]):
            word, reason = fields.get("job_state", ""), fields.get("comment", "")
            yield _entry(job, word, reason, queued="[QHWTM]", ended="[ECFX]")


def _sge(jobs: list[str]) -> Iterator[QueueEntry]:
    # -s and -u override a site's or a user's sge_qstat file.
    for job in _xml(["qstat", "-xml", "-s", "prs", "-u", _user()], "job_info").iter("job_list"):
        number, word = job.findtext("JB_job_number", ""), job.findtext("state", "")
        if "E" in word and number in jobs:
            yield QueueEntry(number, State.STUCK, _sge_error(number) or f"state {word}")
        else:
            reason = "held" if "h" in word else ""
            yield _entry(number, word, reason, queued=".*q.*", ended=".*[dz].*")


def _sge_error(job: str) -> str:
    with suppress(CommandFailed):
        details = run(["qstat", "-j", job])
        for reason in re.findall(r"^error reason +\d*: +(?:.*?\[\d+:\d+\]: )?(.*)", details, re.M):
            return str(reason)
    return ""


def _lsf(jobs: list[str]) -> Iterator[QueueEntry]:
    listing = run(["bjobs", "-noheader", "-o", "jobid stat", *jobs], gone="is not found", jobs=jobs)
    for job, word in re.findall(r"^(\d+) +([A-Z]+) *$", listing, re.M):
        reason = "suspended" if word == "PSUSP" else ""
        yield _entry(job, word, reason, queued="PEND|PSUSP|WAIT|PROV", ended="DONE|EXIT|ZOMBI")


def _htcondor(jobs: list[str]) -> Iterator[QueueEntry]:
    listing = run(["condor_q", *jobs, "-af:j", "JobStatus", "HoldReason"])
    for job, status, reason in re.findall(r"^(\d+\.\d+) +(\d) +(.*)", listing, re.M):
        if status == "5":  # held, which is how it reports a job that could not start
            yield QueueEntry(job, State.STUCK, reason)
        else:
            yield _entry(job, status, queued="1", ended="[34]")


def _oar(jobs: list[str]) -> Iterator[QueueEntry]:
    listing = run(["oarstat", "-s", *(word for job in jobs for word in ("-j", job))])
    for job, word in re.findall(r"^(\d+): *([A-Za-z]+) *$", listing, re.M):
        yield _entry(job, word, queued="Waiting|Hold", ended="Terminated|Finishing|(to)?Error")


def _moab(jobs: list[str]) -> Iterator[QueueEntry]:
    ids = {number_of(job): job for job in jobs}
    for job in _xml(["showq", "--xml", "-w", f"user={_user()}"], "Data").iter("job"):
        if ours := ids.get(number_of(job.get("JobID", ""))):
            queued, ended = "Idle|Deferred|.*Hold", "Completed|Removed|Vacated"
            yield _entry(ours, job.get("State", ""), queued=queued, ended=ended)


QUEUES: dict[str, Queue] = {
    "slurm": _slurm,
    "pbs": _pbs,
    "sge": _sge,
    "lsf": _lsf,
    "htcondor": _htcondor,
    "oar": _oar,
    "moab": _moab,
}
"""By the `config_name` of dask-jobqueue's job classes."""
