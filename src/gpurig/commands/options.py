"""The keyword options that the commands share, and their validation before any host is contacted."""

import difflib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, cast

from gpurig.engine.session import Listener
from gpurig.errors import InputError


class Options(TypedDict, total=False):
    limit: str | Sequence[str] | None
    ssh_config: str | Path | None
    listener: Listener
    gpu: str | Sequence[str]
    reboot: bool
    wait: int
    scheduler: str
    batch: int | str | None
    canary: int | None


class UnknownOptionError(InputError, TypeError):
    """A keyword that the function does not have. Python itself raises TypeError for one."""


def _is_count(value: object) -> bool:
    return type(value) is int and value >= 0


def _is_bool(value: object) -> bool:
    return isinstance(value, bool)


# For each option other than the lists: the expected value in words, and its predicate.
_RULES: Mapping[str, tuple[str, Callable[[Any], bool]]] = {
    "ssh_config": ("a path", lambda value: isinstance(value, str | os.PathLike)),
    "listener": ("a Listener", lambda value: hasattr(value, "finished")),
    "reboot": ("True or False", _is_bool),
    "wait": ("a number of seconds", lambda value: type(value) in (int, float) and value >= 0),
    "scheduler": ("a command, 'auto' or 'none'", lambda value: isinstance(value, str)),
    "batch": ("a host count or a percentage", lambda value: type(value) in (int, str)),
    "canary": ("a host count", _is_count),
    # These two options of the command line have no effect in Python, which returns a report and asks nobody.
    "json": ("True or False", _is_bool),
    "yes": ("True; to be asked, pass `approve`", lambda value: value is True),
}
_LISTS = ("limit", "gpu")


def validate_options(options: Mapping[str, Any]) -> Options:
    """Return `options` without None values, and with `limit` and `gpu` as tuples. Raise InputError."""
    if unknown := sorted(options.keys() - {*_RULES, *_LISTS}):
        known = sorted(Options.__optional_keys__)
        hint = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(unknown[0], known, 1))
        raise UnknownOptionError(
            f"Unknown option {', '.join(unknown)}; no host was contacted.{hint} The options are "
            f"{', '.join(known)}. For a dry run, call `api.plan`."
        )
    validated = {name: value for name, value in options.items() if value is not None}
    for name, value in validated.items():
        if name in _LISTS:
            validated[name] = parse_string_list(name, value)
        elif not _RULES[name][1](value):
            raise InputError(f"{name}={value!r}: expected {_RULES[name][0]}.")
    if validated.get("limit") == ():
        raise InputError("limit is empty, so it selects no hosts. To select all hosts, leave it out.")
    return cast(Options, validated)


def parse_string_list(name: str, value: object) -> tuple[str, ...]:
    """Return the items of the option `name`. A string is one item, not a sequence of characters."""
    if isinstance(value, str):
        return (value,)
    items = tuple(value) if isinstance(value, Iterable) else None
    if items is None or not all(isinstance(item, str) for item in items):
        raise InputError(f"{name}={value!r}: expected a string or a list of strings.")
    return items
