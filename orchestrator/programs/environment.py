"""The environment variables that a user's code reads, and digests that give no value away."""

import ast
import hashlib
import hmac
import os
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from orchestrator.programs.fingerprint import words_in_strings

VARIABLE, _SOME_VARIABLE = "the environment variable", "an environment variable"
_KEYED = "key "
_READERS = {"environ", "environb", "getenv", "getenvb", "expandvars"}
# These describe a machine or a job, so each worker keeps its own.
_LOCAL = re.compile(
    r"HOME|HOSTNAME|USER|LOGNAME|SHELL|DISPLAY|(OLD)?PWD|TMPDIR|SCRATCH|JOB_ID|NSLOTS"
    r"|(PYTHON|LD_LIBRARY_)?PATH|PYTHONHASHSEED|VIRTUAL_ENV|JOBLIB_TEMP_FOLDER|_"
    r"|\w+_THREADS|\w+_VISIBLE_DEVICES"
    r"|(SLURM|PBS|SGE|LSB|LSF|DASK|KUBERNETES|CONDA|XDG|SSH|MALLOC|ORCHESTRATOR)_\w*"
)
# A new credential is no change of code. Secrecy does not rest on these lists: see `sealed`.
_UNSENT = re.compile(r"(\w+_)?(TOKEN|SECRET(_KEY)?|PASSWORD|CREDENTIALS|(API|ACCESS)_KEY(_ID)?)")
_PASSWORD = re.compile(r"\w*PASS(WORD|WD|PHRASE)|(\w+_)?(DB|DATABASE|MYSQL|SMTP)_(PASS|PWD)")


def is_tracked(name: str) -> bool:
    return not (_LOCAL.fullmatch(name) or _is_credential(name))


def _is_credential(name: str) -> bool:
    return bool(_UNSENT.fullmatch(name) or _PASSWORD.fullmatch(name))


def read_environment(code: list[ast.stmt]) -> tuple[dict[str, str], dict[str, str]]:
    """The values of the variables that the code may read, and their digests by description.

    Where it computes a name, any word in its strings may be that name, or its beginning.
    """
    reads = list(_names_read(code))
    named = {name for name in reads if name}
    digests = {
        f"{VARIABLE} {name}": digest_of([name]) for name in sorted(named) if is_tracked(name)
    }
    if None in reads:
        words = words_in_strings(code)
        starts = tuple(word for word in words if word.endswith("_") and len(word) > 1)
        guessed = {name for name in os.environ if name in words or name.startswith(starts)}
        digests[_SOME_VARIABLE] = digest_of(sorted(filter(is_tracked, guessed - named)))
        named |= guessed
    sent = {name for name in named if not (_LOCAL.fullmatch(name) or _UNSENT.fullmatch(name))}
    values = {name: os.environ[name] for name in sent if name in os.environ}
    return values, {what: sealed(what, digest) for what, digest in digests.items()}


def digest_of(names: list[str], values: Mapping[str, str] = os.environ) -> str:
    """It confirms a guess at the values, so it is stored only when it has been `sealed`."""
    return hashlib.sha256(ascii([(n, values.get(n)) for n in names]).encode()).hexdigest()


def sealed(what: str, digest: str) -> str:
    """A digest under a key that only this account has. That a variable is unset is no secret."""
    unset = digest_of([] if what == _SOME_VARIABLE else [what.removeprefix(f"{VARIABLE} ")], {})
    if digest == unset or digest.startswith(_KEYED):
        return digest
    return f"{_own_mark()}{hmac.new(_key(key_file()), digest.encode(), 'sha256').hexdigest()}"


def sealed_runs(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Records of runs, without the bare digests that the first releases stored."""

    def seal(digests: dict[str, str]) -> dict[str, str]:
        return {
            what: sealed(what, digest) if what.startswith((VARIABLE, _SOME_VARIABLE)) else digest
            for what, digest in digests.items()
            if not _is_credential(what.removeprefix(f"{VARIABLE} "))
        }

    return [
        run | {"context": {unit: seal(each) for unit, each in run["context"].items()}}
        if "context" in run
        else run
        for run in runs
    ]


def has_other_key(digest: str) -> bool:
    return digest.startswith(_KEYED) and not digest.startswith(_own_mark())


def key_file() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(state, "krr-orchestrator", "key")


def _own_mark() -> str:
    return f"{_KEYED}{hashlib.sha256(_key(key_file())).hexdigest()[:8]} "


@cache
def _key(path: Path) -> bytes:
    """Where none can be stored, a key lasts for one process, and its digests match no other's."""
    key = secrets.token_hex(32).encode()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, buffering=0) as file:  # which only its owner reads
            file.write(key)
            os.link(file.name, path)  # unless there is one already
    with suppress(OSError):
        return path.read_bytes().strip() or key
    return key


def credentials() -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ if _is_credential(name)}


def without_values(text: str, values: Mapping[str, str]) -> str:
    """A message with these variables' names in place of their values."""
    for name in sorted(values, key=lambda name: -len(values[name])):
        text = text.replace(values[name], f"${name}") if len(values[name]) > 4 else text
    return text


def _names_read(code: list[ast.stmt]) -> Iterator[str | None]:
    """The name in each use of the environment, or None where it is not written out."""
    nodes = [node for statement in code for node in ast.walk(statement)]
    aliases = {n.asname for n in nodes if isinstance(n, ast.alias) and n.name in _READERS}
    uses = {
        node
        for node in nodes
        if (isinstance(node, ast.Name) and node.id in _READERS | aliases)
        or (isinstance(node, ast.Attribute) and node.attr in _READERS)
    }
    for node in nodes:
        match node:
            case ast.Subscript(use, ast.Constant(), ast.Store() | ast.Del()):
                uses.discard(use)
            case (
                ast.Subscript(use, ast.Constant(str(name)))
                | ast.Call(ast.Attribute(use, "get" | "setdefault"), [ast.Constant(str(name)), *_])
                | ast.Call(use, [ast.Constant(str(name)), *_])
                | ast.Compare(ast.Constant(str(name)), [ast.In() | ast.NotIn()], [use])
            ) if use in uses and "$" not in name:
                uses.remove(use)
                yield name
    if uses:
        yield None
