"""Finding credentials in a user's files, so that no copy of a file holds one."""

import os
import re

from orchestrator.programs.environment import credentials

BLANK = "WITHHELD"
SHORTEST = 8  # anything shorter would be found by chance
MAX_SETTINGS_BYTES = 100_000
_SETTINGS = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf")
_KINDS = "token|secret|passw(?:or)?d|credentials|(?:api|access|secret|private)_?key(?:_id)?"
NAME = rf"(?i:(?:\w+_)?(?:{_KINDS}))"
_SETTING = rf"""\b{NAME}["']?\]?(?:: *str)? *[:=] *"""
_QUOTED = re.compile(
    rf"""(?P<before>{_SETTING}[bru]?(?P<quote>["']))[^\s"'\[<]{{4,}}(?=(?P=quote))"""
)
_BARE = re.compile(rf"(?P<before>{_SETTING})[^\s\"'\[{{<#,}}]{{4,}}")
_IN_URL = re.compile(r"(?P<before>://[^\s/:@]+:)[^\s/@{}]+(?=@)")


def secret_values() -> set[str]:
    """The values of the environment variables that are named like credentials."""
    named = {value for name, value in os.environ.items() if re.fullmatch(NAME, name)}
    return {value for value in {*named, *credentials().values()} if len(value) >= SHORTEST}


def blanked(text: str, is_python: bool = False) -> str:
    """In Python only a quoted value is a credential, since a bare one is a variable."""
    for value in secret_values():
        text = text.replace(value, BLANK)
    for pattern in (_IN_URL, _QUOTED, *([] if is_python else [_BARE])):
        text = pattern.sub(rf"\g<before>{BLANK}", text)
    return text


def is_editable(name: str, content: bytes) -> bool:
    """Whether a file is code or settings. Data is never edited, since its numbers might change."""
    is_settings = name.lower().endswith(_SETTINGS) and len(content) <= MAX_SETTINGS_BYTES
    return name.endswith(".py") or is_settings


def without_credentials(name: str, content: bytes) -> bytes | None:
    """The content with its credentials blanked, or None if they cannot be taken out."""
    if re.search(rb"-----BEGIN [A-Z ]*PRIVATE KEY", content):
        return None
    if is_editable(name, content):
        text = blanked(content.decode(errors="surrogateescape"), name.endswith(".py"))
        return text.encode(errors="surrogateescape")
    return None if any(os.fsencode(value) in content for value in secret_values()) else content
