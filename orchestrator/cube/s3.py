"""Single requests to an S3 server, made through s3fs: Zarr's stores have no conditional write."""

import os
import threading
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    HTTPClientError,
    IncompleteReadError,
    NoCredentialsError,
    PartialCredentialsError,
    ProfileNotFound,
)
from botocore.exceptions import ConnectionError as Unreachable
from fsspec.asyn import sync
from s3fs import S3FileSystem

# The caller tries again itself, since it must first make sure that it still may write.
_CONFIG = {"connect_timeout": 5, "read_timeout": 20, "retries": {"total_max_attempts": 1}}
_CREDENTIALS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
_EXPIRED = ("ExpiredToken", "TokenRefreshRequired", "InvalidToken")  # each comes with status 400
_RENEWAL = (
    "Your temporary credentials have expired: log in again. A running process reads new ones from "
    "~/.aws, but cannot see a new AWS_SESSION_TOKEN."
)
_ENDPOINT = "Check the network, and AWS_ENDPOINT_URL."


class Failure(Exception):
    """A request failed. The libraries' own words are dropped: they may quote a credential."""

    def __init__(self, error: Exception, server: str) -> None:
        cause = error.__cause__ if isinstance(error.__cause__, ClientError) else error
        self.code, self.status = type(error).__name__, 0
        if isinstance(cause, ClientError):
            self.code = cause.response["Error"].get("Code", "")
            self.status = cause.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            self.transient = self.status in (408, 429, 500, 502, 503, 504)
            self.transient |= self.code == "RequestTimeout"
            problem = " ".join(map(str, filter(None, [server, "answers", self.status, self.code])))
            remedy = _CREDENTIALS if self.status in (401, 403) else _ENDPOINT
            if self.code in _EXPIRED:
                remedy = _RENEWAL
            if self.code == "NoSuchBucket":
                remedy = "Create the bucket, or check its name and AWS_ENDPOINT_URL."
        elif isinstance(error, NoCredentialsError | PartialCredentialsError | ProfileNotFound):
            self.transient = False
            problem, remedy = f"no credentials were found ({self.code})", _CREDENTIALS
        elif isinstance(error, Unreachable | HTTPClientError | IncompleteReadError) or not (
            isinstance(error, BotoCoreError | ValueError)
        ):
            self.transient = True
            problem, remedy = f"{server} does not answer ({self.code})", _ENDPOINT
        else:
            self.transient = False
            problem = f"the settings for S3 do not work ({self.code})"
            remedy = "Check ~/.aws/config, and AWS_ENDPOINT_URL, which is like https://HOST:PORT."
        super().__init__(problem)
        self.remedy = remedy
        self.of_credentials = remedy in (_CREDENTIALS, _RENEWAL)


class Server:
    """One bucket on a server. Every method raises `Failure`."""

    def __init__(self, bucket: str) -> None:
        self._bucket, self._name = bucket, "the server"
        self._session: S3FileSystem | None = None
        self._connecting = threading.Lock()
        self.bare_tags = False  # Ceph, for one, wants an ETag without its quotes in If-Match

    def get_tagged(self, key: str) -> tuple[bytes | None, str | None]:
        """An object and its ETag."""
        reply = self._if_present("get_object", Key=key)
        return (reply["Body"], reply["ETag"]) if reply else (None, None)

    def put_if(self, key: str, content: bytes, tag: str | None) -> bool:
        """Write only over the object that has this ETag or, if that is None, over nothing."""
        condition = {"IfNoneMatch": "*"}
        if tag is not None:
            condition = {"IfMatch": tag.strip('"') if self.bare_tags else tag}
        try:
            self._call("put_object", Key=key, Body=content, **condition)
        except Failure as failure:
            if failure.code in ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"):
                return False
            raise
        return True

    def delete(self, key: str) -> None:
        self._if_present("delete_object", Key=key)

    def keys(self, folder: str, *, deep: bool) -> list[str]:
        """All the keys in a folder. Unless `deep`, a folder in it counts as one."""
        options = {"Prefix": f"{folder}/"} | ({} if deep else {"Delimiter": "/"})
        keys: list[str] = []
        while True:  # a page may be short, or even empty, and not be the last
            reply = self._call("list_objects_v2", **options)
            keys += [entry["Prefix"] for entry in reply.get("CommonPrefixes", ())]
            keys += [entry["Key"] for entry in reply.get("Contents", ())]
            if not reply.get("IsTruncated"):
                return keys
            token = reply.get("NextContinuationToken")
            if token in (None, "", options.get("ContinuationToken")):
                cut = ClientError({"Error": {"Code": "with a listing that breaks off"}}, "list")
                raise Failure(cut, self._name)
            options["ContinuationToken"] = token

    def _if_present(self, method: str, **arguments: Any) -> Any:
        """Any other 404, such as a proxy's, must not pass for a lost chunk."""
        try:
            return self._call(method, **arguments)
        except Failure as failure:
            if failure.code == "NoSuchKey":
                return None
            raise

    def _call(self, method: str, **arguments: Any) -> Any:
        try:
            session = self._connected()
            reply = session.call_s3(method, Bucket=self._bucket, **arguments)
            if "Body" in reply:
                reply["Body"] = sync(session.loop, _read, reply["Body"])
        except Exception as error:
            failure = Failure(error, self._name)
            if failure.of_credentials:  # a session never reads its files again
                self._session = None
            raise failure from None
        return reply

    def _connected(self) -> S3FileSystem:
        with self._connecting:
            if (session := self._session) is None:
                session = S3FileSystem(skip_instance_cache=True, config_kwargs=dict(_CONFIG))
                session.retries = 1
                self._name = urlsplit(session.s3.meta.endpoint_url).netloc.rpartition("@")[2]
                self._session = session
            return session


async def _read(body: Any) -> bytes:
    async with body:
        return bytes(await body.read())


def server_of(bucket: str) -> Server:
    """Its connections are kept until the settings change, as they may in a notebook."""
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _connected(bucket, settings, os.getpid())


@cache
def _connected(bucket: str, settings: object, process: int) -> Server:
    return Server(bucket)
