"""Turns a build tool's count of actions into progress text."""

from dataclasses import dataclass

# Old Bazel discovers actions just ahead of those that it runs, so its total says nothing of the work left.
_STABLE_ACTION_COUNT = 25


@dataclass
class ActionCounter:
    total: int = 0
    done_at_last_change: int = 0

    def format_count(self, count: str) -> str:
        """`count` is "DONE/TOTAL". The total is shown once it has held for `_STABLE_ACTION_COUNT` actions."""
        done, total = map(int, count.split("/"))
        if total != self.total:
            self.total, self.done_at_last_change = total, done
        if done - self.done_at_last_change < _STABLE_ACTION_COUNT:
            return f"{done} actions done"
        return f"{done} of {total} actions"
