"""Finding a job's id in the reply to its submission.

Sites print messages of their own around that reply. A number taken from one would be another job's
id, so only a whole line in the system's own form counts, and only if it is the only one.
"""

import re

from orchestrator.engine.clusters.batch.commands import CommandFailed, last_words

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


def job_id(reply: str, system: str | None, own_pattern: str | None = None) -> str:
    """The id, followed by `;CLUSTER` if SLURM names one. A job class may bring `own_pattern`."""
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
