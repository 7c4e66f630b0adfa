"""The commands of PBS, Grid Engine and LSF, answering as their manuals describe.

Usage: batch.py FOLDER SYSTEM COMMAND ARGUMENTS... A job runs at once, unless FOLDER holds a file
`full`. While it holds `down`, every command fails. FOLDER/ID is a job's script.
Each reply follows a site's banner, on both streams.
"""

import fcntl
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

folder, system, command, *arguments = Path(sys.argv[1]), *sys.argv[2:]
DOWN = {
    "pbs": f"Connection refused\n{command}: cannot connect to server head (errno=111)",
    "sge": "error: commlib error: got select error (Connection refused)",
    "lsf": "Failed in an LSF library call: LIM is down; try later",
}
BANNER = "*** Welcome to site 7 ***\n99 NODES ARE DOWN until 12.30\nJob <98> of yours is over quota"
if system == "pbs":
    assert all(word.endswith(".head") for word in arguments[1:])
    arguments = [word.removesuffix(".head") for word in arguments]


def state(job):
    """One of queued, running, ended and unknown."""
    pid = folder / f"{job}.pid"
    if not (folder / job).exists():
        return "unknown"
    if not pid.exists():
        return "queued"
    with suppress(OSError):
        if ") Z" not in Path(f"/proc/{pid.read_text()}/stat").read_text():
            return "running"
    return "ended"


def submit():
    script = sys.stdin.read() if system == "lsf" else Path(*arguments).read_text()
    prefix = {"pbs": "#PBS", "sge": r"#\$", "lsf": "#BSUB"}[system]
    directives = dict(re.findall(rf"^{prefix} -(\w+) ?(.*)", script, re.M))
    if directives.get("q") == "absent":
        sys.exit({"lsf": "absent: No such queue. Job not submitted."}.get(system, "Unknown queue"))
    job = str(101 + len(list(folder.glob("[0-9][0-9][0-9]"))))
    (folder / job).write_text(script)
    name = directives.get("N") or directives["J"]
    log, answer = {
        "pbs": (f"{directives['e']}{job}.head.ER", f"{job}.head"),
        "sge": (f"{directives['o']}{name}.o{job}", f'Your job {job} ("{name}") has been submitted'),
        "lsf": (directives["e"].replace("%J", job), f"Job <{job}> is submitted to queue <normal>."),
    }[system]
    if not (folder / "full").exists():
        with Path(log).open("w") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            process = subprocess.Popen(["bash", folder / job], start_new_session=True, **streams)
        (folder / f"{job}.pid").write_text(str(process.pid))
    print(answer)


def cancel():
    states = {job: state(job) for job in arguments}
    for job, was in states.items():
        if was == "running":
            os.killpg(int((folder / f"{job}.pid").read_text()), signal.SIGKILL)
        (folder / f"{job}.pid").write_text("cancelled")
    if not set(states.values()) <= {"queued", "running"}:
        sys.exit(f"{command}: Job has finished")


def pbs_qstat():
    assert arguments[0] == "-f"
    code = 0
    for job in arguments[1:]:
        if letter := {"queued": "Q", "running": "R"}.get(state(job)):
            print(f"Job Id: {job}.head\n    Job_Name = orchestrator\n    job_state = {letter}")
            print("    comment = Not Running: Insufficient amount of res\n\tource: ncpus\n")
        else:
            print(f"qstat: {job}.head Job has finished, use -x or -H to obtain", file=sys.stderr)
            code = 35
    sys.exit(code)


def sge_qstat():
    assert "-xml" in arguments and "-u" in arguments
    print("<?xml version='1.0'?>\n<job_info>")
    sections = [("queue_info", "running", "running", "r"), ("job_info", "queued", "pending", "qw")]
    for section, ours, theirs, letters in sections:
        print(f"<{section}>")
        for job in (file.name for file in folder.glob("[0-9][0-9][0-9]")):
            if state(job) == ours:
                print(f'<job_list state="{theirs}"><JB_job_number>{job}</JB_job_number>')
                print(f"<state>{letters}</state></job_list>")
        print(f"</{section}>")
    print("</job_info>")


def bjobs():
    assert arguments[:3] == ["-noheader", "-o", "jobid stat"]
    for job in arguments[3:]:
        print(job, {"queued": "PEND", "running": "RUN", "ended": "EXIT"}[state(job)])


with (folder / "calls").open("a") as calls:
    fcntl.flock(calls, fcntl.LOCK_EX)
    print(command, *arguments, file=calls, flush=True)
    print(BANNER, flush=True)
    print(BANNER, file=sys.stderr)
    if (folder / "down").exists():
        sys.exit(DOWN[system])
    qstat = pbs_qstat if system == "pbs" else sge_qstat
    commands = {"qsub": submit, "qdel": cancel, "qstat": qstat}
    (commands | {"bsub": submit, "bkill": cancel, "bjobs": bjobs})[command]()
