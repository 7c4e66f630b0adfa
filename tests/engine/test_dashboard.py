"""The Study page, in a real browser and as JSON."""

import json
import os
import re
import shlex
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

from orchestrator.cli.cubes import _status_lines
from orchestrator.cube.layout import Status
from orchestrator.engine.dashboard.previews import Budget
from orchestrator.engine.dashboard.progress_map import progress_map
from orchestrator.engine.scheduling import running
from orchestrator.spec.grid import Grid
from tests.reporting.phone import assert_fits_a_phone

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
# Cells take numbered tickets, and wait until the file `allowed` holds a larger number.
GATED = f"""
import itertools, os, time
import numpy as np
import orchestrator

def take_ticket():
    for ticket in itertools.count():
        try:
            os.mkdir(f"ticket{{ticket}}")
            return ticket
        except FileExistsError:
            pass

def allowed():
    # By a bare descriptor: a file read as usual is an input, whose change would stop the run.
    with open(os.open("allowed", os.O_RDONLY)) as file:
        return int(file.read() or 0)

def run(n: int, seed: int):
    ticket = take_ticket()
    held = np.ones(125_000_000 if ticket == 10 else 0)
    while ticket >= allowed():
        time.sleep(0.05)
    if ticket in (2, 3):
        raise ValueError("{MARKUP}")
    return {{"risk": (1 + orchestrator.stream(seed, n).random()) / n}}
"""
WAITING = """
import os, time
def run(i: int, folder: str):
    while not os.path.exists(f"{folder}/go"):
        time.sleep(0.05)
    return {"y": i}
"""
fetch = build_opener(ProxyHandler({})).open


def printed_address(process):
    return next(line for line in process.stderr if line.startswith("Dashboard")).split()[1]


def text(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)"
    return " | ".join(browser.execute_script(script, selector))


def test_the_page_follows_a_run_to_its_end(lab, browser):
    lab.write("mine.py", GATED)
    lab.write("allowed", "10")
    lab.write("profile.yaml", "workers: 1\ndashboard: 127.0.0.1:0")
    expect = [{"rate": "risk", "along": "n", "exponent": -1, "tolerance": 0.3}]
    lab.study({"n": [10, 20, 40], "seed": {"count": 6}}, name=MARKUP, expect=expect)
    run = lab.start("submit", "study.yaml", "--cluster", "profile.yaml", "--out", lab.cube)
    address = printed_address(run)
    browser.get(address)

    def picture():
        return browser.execute_script("return document.querySelector('figure img')?.src")

    def agrees_with_status(done):
        status = lab.summary()
        shown = [text(browser, f"#{kind}") for kind in ("done", "failed", "pending")]
        return shown == [str(status[k]) for k in ("done", "failed", "pending")] == done

    lab.wait_for(lambda: agrees_with_status(["8", "2", "8"]))
    lab.wait_for(lambda: re.search(r"\| 1\.[01]\d GB$", text(browser, "#running td")))
    lab.wait_for(lambda: any(cell["memory"] > 1e9 for cell in lab.summary()["running"]))
    status = json.loads(lab.command("status", "--json", lab.cube).stdout)
    served = json.load(fetch(f"{address}.json"))
    for key in ("name", "state", "total", "done", "failed", "pending", "skipped", "failures"):
        assert served[key] == status[key]
    for [cell] in (status["running"], served["running"]):
        assert 1e9 < cell["memory"] < 1.2e9
        assert cell["seconds"] > 0 <= cell["cpu"]
        assert "n={n} seed={seed}".format(**cell["parameters"]) == text(browser, "#running code")
    [worker] = json.load(fetch(address.replace("study", "json/identity.json")))["workers"].values()
    assert 1e9 < worker["metrics"]["memory"] < 1.4e9

    assert text(browser, "#name") == MARKUP
    assert re.match(r"2 cells, such as n=\d+ seed=\d \| ValueError", text(browser, "#failures p"))
    assert MARKUP in text(browser, "#failures .error")
    commands = [status["failures"][0]["replay"], f"orchestrator report {lab.cube.absolute()}"]
    assert text(browser, "#failures pre") == " | ".join(commands)
    assert browser.execute_script("return document.querySelector('img:not(figure img)')") is None

    lab.wait_for(lambda: "From 8 of 18 cells" in text(browser, "#preview-note"))
    first = picture()
    assert first.startswith("data:image/png")
    assert "(partial)" in text(browser, "figure h3")
    assert text(browser, ".verdict")
    lab.write("allowed", "16")
    lab.wait_for(lambda: agrees_with_status(["14", "2", "2"]))
    lab.wait_for(lambda: picture() != first)
    assert_fits_a_phone(browser)
    browser.execute_script("document.querySelector('.tile').click()")
    assert re.fullmatch(r"n=10: \d done, \d failed, \d pending", text(browser, "#tile"))

    lab.write("allowed", "18")
    run.communicate()
    lab.wait_for(lambda: text(browser, "#preview-note") == "As in the report.")
    assert text(browser, "#state") == "finished"  # though its server has gone
    assert "partial" not in browser.find_element("tag name", "main").text
    assert agrees_with_status(["16", "2", "0"])
    assert Path(text(browser, "#notice pre")).is_file()


def watch(lab, browser):
    """A run of two panels, which waits with half of its cells done."""
    lab.write("mine.py", GATED.replace("ticket == 10", "False").replace("(2, 3)", "()"))
    lab.write("allowed", "4")
    lab.write("profile.yaml", "workers: 1\ndashboard: 127.0.0.1:0")
    figures = [{"x": "n", "y": ["risk", "2 * risk"], "col": "y"}]
    lab.study({"n": [10, 20], "seed": {"count": 4}}, figures=figures)
    run = lab.start("submit", "study.yaml", "--cluster", "profile.yaml")
    browser.get(address := printed_address(run))
    lab.wait_for(lambda: text(browser, "#done") == "4" and text(browser, "#running code"))
    return run, address


def test_the_page_is_right_after_a_suspension_a_kill_and_another_run(lab, browser):
    run, address = watch(lab, browser)
    assert_fits_a_phone(browser)
    lab.wait_for(lambda: browser.find_elements("css selector", "figure source"))
    [(width, height)] = assert_fits_a_phone(browser)
    assert height > width

    run.send_signal(signal.SIGSTOP)
    lab.wait_for(lambda: text(browser, "#state") == "silent")
    assert "may be suspended" in text(browser, "#notice")
    assert (text(browser, "#running"), text(browser, "#time-left")) == ("Not known.", "–")
    run.send_signal(signal.SIGCONT)
    lab.wait_for(lambda: text(browser, "#state") == "running")
    assert "suspended" not in text(browser, "#notice")

    run.kill()
    lab.wait_for(lambda: text(browser, "#state") == "unknown")
    assert text(browser, "#running") == "Not known."
    status, report = (shlex.split(line)[1:] for line in text(browser, "#notice pre").split(" | "))
    assert "interrupted" in lab.command(*status, cwd="/").stdout
    assert "4 of 8 cells" in lab.command(*report, cwd="/").stdout

    lab.write("profile.yaml", f"workers: 1\ndashboard: {address.split('/')[2]}")
    again = lab.start(
        "submit", "study.yaml", "--cluster", "profile.yaml", "--set", "n=30", "--out", "b.zarr"
    )
    assert printed_address(again) == address
    lab.wait_for(lambda: "Another run" in text(browser, "#successor"))
    assert (text(browser, "#state"), text(browser, "#done")) == ("unknown", "4")


def test_the_page_says_that_a_report_could_not_be_written(lab, browser):
    run, _ = watch(lab, browser)
    lab.write("results/study.report/index.html", "mine")
    lab.write("allowed", "99")
    run.communicate()
    lab.wait_for(lambda: text(browser, "#state") == "finished")
    assert "could not be written" in text(browser, "#notice")
    assert "no report wrote it" in text(browser, "#notice")
    assert text(browser, "#notice pre") == f"orchestrator report {lab.cube.absolute()}"


@pytest.fixture
def proxied():
    """A scheduler that we did not start, and a proxy that adds a prefix to its own."""
    from distributed import LocalCluster

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/user/me/"):
                return self.send_error(404)
            with fetch(f"http://127.0.0.1:{port}{self.path.removeprefix('/user/me')}") as reply:
                self.send_response(reply.status)
                self.send_header("Content-Type", reply.headers["Content-Type"])
                self.end_headers()
                return self.wfile.write(reply.read())

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    options["scheduler_kwargs"] = {"http_prefix": "/dask"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=4, **options) as cluster,
        ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy,
    ):
        port = cluster.scheduler.http_server.port
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield cluster.scheduler_address, f"http://127.0.0.1:{proxy.server_port}/user/me/dask"
        proxy.shutdown()


def test_two_studies_share_another_s_scheduler_behind_a_proxy(lab, browser, proxied):
    scheduler, root = proxied
    lab.write("mine.py", WAITING)
    lab.study({"i": 1, "folder": str(Path.cwd())})
    submit = ["submit", "study.yaml", "--cluster", scheduler, "--out"]
    one = lab.start(*submit, "one.zarr")
    address = printed_address(one)
    two = lab.start(*submit, "two.zarr", "--set", "i=[1, 2]")
    assert address.endswith("/dask/study?id=study")
    assert printed_address(two) == f"{address}-2"
    assert b'<a href="study">Study</a>' in fetch(f"{root}/status").read()
    with pytest.raises(HTTPError, match="405"):
        fetch(address, data=b"{}")

    browser.get(f"{root}/study")
    lab.wait_for(lambda: sorted(text(browser, "#running code").split(" | ")) == ["i=1", "i=2"])
    two.send_signal(signal.SIGINT)
    lab.wait_for(lambda: "The run stopped. It was interrupted." in text(browser, "#notice"))
    browser.get(browser.execute_script("return document.querySelector('#studies a').href"))
    lab.wait_for(lambda: text(browser, "#running code") == "the only cell")
    assert text(browser, "#studies a") == "study · running | study-2 · interrupted"
    one.kill()
    lab.wait_for(lambda: "Its driver has gone" in text(browser, "#notice"))
    assert text(browser, "#running") == "No cell is running."


def test_a_spread_cell_counts_its_workers_cpu(lab):
    lab.write(
        "mine.py",
        """
        import os, time
        def spin(flag):
            while not os.path.exists(flag):
                pass
        def run(seed: int, flag: str, client=None):
            client.submit(spin, flag).result()
            return {"y": seed}
        """,
    )
    flag, seen = Path("seen").resolve(), []

    def is_busy():
        seen.extend(cell["cpu"] for cell in lab.summary().get("running") or [])
        return len(seen) > 40 and min(seen[-20:]) > 10  # well after its own imports

    def release_once_busy():
        try:
            lab.wait_for(is_busy)
        finally:
            flag.touch()

    watcher = threading.Thread(target=release_once_busy)
    watcher.start()
    grid = {"seed": [0], "flag": str(flag)}
    lab.submit(spec={"name": "study", "experiment": "mine.py:run", "grid": grid, "spread": "true"})
    watcher.join()
    assert is_busy()


def test_a_stalled_run_names_its_cell_and_gives_no_time_left(lab, monkeypatch, capsys):
    monkeypatch.setattr(running, "STALL_SECONDS", 2.5)
    lab.write(
        "mine.py",
        """
        import os, signal, time
        def run(seed: int, pid: str):
            time.sleep(0.3)
            if seed == 3:
                open(pid, "w").write(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGSTOP)
            return {"y": seed}
        """,
    )
    pid, seen = Path("pid").resolve(), {}

    def resume_once_noticed():
        try:
            lab.wait_for(lambda: "seed=3" in (lab.summary().get("stalled") or ""))
            seen.update(lab.summary())
        finally:
            os.kill(int(lab.wait_for(lambda: pid.exists() and pid.read_text())), signal.SIGCONT)

    watcher = threading.Thread(target=resume_once_noticed)
    watcher.start()
    lab.submit({"seed": {"count": 6}, "pid": str(pid)})
    watcher.join()
    assert seen["time_left"] is None
    assert re.search(r"Waiting on .*seed=3 \(.* s at 0% CPU, expected", seen["stalled"])
    assert seen["stalled"] in _status_lines(seen)
    assert "Waiting on seed=3" in capsys.readouterr().err


def test_a_run_that_gives_up_says_why(lab, shared_client, browser):
    # Instant cells could all fail on one worker before the other has started.
    lab.write("mine.py", "import time\ndef run(i):\n    time.sleep(0.1)\n    raise ValueError")
    lab.submit({"i": {"count": 500}})
    served = json.load(fetch(shared_client.dashboard_link.replace("/status", "/study.json")))
    assert (served["state"], served["report"]) == ("interrupted", None)
    assert served["ending"] == f"The first {served['failed']} cells all failed."
    browser.get(shared_client.dashboard_link.replace("/status", "/study"))
    notice = lab.wait_for(lambda: text(browser, "#notice"))
    assert "correct the code" in notice and "submit" not in notice


def test_the_map_counts_every_cell_in_its_tile():
    axes = {
        "seed": np.arange(3),
        "n": np.arange(90)[::-1],
        "a": np.array(["x", "y"]),
        "b": np.arange(20),
    }
    grid = Grid({}, axes)
    status = np.random.default_rng(0).integers(4, size=grid.shape).astype(np.int8)
    tiles = progress_map(grid, status, "seed")
    assert (tiles["rows"], tiles["pooled"]) == (["a=x", "a=y"], ["seed", "b"])
    assert tiles["columns"][:2] == ["0 to 2", "3 to 5"]
    assert tiles["failed"][1][0] == np.sum(status[:, -3:, 1] == Status.FAILED)
    assert np.sum(tiles["done"]) == np.sum(status == Status.DONE)


@pytest.mark.parametrize(("seconds", "drawings"), [(7, 0), (100, 2), (3600, 100)])
def test_drawing_takes_little_from_a_run_that_needs_every_core(seconds, drawings):
    budget, made = Budget(cores=2, cells=1000), 0
    for now in range(seconds):
        if budget.allows(now, seconds - now, cores_used=2):
            budget.charge(now, 2 if made else 4)
            made += 1
    assert made >= drawings
    assert budget.spent <= 0.04 * 2 * seconds
