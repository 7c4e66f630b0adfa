"""Running a batch system's commands."""

import os
import re
import subprocess
from collections.abc import Sequence

TIMEOUT_SECONDS = 60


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
