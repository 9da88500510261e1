"""Runs the real `gpurig` command."""

import json
import os
import pty
import random
import select
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.lab import images, standins

BIN = Path(sys.executable).parent
CHECKOUT = Path(__file__).parents[2]


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def hosts(self):
        return {host["name"]: host for host in json.loads(self.stdout)["hosts"]}

    @property
    def host(self):
        (only,) = self.hosts.values()
        return only

    @property
    def changes(self):
        return [(change["action"], change["resource"]) for change in self.host["changes"]]

    @property
    def findings(self):
        return [finding["id"] for finding in self.host["findings"]]


class Gpurig:
    """Keeps a stack file in a scratch folder, and runs commands against a lab's hosts."""

    def __init__(self, lab, folder):
        self.lab, self.folder, self.file = lab, folder, folder / "stack.toml"
        dropped = ("SSH_", "SSL_", "GPURIG_")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        self.environment = kept | {"HOME": str(folder), "XDG_CACHE_HOME": str(images.STORE / "controller")}

    def stack(self, text, **files):
        self.file.write_text(text)
        for name, content in files.items():
            (self.folder / name).write_bytes(content)

    def small_stack(self, before="", after="", cudnn="7.6.5"):
        """A toolkit, a cuDNN and a Bazel of a few kilobytes each."""
        self.stack(
            f'{before}\n[[cuda]]\nversion = "10.2"\narchive = "toolkit"\ncompiler = false\n'
            f'cudnn = {{ version = "{cudnn}", archive = "cudnn" }}\n'
            f'[bazel]\nversion = "6.5.0"\narchive = "bazel"\n{after}',
            toolkit=standins.toolkit("10.2"),
            cudnn=standins.cudnn(cudnn),
            bazel=standins.bazel("6.5.0"),
        )

    def served_stack(self, mirror, edition, before=""):
        """The same from a mirror. Editions "A" and "B" differ in all three."""
        cudnn, bazel = {"A": ("7.6.5", "6.4.0"), "B": ("8.2.1", "6.5.0")}[edition]
        extra = {
            "edition": edition,
            f"only-in-{edition}": "",
            "filler": random.Random(edition).randbytes(1 << 20),
        }
        files = {
            "toolkit": standins.toolkit("10.2", extra=extra),
            "cudnn": standins.cudnn(cudnn),
            "bazel": standins.bazel(bazel),
        }
        toolkit, library, program = (
            'archive = "{}", sha256 = "{}"'.format(*mirror.put(f"{edition}/{name}", data))
            for name, data in files.items()
        )
        self.stack(
            f'cuda = {{ version = "10.2", compiler = false, {toolkit}, cudnn = {{ version = "{cudnn}", {library} }} }}\n'
            f'bazel = {{ version = "{bazel}", {program} }}\n{before}'
        )

    def command(self, verb, hosts, *options):
        return [BIN / "gpurig", verb, hosts, self.file, "--ssh-config", self.lab.ssh_config, *options]

    def start(self, command, stdin=subprocess.DEVNULL, **variables):
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        environment = self.environment | variables
        # A test run that was started in the background would pass its deafness to Ctrl-C on.
        hearing = ["env", "--default-signal=INT", *command]
        return subprocess.Popen(hearing, env=environment, cwd=self.folder, start_new_session=True, **pipes)

    def finish(self, process, status=0, typed=None):
        stdout, stderr = process.communicate(typed, timeout=1500)
        assert status in (None, process.returncode), (
            f"exit status {process.returncode}\n{stdout[-3000:]}\n{stderr[-1500:]}"
        )
        return Outcome(process.returncode, stdout, stderr)

    def on_a_terminal(self, command, answers):
        """Types each answer when its question shows. Returns the exit status and all that was shown."""
        pid, terminal = pty.fork()
        if pid == 0:
            os.execve(command[0], command, self.environment | {"TERM": "xterm"})
        shown, waiting = b"", list(answers.items())
        try:
            while select.select([terminal], [], [], 60)[0] and (more := os.read(terminal, 4096)):
                shown += more
                if waiting and waiting[0][0].encode() in shown:
                    os.write(terminal, f"{waiting.pop(0)[1]}\n".encode())
        except OSError:
            pass
        os.close(terminal)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), shown.decode()

    def run(self, verb, hosts, *options, status=0, **variables):
        return self.finish(self.start(self.command(verb, hosts, *options), **variables), status)

    def plan(self, hosts="gpu1", *options, **more):
        return self.run("plan", hosts, "--json", *options, **more)

    def apply(self, hosts="gpu1", *options, **more):
        return self.run("apply", hosts, "--json", "--yes", *options, **more)

    def converged(self, hosts="gpu1", **variables):
        assert self.plan(hosts, "--check", **variables).changes == []

    def repairs(self, hosts="gpu1"):
        """`plan --check` finds drift, and `apply` does just what it said. Returns the plan."""
        plan = self.plan(hosts, "--check", status=3)
        assert self.apply(hosts).changes == plan.changes != []
        return plan

    def back(self, verb, hosts="gpu1", *options, status=0, **variables):
        """Runs `rollback`, `remove` or `gc`, which take no stack."""
        command = [
            BIN / "gpurig",
            verb,
            hosts,
            "--ssh-config",
            self.lab.ssh_config,
            "--json",
            "--yes",
            *options,
        ]
        return self.finish(self.start(command, **variables), status)
