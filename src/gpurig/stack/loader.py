"""Reads a stack from a TOML file or by its built-in name, and lays inventory data over it."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gpurig.assets import STACKS, built_in_stacks
from gpurig.errors import InputError
from gpurig.stack.limits import MAX_DEPTH, check_stack_size
from gpurig.stack.model import Stack
from gpurig.stack.requirements import RequirementsReader
from gpurig.stack.text import read_text
from gpurig.stack.values import TypedFloat
lazy from gpurig.stack.schema import keys_at

_MAX_PROBLEMS = 20
# tomllib's time and memory are quadratic in the number of a key's parts.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?m)(?:^[ \t\[]*+|[{{,][ \t]*+)(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}")


@dataclass(frozen=True)
class StackFile:
    name: str
    folder: Path
    tables: Mapping[str, Any]
    lock_path: Path

    @cached_property
    def stack(self) -> Stack:
        return parse(self.tables, self.name, self.folder)

    def overridden(self, *layers: Mapping[str, Any], by: str) -> Stack:
        """The stack with inventory data laid over it: tables merge, anything else replaces."""
        if not layers:
            return self.stack
        tables = self.tables
        for layer in layers:
            check_stack_size(layer, f"the inventory data of {by}")
            tables = _merge(tables, layer)
        return parse(tables, f"{self.name} with the inventory data of {by}", self.folder)


def read(name: str | Path) -> StackFile:
    """Reads and checks a stack file. A file of that name wins over a built-in stack."""
    path = Path(name)
    if not path.is_file() and str(name) in built_in_stacks():
        path = STACKS / f"{name}.toml"
    if not path.exists():
        raise InputError(f"{name}: no such file. The built-in stacks are: {', '.join(built_in_stacks())}.")
    file = StackFile(
        str(name),
        path.parent,
        read_toml(path),
        Path(name).with_suffix(".lock") if path == Path(name) else Path(f"{name}.lock"),
    )
    if not file.tables:
        raise InputError(f"{name}: the file is empty. `gpurig init` writes one to start from.")
    _ = file.stack
    return file


def load(name: str | Path) -> Stack:
    return read(name).stack


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    if _DEEP_KEY.search(text):
        raise InputError(f"{path}: a key has more parts than the limit of {MAX_DEPTH}.")
    try:
        return tomllib.loads(text, parse_float=TypedFloat)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}{_syntax_hint(text, str(error))}") from None
    except ValueError as error:  # an integer with too many digits
        raise InputError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: not valid TOML: values are nested too deeply") from None


def parse(tables: Mapping[str, Any], name: str = "stack", folder: Path = Path()) -> Stack:
    check_stack_size(tables, name)
    try:
        return Stack.model_validate(tables, context={"folder": folder, "reader": RequirementsReader()})
    except ValidationError as error:
        problems = list(dict.fromkeys(map(_explain, error.errors()[:_MAX_PROBLEMS])))
        if error.error_count() > _MAX_PROBLEMS:
            problems.append(f"and {error.error_count() - _MAX_PROBLEMS:,} more problems")
        raise InputError("\n".join(f"{name}: {problem}" for problem in problems)) from None


def _merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = _merge(merged[key], value)
        else:
            merged[key] = value
    return merged


def _syntax_hint(text: str, message: str) -> str:
    found = re.search(r"line (\d+)", message)
    line = text.split("\n")[int(found[1]) - 1 if found else -1]
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return ". That line has typographic quotes; use straight ones."
    if line.startswith("```"):
        return ". That line is a Markdown fence; take it out."
    if "\u00a0" in line:
        return ". That line has a non-breaking space; use a plain one."
    if "\r" in line.rstrip("\r"):
        return ". Its lines end in a bare carriage return; save it with LF or CRLF."
    if bare := re.search(r"=\s*(\d+(?:\.\d+){2,}|[A-Za-z~/][\w./-]*)\s*(?:#|,|}|$)", line):
        return f'. Put the value in quotes: "{bare[1]}".'
    return ""


def _explain(problem: ErrorDetails) -> str:
    # Members of a union add their own names to the location, which mean nothing to a user.
    location = [part for part in problem["loc"] if isinstance(part, int) or "[" not in part]
    where = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    if problem["type"] == "extra_forbidden":
        known = keys_at(location[:-1])
        nearest = difflib.get_close_matches(str(location[-1])[:100].lower(), known, n=1, cutoff=0)[0]
        return f"unknown key {where[:200]}. Did you mean {nearest}? Known here: {', '.join(known)}."
    if problem["type"] == "missing":
        return f"{where} is missing"
    message = problem["msg"].removeprefix("Value error, ").replace("tuple", "list")
    return f"{where}: {re.sub('dictionary( or instance of .*)?', 'table', message)}"
