"""Counts what an Ansible inventory expands to without expanding it: host ranges and YAML aliases multiply."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

lazy import yaml

from gpurig.errors import InputError
from gpurig.stack.limits import MAX_DEPTH, MAX_FILE_BYTES, MAX_HOSTS, MAX_INVENTORY_VALUES

_RANGE = re.compile(r"\[([\d_]*|[a-zA-Z]):([\d_]+|[a-zA-Z])(?::(\d+))?\]")
_INI_HOST = re.compile(r"(?m)^[ \t]*(?![#;]|\[[^\n]*\][ \t\r]*$)([^\s=]*[^\s=:])(?=\s|$)")
# An inventory nests two levels for each level of groups.
_MAX_YAML_DEPTH = 4 * MAX_DEPTH


def check_host_count(host_count: float, source: object) -> None:
    if host_count > MAX_HOSTS:
        raise InputError(f"{source}: more than the limit of {MAX_HOSTS:,} hosts. Check its host ranges.")


def check_inventory_size(path: Path, text: str) -> None:
    """Raise InputError if the inventory, or a variables file beside it, exceeds a limit."""
    patterns = None if path.suffix.lower() == ".ini" else _scan_yaml(path, text)
    if not patterns and path.suffix.lower() not in (".yml", ".yaml"):
        patterns = _INI_HOST.findall("\n".join(text.splitlines()))
    counts = {pattern: _count_hosts(pattern) for pattern in patterns or ()}
    check_host_count(sum(counts.values()), path)
    _check_value_count(sum(counts[pattern] for pattern in patterns or ()), path)
    for file in _list_variables_files(path.parent):
        # Ansible reports a file that cannot be read, if it needs that file.
        with suppress(OSError), file.open("rb") as stream:
            if b"*" in (content := stream.read(MAX_FILE_BYTES)):
                _scan_yaml(file, content)


def _list_variables_files(directory: Path) -> Iterator[Path]:
    for name in ("group_vars", "host_vars"):
        files = (directory / name).rglob("*")
        yield from (file for file in files if file.suffix in ("", ".yml", ".yaml") and file.is_file())


def _count_hosts(pattern: str) -> float:
    def parse_bound(text: str) -> float:
        return ord(text) if text.isalpha() else min(float(text.replace("_", "") or 0), 1e18)

    return math.prod(
        max(1.0, abs(parse_bound(end) - parse_bound(start)) // max(parse_bound(step), 1) + 1)
        for start, end, step in _RANGE.findall(pattern)
    )


def _check_value_count(value_count: float, path: Path) -> None:
    if value_count > MAX_INVENTORY_VALUES:
        raise InputError(
            f"{path}: its aliases and ranges expand past the limit of {MAX_INVENTORY_VALUES:,} values."
        )


@dataclass
class _Collection:
    anchor: str | None
    start_count: float  # the document's value count before it
    holds_hosts: bool
    child_count: int = 0
    last_scalar: str = ""


def _scan_yaml(path: Path, text: str | bytes) -> list[str]:
    """Return the host patterns, having checked the expanded size. Ansible reports any syntax error."""
    patterns: list[str] = []
    anchor_sizes: dict[str | None, float] = {}
    parents, value_count = [_Collection(None, 0, holds_hosts=False)], 0.0
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            parent = parents[-1]
            if isinstance(event, yaml.CollectionEndEvent):
                anchor_sizes[parents.pop().anchor] = value_count - parent.start_count
            if not isinstance(event, yaml.NodeEvent):
                continue
            is_key, follows_hosts = parent.child_count % 2 == 0, parent.last_scalar == "hosts"
            parent.child_count, parent.last_scalar = parent.child_count + 1, ""
            if isinstance(event, yaml.ScalarEvent):
                parent.last_scalar = event.value if is_key else ""
                # A long string weighs as much as the short ones that would fill it.
                size = 1.0 + len(event.value) // 100
                if follows_hosts or (parent.holds_hosts and is_key):
                    patterns.append(event.value)
                    check_host_count(host_count := _count_hosts(event.value), path)
                    size += host_count - 1
                anchor_sizes[event.anchor] = size
                value_count += size
            elif isinstance(event, yaml.AliasEvent):
                # An alias inside its own anchor's collection expands without end.
                is_cyclic = any(each.anchor == event.anchor for each in parents)
                value_count += math.inf if is_cyclic else anchor_sizes.get(event.anchor, 1)
            else:
                parents.append(_Collection(event.anchor, value_count, follows_hosts))
                value_count += 1
            _check_value_count(value_count, path)
            if len(parents) > _MAX_YAML_DEPTH:
                raise InputError(f"{path}: nested deeper than the limit of {_MAX_YAML_DEPTH} levels.")
        return patterns
    return []
