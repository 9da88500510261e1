"""The order in which hosts are changed: a canary, then batches."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpurig.errors import InputError


@dataclass(frozen=True)
class Rollout:
    canary: int
    batch: str  # a number of hosts, or a percentage of those that change

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[1-9][0-9]{0,5}%?", self.batch) or self.canary < 0:
            raise InputError(
                f"--batch {self.batch}: expected a number of hosts such as 5, or a share such as 25%."
            )

    def groups[T](self, hosts: Sequence[T], at_least: int = 0) -> list[Sequence[T]]:
        size = int(self.batch.rstrip("%"))
        size = math.ceil(len(hosts) * size / 100) if self.batch.endswith("%") else size
        first = max(self.canary or size, at_least)
        later = (hosts[start : start + size] for start in range(first, len(hosts), max(size, 1)))
        return [group for group in (hosts[:first], *later) if group]
