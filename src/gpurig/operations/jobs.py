"""Steps that take long. They run detached on the host, and a later run attaches to them."""

import hashlib
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gpurig.engine.session import Session
from gpurig.engine.shell import Answer, Shell, explain
from gpurig.engine.steps import Step
from gpurig.errors import HostError
from gpurig.facts.probe import fields, records
from gpurig.operations.action_counter import ActionCounter
from gpurig.operations.downloads import Downloads
from gpurig.report import Finding
from gpurig.script import call, lines

_ENDINGS = {
    "lost": "the job was killed, or the host restarted. Apply again.",
    "cancelled": "the job was ended by `gpurig cancel`. Apply again to go on with it.",
}
_SECONDS_BETWEEN_COUNTS = 5
_SECONDS_BETWEEN_RENEWALS = 15
_MAX_NAMED_MOVES = 10


@dataclass(frozen=True)
class Job(Step):
    downloads: Downloads | None = None

    def run(self, session: Session, shell: Shell) -> None:
        with self._lock_shared_cache(session, shell):
            self._start_and_follow(session, shell)

    @contextmanager
    def _lock_shared_cache(self, session: Session, shell: Shell) -> Iterator[None]:
        """Uploads come before the job and its lock, so hosts that share a cache take turns here."""
        storage, downloads = session.storage, self.downloads
        if not (cache_id := storage and downloads and storage.facts.get_shared_id(downloads.cache)):
            yield
            return
        lock = session.shared_run.cache_locks[cache_id]
        while not lock.acquire(timeout=_SECONDS_BETWEEN_RENEWALS):
            # A request renews the host's lock.
            shell.run(":", shell.user)
        try:
            yield
        finally:
            lock.release()

    def _start_and_follow(self, session: Session, shell: Shell) -> None:
        jobs = session.get_host_path("jobs")
        name = re.sub(r"[^A-Za-z0-9.+]+", "-", self.change.resource).strip("-.")[-100:]
        identity = hashlib.sha256(self.script.encode(errors="surrogateescape")).hexdigest()[:16]
        fetch = self.downloads.provide(session, shell, self.user) if self.downloads else ""
        if fetch and self.downloads:
            fetch = call("with_cache_lock", self.downloads.cache, "eval", fetch)
        script = call("as_user", self.user, lines("set -eu", fetch, self.script))
        while True:
            # Most jobs are short, and are over by the end of this one request.
            requests = call("job_start", jobs, name, identity, script), self._poll(jobs, name)
            started, polled = shell.run_all([(each, shell.user) for each in requests], until_failure=True)
            running, running_identity = started.or_fail(self.doing).split()
            if running_identity == identity:
                break
            session.doing(f"wait for {running}, which an earlier run started")
            self._follow(session, shell, self._poll(jobs, running))
        status, log = self._follow(session, shell, requests[1], polled)
        if status in _ENDINGS:
            log = lines(f"gpurig-error: {_ENDINGS[status]}", log)
        if status != "0":
            raise HostError(lines(explain(self.doing, log, status), f"The whole log is {jobs}/{name}/log."))

    def _poll(self, jobs: str, name: str) -> str:
        return call("job_poll", jobs, name, *(self.downloads.paths() if self.downloads else ()))

    def _follow(
        self, session: Session, shell: Shell, poll: str, first: Answer | None = None
    ) -> tuple[str, str]:
        said, counted, next_count, counter = "", "", 0.0, ActionCounter()
        while True:
            output, first = (first or shell.run(poll, shell.user)).or_fail(self.doing), None
            one, many = fields(output), records(output)
            if "status" in one:
                if moves := many.get("moved"):
                    session.add_lasting_finding(_describe_moves(moves))
                return one["status"], "\n".join(many.get("log", ()))
            if one.get("step", said) != said:
                said = one["step"]
                session.doing(f"{self.doing}: {said}")
            count = counter.format_count(one["count"]) if "count" in one else counted
            if count != counted and time.monotonic() >= next_count:
                counted, next_count = count, time.monotonic() + _SECONDS_BETWEEN_COUNTS
                session.doing(f"{self.doing}: {counted}")
            if self.downloads and said == "download":
                session.transferred(sum(map(int, many.get("bytes", ()))), self.downloads.size)


def _describe_moves(moves: list[str]) -> Finding:
    named = "; ".join(moves[:_MAX_NAMED_MOVES])
    unnamed_count = len(moves) - _MAX_NAMED_MOVES
    more = f"; and {unnamed_count} more, which the job's log lists" if unnamed_count > 0 else ""
    evidence = f"Files that gpurig did not write, or that were modified, had to move: {named}{more}."
    return Finding("files-moved", "warning", evidence, "Copy back what you need, and delete the rest.")
