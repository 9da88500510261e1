"""Work that many hosts ask for at once, and that is done once."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from gevent.lock import RLock

from gpurig.errors import GpurigError

_MEMORIES: list[Any] = []


def forget() -> None:
    for memory in _MEMORIES:
        memory.cache_clear()


def shared[**P, T](work: Callable[P, T]) -> Callable[P, T]:
    """Like functools.cache, but callers who come while the first is waiting share its result or its error."""
    turns: defaultdict[object, RLock] = defaultdict(RLock)
    failures: dict[object, GpurigError] = {}
    remembered: Any = cache(work)
    _MEMORIES.append(remembered)

    @wraps(work)
    def once(*arguments: P.args, **keywords: P.kwargs) -> T:
        key = (arguments, tuple(keywords.items()))
        known = failures.get(key)
        with turns[key]:
            if failures.get(key) is not known:
                raise failures[key]
            try:
                result: T = remembered(*arguments, **keywords)
            except GpurigError as error:
                failures[key] = error
                raise
        return result

    return once
