"""Questions for the person at the terminal: one at a time, while other hosts go on."""

import os
import select
import termios
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from gevent.lock import RLock


class Prompts:
    def __init__(self, pause: Callable[[], AbstractContextManager[object]] = nullcontext) -> None:
        self._pause = pause
        self._turn = RLock()
        self._secrets: dict[str, str | None] = {}

    def secret(self, question: str, variable: str | None = None) -> str | None:
        """Asked once for the whole run, unless the environment has it. None without a terminal."""
        if variable and variable in os.environ:
            return os.environ[variable]
        with self._turn:
            if question not in self._secrets:
                self._secrets[question] = self.ask(question, echo=False)
            return self._secrets[question]

    def ask(self, question: str, *, echo: bool = True) -> str | None:
        try:
            terminal = Path("/dev/tty").open("r+b", buffering=0)  # noqa: SIM115
        except OSError:
            return None
        with terminal, self._turn, self._pause():
            before = termios.tcgetattr(terminal)
            during = [*before[:3], before[3] if echo else before[3] & ~termios.ECHO, *before[4:]]
            termios.tcsetattr(terminal, termios.TCSADRAIN, during)
            try:
                terminal.write(question.encode())
                # getpass would block the event loop, and with it every other host's handshake.
                select.select([terminal], [], [])
                return os.fsdecode(terminal.readline()).rstrip("\n")
            finally:
                termios.tcsetattr(terminal, termios.TCSADRAIN, before)
                terminal.write(b"" if echo else b"\n")
