"""The error for a stack that cannot work."""

from collections.abc import Sequence

from gpurig.errors import ImpossibleStack


class Refusal(ImpossibleStack):
    def __init__(self, chain: Sequence[str], nearest: Sequence[str] = ()) -> None:
        self.chain, self.nearest = tuple(chain), tuple(nearest)
        lines = ["the stack cannot work on this machine:", *(f"  - {fact}" for fact in chain)]
        if nearest:
            lines += ["The nearest stacks that work:", *(f"  - {change}" for change in nearest)]
        super().__init__("\n".join(lines))
