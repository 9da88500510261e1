"""The kinds of value that a stack file holds, each with its check."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, JsonValue

from gpurig.onhost.urls import normalize_urls
from gpurig.stack.requirements import requirement


def matching(pattern: str, expected: str, *, secret: bool = False) -> AfterValidator:
    """The message leaves out a value that may hold a password."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"expected {expected}" if secret else f"{value!r} is not {expected}")
        return value

    return AfterValidator(check)


def _number_as_text(value: object) -> object:
    if isinstance(value, float):
        # Only inventory data gets here: the loader hands over a stack file's numbers as they were typed.
        raise ValueError(f"put the version in quotes: as a number, {value} and {value}0 are the same")
    return str(value) if type(value) is int else value


def _trimmed(convert: Callable[[str], str] = str) -> BeforeValidator:
    return BeforeValidator(lambda value: convert(value.strip()) if isinstance(value, str) else value)


def _host_folder(value: str) -> str:
    path = PurePosixPath(value)
    if not (path.is_absolute() or path.parts[:1] == ("~",)) or ".." in path.parts:
        raise ValueError(f"{value!r} must start with / or ~/ and hold no '..'")
    if path.parent == path and path.is_absolute():
        raise ValueError("the root folder itself cannot be used")
    if found := re.search(r"[:;#=\x00-\x1f\x7f]", value):
        raise ValueError(f"{found[0]!r} cannot be part of a folder in PATH, LD_LIBRARY_PATH or ld.so.conf")
    return str(path)


def _address(value: str) -> str:
    if not re.fullmatch(r"(?i)https?://[^/\s\x00-\x1f][^\s\x00-\x1f]*", value):
        raise ValueError("expected an http:// or https:// address without spaces")
    return normalize_urls(value).rstrip("/")


class TypedFloat(str):
    """A TOML float as it was typed, so that version 12.10 is not 12.1."""


def _as_numbers(value: object) -> object:
    if isinstance(value, dict):
        return {key: _as_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_numbers(item) for item in value]
    return float(value) if isinstance(value, TypedFloat) else value


_DOTTED = r"\d{1,6}(\.\d{1,6}){0,3}"
_TEXT = BeforeValidator(_number_as_text, json_schema_input_type=str | float)

Version = Annotated[str, matching(_DOTTED, "a version such as 12.9"), _trimmed(), _TEXT]
VersionOrAuto = Annotated[
    str, matching(f"auto|{_DOTTED}", 'a version such as 12.9, or "auto"'), _trimmed(str.lower), _TEXT
]
DriverVersion = Annotated[
    str,
    matching(r"auto|none|\d{1,6}(\.\d{1,6}){0,5}", 'a version such as 570, "auto" or "none"'),
    _trimmed(str.lower),
    _TEXT,
]
Capability = Annotated[str, matching(r"\d{1,2}\.\d", "a compute capability such as 8.6"), _trimmed(), _TEXT]
Sha256 = Annotated[str, matching(r"[0-9a-f]{64}", "64 hexadecimal digits"), _trimmed(str.lower)]
Commit = Annotated[str, matching(r"[0-9a-f]{40}", "a full commit id of 40 digits"), _trimmed(str.lower)]
Name = Annotated[str, matching(r"\w[\w.+-]{0,63}", "a name of letters, digits and . _ + -"), _trimmed()]
UserName = Annotated[str, matching(r"[^\x00-\x20:/-][^\x00-\x1f:/]*", "a user name"), _trimmed()]
Line = Annotated[str, matching(r"[^\x00-\x1f]+", "one line of text", secret=True), _trimmed()]
HostFolder = Annotated[str, AfterValidator(_host_folder), _trimmed()]
Address = Annotated[str, AfterValidator(_address), _trimmed()]
PipRequirement = Annotated[Line, AfterValidator(requirement)]
Setting = Annotated[JsonValue, BeforeValidator(_as_numbers)]
