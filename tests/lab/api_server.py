"""Calls `gpurig.api` in one long-lived process, which saves each command the interpreter's start.

It is a process of its own because importing the API patches gevent in, and so that it can be killed.
"""

import json
import os
import signal
import subprocess
import sys

from tests.lab.cli import CHECKOUT


class ApiClient:
    def __init__(self, environment):
        self._environment, self._server = environment, None

    def call(self, function, *arguments, kill_at=None, **options):
        """Return the exit status and the only host's report, or None if the controller was killed.

        `kill_at` is a step's index and a delay in seconds after its start, when SIGKILL is sent.
        """
        self._server = self._server or subprocess.Popen(
            [sys.executable, "-m", "tests.lab.api_server"],
            cwd=CHECKOUT,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        print(
            json.dumps([function, arguments, options, kill_at], default=str),
            file=self._server.stdin,
            flush=True,
        )
        if response := self._server.stdout.readline():
            return json.loads(response)
        assert self.close() == -signal.SIGKILL
        assert kill_at
        return None

    def close(self):
        if server := self._server:
            self._server = None
            server.communicate()
            return server.returncode
        return None


def serve_requests():
    from gpurig import api

    # isort: split
    import gevent

    from gpurig.engine.session import PyinfraLog

    class KillingListener(PyinfraLog):
        def __init__(self, kill_at):
            self.remaining_steps, self.delay = kill_at or (-1, 0)
            self.timer = None

        def doing(self, host, what):
            if self.remaining_steps == 0:
                self.timer = gevent.spawn_later(self.delay, os.kill, os.getpid(), signal.SIGKILL)
            self.remaining_steps -= 1

    for request in sys.stdin:
        function, arguments, options, kill_at = json.loads(request)
        listener = KillingListener(kill_at)
        report = getattr(api, function)(*arguments, listener=listener, **options)
        if listener.timer:
            listener.timer.kill()
        print(json.dumps([report.exit_status(), report.as_json()["hosts"][0]]), flush=True)


if __name__ == "__main__":
    serve_requests()
