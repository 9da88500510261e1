"""A shell on a host of this run that is apart from its session, which may be busy or over."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from functools import partial

from gpurig.engine.connector import OpenSshRules
from gpurig.engine.session import Session
from gpurig.engine.shell import Shell
from gpurig.engine.streams import start_sh
from gpurig.errors import HostError, Unreachable


@contextmanager
def second_shell(session: Session) -> Iterator[Shell]:
    host = copy(session.host)
    try:
        with ExitStack() as opened:
            if isinstance(first := host.connector, OpenSshRules):
                host.connector = second = OpenSshRules(host.state, host)
                second.prompts = first.prompts
                opened.callback(second.disconnect)
                second.connect()
            yield opened.enter_context(closing(Shell(partial(start_sh, host))))
    except Unreachable as error:
        # The host that asks is not the one that cannot be reached.
        raise HostError(f"{host.name}: {error}") from None
