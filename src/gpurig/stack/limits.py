"""Limits on input, which docs/commands.md lists. Each is checked before the work that it bounds."""

from collections.abc import Mapping

from gpurig.errors import InputError

MAX_FILE_BYTES = 1 << 20
MAX_STACK_VALUES = 10_000
MAX_DEPTH = 32  # of tables and lists, and of requirements files that include each other
MAX_REQUIREMENT_LENGTH = 4096
# For all requirements files of a stack together. A file counts each time that it is included.
REQUIREMENTS_LIMITS = {"files": 1000, "bytes": 8 << 20, "lines": 100_000, "requirements": 10_000}
MAX_HOSTS = 10_000
MAX_INVENTORY_VALUES = 200_000
MAX_ANSIBLE_SECONDS = 120
MAX_ANSIBLE_MEMORY_BYTES = 1536 << 20


def check_stack_size(tables: Mapping[str, object], name: str) -> None:
    """Raise InputError if `tables` has too many values or is nested too deeply, as a cyclic one is."""
    level: list[object] = [tables]
    value_count = 0
    for _ in range(MAX_DEPTH):
        parents, level = level, []
        for parent in parents:
            if isinstance(parent, Mapping | list | tuple):
                level += parent.values() if isinstance(parent, Mapping) else parent
            if value_count + len(level) > MAX_STACK_VALUES:
                raise InputError(
                    f"{name}: more than the limit of {MAX_STACK_VALUES:,} values. Is it the right file?"
                )
        if not level:
            return
        value_count += len(level)
    raise InputError(f"{name}: values are nested deeper than the limit of {MAX_DEPTH} levels.")
