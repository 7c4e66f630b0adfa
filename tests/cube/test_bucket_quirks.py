"""Servers that keep to S3's manual in unexpected ways, or do not keep to it."""

import threading
import tomllib
from contextlib import nullcontext
from pathlib import Path

import pytest
import xarray as xr
from werkzeug.wrappers import Response

import orchestrator
from orchestrator.cube.bucket import Bucket
from orchestrator.cube.lease import read_heartbeat, take_lease
from orchestrator.errors import InputError, RunError
from orchestrator.locations import locate
from tests.cube.s3_server import KEY_ID, SECRET
from tests.cube.serial import submit_serially


@pytest.fixture
def cube(lab, s3):
    return locate(f"{s3.new_bucket()}/a.zarr")


def refusal(code, status):
    return Response(f"<Error><Code>{code}</Code></Error>", status)


def empty_page(truncated):
    return Response(f"<ListBucketResult><IsTruncated>{truncated}</IsTruncated></ListBucketResult>")


def is_listing(environ):
    return "list-type" in environ["QUERY_STRING"]


def short_pages(environ, serve):
    if is_listing(environ):
        environ["QUERY_STRING"] += "&max-keys=1"
    return serve()


def test_a_listing_in_short_pages_is_read_to_its_end(cube, s3):
    store, keys = Bucket(cube), ["_driver/lock", "a/b", "a/c", "d"]
    store.put_all(dict.fromkeys(keys, b"1"))
    s3.fault = short_pages
    assert store._keys("", deep=True) == keys and not store.is_vacant()
    s3.fault = lambda environ, serve: empty_page("true") if is_listing(environ) else serve()
    with pytest.raises(RunError, match="a listing that breaks off"):
        store.is_vacant()


@pytest.mark.bucket
@pytest.mark.parametrize("hidden", ["all but one key a page", "every key", "the roots too"])
def test_a_cube_that_its_server_does_not_show_is_never_replaced(lab, cube, s3, hidden):
    def hiding(environ, serve):
        is_root = environ["PATH_INFO"].endswith((".zarr/zarr.json", "spare/zarr.json"))
        if "roots" in hidden and is_root and environ["REQUEST_METHOD"] == "GET":
            return refusal("NoSuchKey", 404)
        return empty_page("false") if is_listing(environ) else serve()

    lab.study({"n": [10, 20], "seed": [0, 1]})
    submit_serially("study.yaml", cube)
    before = orchestrator.open_cube(cube)["risk"].load()
    s3.fault = short_pages if "page" in hidden else hiding
    with pytest.raises(InputError, match="did not list") if "roots" in hidden else nullcontext():
        lab.submit({"n": [30], "seed": [0, 1]}, out=cube)
    s3.fault = None
    xr.testing.assert_equal(orchestrator.open_cube(cube)["risk"].sel(n=[10, 20]), before)
    assert Bucket(cube).get("_driver/unfinished") is None


def test_an_interrupted_creation_gives_up_only_what_it_marked(cube):
    store = Bucket(cube)
    store.put_all({"_driver/unfinished": b'["n", "zarr.json"]', "n/c/0": b"half"})
    assert store.is_vacant()
    store.put("thesis.tex", b"mine")
    assert not store.is_vacant()
    store.put("zarr.json", b"{}")  # the crash came just after the root, and before the mark went
    take_lease(cube, threading.Event()).release()
    assert store.get("_driver/unfinished") is None


def refusing_tags(start):
    def fault(environ, serve):
        tag = environ.get("HTTP_IF_MATCH")
        return refusal("PreconditionFailed", 412) if tag and tag.startswith(start) else serve()

    return fault


def test_a_server_that_wants_tags_without_quotes_gets_them(cube, s3):
    s3.fault = refusing_tags('"')
    lease = take_lease(cube, threading.Event())
    for content in (b"old", b"new"):
        Bucket(cube).put("y", content)
    lease.release()
    assert Bucket(cube).get("y") == b"new" and read_heartbeat(cube).ended


def test_a_server_that_refuses_the_right_tag_is_refused(cube, s3):
    s3.fault = refusing_tags("")
    with pytest.raises(InputError, match="refuses conditional writes"):
        take_lease(cube, threading.Event())


def test_expired_credentials_are_blamed_and_renewed_ones_are_read(cube, s3, monkeypatch):
    def log_in(token):
        keys = f"aws_access_key_id={KEY_ID}\naws_secret_access_key={SECRET}"
        Path("credentials").write_text(f"[default]\n{keys}\naws_session_token={token}\n")

    def expiring(environ, serve):
        is_expired = environ["HTTP_X_AMZ_SECURITY_TOKEN"] in expired
        return refusal("ExpiredToken", 400) if is_expired else serve()

    log_in("first")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(Path("credentials").resolve()))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name)
    s3.fault, expired, store = expiring, set(), Bucket(cube)
    store.put("y", b"1")
    log_in("second")
    expired.add("first")
    assert store.get("y") == b"1"
    expired.add("second")
    with pytest.raises(RunError, match="Your temporary credentials have expired"):
        store.get("y")
    log_in("third")
    assert store.get("y") == b"1"


def test_the_extra_asks_for_a_client_that_can_send_if_match():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert "aiobotocore>=2.19" in project["optional-dependencies"]["s3"]
