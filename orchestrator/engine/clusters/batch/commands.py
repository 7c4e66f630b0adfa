"""Running a batch system's commands, and reading their replies."""

import os
import re
import subprocess
from collections.abc import Sequence

TIMEOUT_SECONDS = 60
_SENTENCES = {
    "slurm": r"Submitted batch job (\d+)(?: on cluster (\S+))?",
    "pbs": r"(\d+\.[A-Za-z][\w.@-]*)",  # without its server, it may name a job on another
    "sge": r'Your job (\d+) \(".*"\) has been submitted',
    "lsf": r"Job <(\d+)> is submitted to .*",
    "htcondor": r"1 job\(s\) submitted to cluster (\d+)\.",
    "oar": r"OAR_JOB_ID=(\d+)",
    "moab": r"(Moab\.\d+|\d+\.[A-Za-z][\w.-]*)",
}
_TERSE = r"(\d+)(?:;(\S+))?"  # the last line, as after `sbatch --parsable` or `qsub -terse`
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class CommandFailed(Exception):
    """Carries the batch system's own words."""


def run(
    command: list[str], *, script: str = os.devnull, gone: str = "", jobs: Sequence[str] = ()
) -> str:
    """The command's output. It may fail by saying `gone` of some `jobs`, if it names them all."""
    name = command[0]
    # A user's SQUEUE_PARTITION or SCANCEL_STATE would hide jobs from us.
    filters = ("SQUEUE_", "SCANCEL_")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(filters)}
    try:
        with open(script, "rb") as stdin:  # noqa: PTH123
            result = subprocess.run(
                command,
                stdin=stdin,
                capture_output=True,
                errors="replace",
                env=environment,
                timeout=TIMEOUT_SECONDS,
                start_new_session=True,  # Ctrl-C must not cost us the id of a submitted job
                check=False,
            )
    except subprocess.TimeoutExpired:
        raise CommandFailed(f"{name} gave no answer in {TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise CommandFailed(f"{name} cannot be run: {error.strerror}") from None
    said = f"{result.stdout}\n{result.stderr}"
    excused = gone and re.search(gone, said) and all(mentions(said, job) for job in jobs)
    if result.returncode and not excused:
        words = last_words(said) or f"exit code {result.returncode}"
        raise CommandFailed(words if words.startswith(name) else f"{name}: {words}")
    return result.stdout


def last_words(text: str) -> str:
    """The end of a reply, on one line. A site's banner, which may be long, comes first."""
    return " ".join(text.split())[-400:]


def number_of(job: str) -> str:
    """An id without its server or cluster, which each command writes in its own way."""
    return re.sub(r"^\D*(\d+).*", r"\1", job)


def mentions(text: str, job: str) -> bool:
    return re.search(rf"(?<!\d){re.escape(number_of(job))}(?!\d)", text) is not None


def job_id(reply: str, system: str | None, own_pattern: str | None = None) -> str:
    """The id, followed by `;CLUSTER` if SLURM names one. A job class may bring `own_pattern`.

    Sites print messages around the reply to a submission, and a number in one would be another
    job's id. So only a whole line in the system's own form counts, and only if it is the only one.
    """
    lines = [line.strip() for line in _COLOUR.sub("", reply).strip().splitlines()]
    if system is None or own_pattern:
        found = {match["job_id"] for match in re.finditer(own_pattern or r"(?P<job_id>\d+)", reply)}
    else:
        found = _matching(_SENTENCES[system], lines)
        if not found and _matching(_TERSE, lines[-1:]):
            found = _matching(_TERSE, lines)
    if len(found) != 1:
        raise CommandFailed(
            f"the reply to a submission does not say which job is ours: {last_words(reply)!r}. "
            "If one was queued, it is not cancelled, and ends when it finds no scheduler"
        )
    return found.pop() + (".0" if system == "htcondor" and not own_pattern else "")


def _matching(pattern: str, lines: list[str]) -> set[str]:
    matches = (re.fullmatch(pattern, line) for line in lines)
    return {";".join(filter(None, match.groups())) for match in matches if match}
