"""One `sh` on a host, kept for the whole run. Every probe and change is a request to it.

That makes a run one exec and one sudo however much it does, and a request one round trip.
"""

import re
import secrets
import shlex
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from paramiko import SSHException

from gpurig.engine.streams import Stream
from gpurig.errors import HostError, Unreachable
from gpurig.script import call, library, lines

SILENCE_LIMIT = 300
_CHUNK = 1 << 20
_RENEW_SECONDS = 10
# sudo drops these, and downloads need them.
_NETWORK = ("http_proxy", "https_proxy", "no_proxy", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE")


@dataclass(frozen=True)
class Answer:
    status: int
    text: str

    def or_fail(self, doing: str) -> str:
        if self.status:
            raise HostError(explain(doing, self.text, self.status))
        return self.text


@dataclass(frozen=True)
class Login:
    """The SSH user, as their own shell set things up."""

    user: str
    home: str
    environment: Mapping[str, str]


def explain(doing: str, output: str, status: int | str) -> str:
    """A failure in words: the script's own diagnosis if it gave one, and its last lines."""
    said = [line for line in output.splitlines() if line.strip() and not line.startswith("gpurig-step: ")]
    causes = [line.removeprefix("gpurig-error: ") for line in said if line.startswith("gpurig-error: ")]
    if re.search("No space left on device|Disk quota exceeded", output):
        causes.insert(0, "the disk is full. Free some space, or choose another prefix, and apply again.")
    tail = [f"  | {line[:300]}" for line in said if not line.startswith("gpurig-error: ")][-12:]
    return lines(f"Could not {doing}: {causes[0] if causes else f'exit status {status}.'}", *tail)


class Shell:
    def __init__(self, start: Callable[[str], Stream]) -> None:
        self._mark = f"gpurig-{secrets.token_hex(8)}"
        self._unread = b""
        self._unsent = ""
        self._loaded: tuple[str, ...] = ()
        self.locked = False
        names = ("HOME", "LD_LIBRARY_PATH", *_NETWORK)
        shown = " ".join(f'"${{{name}-}}"' for name in names)
        who = '"$(id -un)" "$(command -v sw_vers)"'
        # The user's own shell reads this, be it fish or tcsh: so it is one line, with no ' or ! in it.
        greeting = [self._end("0"), f'printf "%s\\0" {who} {shown}', self._end("0"), "exec sh 2>&1"]
        self._stream = start("; ".join(greeting))
        self._stream.settimeout(SILENCE_LIMIT)
        # The first answer holds whatever the user's start-up files print.
        self._answer()
        user, is_mac, *values = self._answer().text.split("\0")
        environment = {name: value for name, value in zip(names, values, strict=False) if value}
        self.login = Login(user, environment.get("HOME", "/").rstrip("/"), environment)
        self._is(user)
        self.load("engine", "facts", *["platforms/darwin"] * bool(is_mac))

    def load(self, *folders: str) -> None:
        """Makes the functions of these subpackages available, from the next request on."""
        if new := tuple(folder for folder in folders if folder not in self._loaded):
            before = "$library" if self._loaded else ""
            self._unsent += f'library={before}{shlex.quote(library(*new))}; eval "$library"; settle\n'
            self._loaded += new

    def define(self, *texts: str) -> None:
        """Adds to the library, which every job and every switch of user takes along."""
        for text in texts:
            self._unsent += f"library=$library{shlex.quote(text + chr(10))}; eval {shlex.quote(text)}\n"

    def become_root(self, password: Callable[[], str | None]) -> None:
        """Replaces the shell by root's. The password is sent only when sudo asks, and only once."""
        asks, ready = f"{self._mark}-password", f"{self._mark}-root"
        self._unsent = ""
        self._send("exec " + call("sudo", "-S", "-H", "-p", asks, "sh", "-c", f"echo {ready}; exec sh"))
        need = f"This stack needs root, and {self.login.user}"
        try:
            if self._read_until(f"{asks}|{ready}\n")[1][0] == asks.encode():
                if (secret := password()) is None:
                    raise HostError(
                        f"{need} needs a password for sudo. Run in a terminal or set GPURIG_SUDO_PASSWORD."
                    )
                self._send(secret)
                if self._read_until(f"{asks}|{ready}\n")[1][0] == asks.encode():
                    raise HostError(f"sudo refused the password of {self.login.user}.")
        except Unreachable:
            raise HostError(
                f"{need} cannot use sudo: {self._unread.decode(errors='replace').strip(' ]:').strip()}\n"
                "Without a driver, a prefix that this user can write needs no root."
            ) from None
        self.locked, loaded, self._loaded = False, self._loaded, ()
        self._is("root")
        self.load(*loaded)
        kept = [f"{name}={value}" for name, value in self.login.environment.items() if name in _NETWORK]
        self._unsent += call("export", *kept) + "\n" if kept else ""

    def run(self, script: str, user: str) -> Answer:
        return self.run_all([(script, user)])[0]

    def run_all(
        self,
        requests: Sequence[tuple[str, str]],
        *,
        until_failure: bool = False,
        together_from: int | None = None,
    ) -> list[Answer]:
        """Runs (script, user) pairs in one round trip, and switches to each user once.

        Those from the index `together_from` on run side by side.
        """
        between = '\n[ "$answered" != 0 ] || ' if until_failure else "\n"
        users = {user: [i for i, (_, by) in enumerate(requests) if by == user] for _, user in requests}
        text = [self._renewal()]
        for user, indexes in users.items():
            scripts = [requests[index][0] for index in indexes]
            in_turn = len(indexes) if together_from is None else bisect_left(indexes, together_from)
            batch = [call("answer", self._mark, script) for script in scripts[:in_turn]]
            if together := scripts[in_turn:]:
                batch.append(call("answer_together", self._mark, *together))
            script = between.join(batch)
            text += [script if user == self.user else call("as_user", user, script), self._end("end")]
        self._send(call("at_once", lines(*text)))
        answers: dict[int, Answer] = {}
        for indexes in users.values():
            received = []
            while (answer := self._answer()).status >= 0:
                received.append(answer)
            if len(received) < len(indexes) and not until_failure:
                # One was killed, and there is no telling whose answer is which.
                received = []
            # Those that never ran have failed. If the switch of user did, they have its complaint.
            answers.update(zip(indexes, received + [Answer(1, answer.text)] * len(indexes), strict=False))
        return [answers[index] for index in range(len(requests))]

    def upload(self, pieces: Iterable[bytes], start: int, size: int, to: str, user: str) -> Answer:
        """Adds so many bytes to a file that has `start` of them."""
        keep_lock = 'while sleep 30; do touch -c "$lock_file"; done >/dev/null 2>&1 9>&- &'
        # Unless it waits, bash 3.2 reports the kill in the middle of a later answer.
        let_go = '{ kill "$!"; wait "$!"; } 2>/dev/null'
        # The braces make the shell read the whole request before any of the file arrives.
        receive = call("receive", user, start, size, to) + "; received=$?"
        body = [self._renewal(), keep_lock, self._end("0"), receive, let_go]
        # After a failure the shell must end: it would read what is left of the file as commands.
        self._send(lines("{", *body, self._end('"$received"'), '[ "$received" = 0 ] || exit', "}"))
        self._answer()
        for piece in pieces:
            with self._connection():
                self._stream.sendall(piece)
        return self._answer()

    def lock(self, path: str, holder: str) -> None:
        self._send(lines(call("take_lock", path, holder) + " 2>&1", self._end('"$?"')))
        answer = self._answer()
        if answer.status == 75:
            raise HostError(f"Another apply is running here: {answer.text.strip()}. Wait for it to end.")
        answer.or_fail("lock the host")
        self.locked, self._renewed = True, time.monotonic()

    def close(self) -> None:
        self._stream.close()

    def _is(self, user: str) -> None:
        self.user = user
        self._unsent += f"me={shlex.quote(user)}\n"

    def _renewal(self) -> str:
        if not self.locked or time.monotonic() - self._renewed < _RENEW_SECONDS:
            return ""
        self._renewed = time.monotonic()
        return 'touch -c "$lock_file"'

    def _end(self, status: str) -> str:
        return f'printf "\\n%s %s\\n" {self._mark} {status}'

    def _send(self, text: str) -> None:
        with self._connection():
            self._stream.sendall(f"{self._unsent}{text}\n".encode(errors="surrogateescape"))
        self._unsent = ""

    def _answer(self) -> Answer:
        before, found = self._read_until(f"\n{self._mark} (\\d+|end)\n")
        return Answer(-1 if found[1] == b"end" else int(found[1]), before.decode(errors="surrogateescape"))

    def _read_until(self, pattern: str) -> tuple[bytes, re.Match[bytes]]:
        wanted, searched = re.compile(pattern.encode()), 0
        while not (found := wanted.search(self._unread, searched)):
            searched = max(0, len(self._unread) - 100)
            with self._connection():
                if not (more := self._stream.recv(_CHUNK)):
                    raise EOFError(self._unread[-300:].decode(errors="replace").strip())
            self._unread += more
        before, self._unread = self._unread[: found.start()], self._unread[found.end() :]
        return before, found

    @contextmanager
    def _connection(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise Unreachable(f"The host has not answered for {SILENCE_LIMIT} seconds.") from None
        except (OSError, EOFError, SSHException) as error:
            raise Unreachable(
                f"The connection was lost{f' ({error})' if str(error) else ''}. "
                "Work that had started goes on; apply again to attach to it."
            ) from None
