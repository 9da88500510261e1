"""Commands that may fail or hang on the very hosts that need looking at."""

import re
from dataclasses import dataclass

from gpurig.facts.probe import Probe


@dataclass(frozen=True)
class Ran:
    status: int
    output: str
    hung: bool = False

    @property
    def complaint(self) -> str:
        """Why it failed, in its own last words."""
        if self.hung:
            return "it did not answer in time, and was stopped"
        said = [line.strip()[:300] for line in self.output.splitlines() if line.strip()]
        return " ".join(said[-3:]).rstrip(".") or f"exit status {self.status}"


def ran(output: str) -> Ran:
    """Reads what the shell function `limited` printed."""
    if not (end := re.search(r"\ngpurig-exit (\d+)( hung)?\n", output)):
        return Ran(1, output)
    return Ran(int(end[1]), output[: end.start()], hung=bool(end[2]))


@dataclass(frozen=True)
class Command(Probe[Ran]):
    seconds: int
    words: tuple[str, ...]

    about = "the output of {1}"
    function = "limited"

    def read(self, output: str) -> Ran:
        return ran(output)
