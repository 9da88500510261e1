"""A prefix of its own for each test on a shared host, with a toolkit of a few kilobytes."""

import shlex

from tests.lab import standins


class Prefix:
    def __init__(self, host, gpurig, path):
        self.host, self.gpurig, self.path = host, gpurig, path
        self.toolkit, self.backups = f"{path}/cuda-10.2", f"{path}/var/gpurig/backups"

    def write_stack(self, edition, cudnn=None, extra=(), users=()):
        """Each edition is another archive of CUDA 10.2."""
        members = {"edition": edition, f"only-in-{edition}/file": "", **dict(extra)}
        self.gpurig.stack(
            f'prefix = "{self.path}"\nldconfig = false\nprofile.users = {list(users)}\n'
            '[[cuda]]\nversion = "10.2"\narchive = "toolkit"\ncompiler = false\n'
            + (f'cudnn = {{ version = "{cudnn}", archive = "cudnn" }}' if cudnn else ""),
            toolkit=standins.toolkit("10.2", extra=members),
            cudnn=standins.cudnn(cudnn or "7.6.5"),
        )

    def apply(self, edition, status=0, **stack):
        self.write_stack(edition, **stack)
        return self.gpurig.apply(self.host.name, status=status)

    def run(self, verb, status=0):
        """Run `rollback`, `remove` or `gc`."""
        return self.gpurig.back(verb, self.host.name, "--prefix", self.path, status=status)

    def run_in_toolkit(self, script):
        return self.host.ssh(f"set -e; cd {shlex.quote(self.toolkit)}; {script}")

    def find_files(self, name):
        """Return the paths below the prefix, hidden directories and backups included, that have this name."""
        return sorted(self.host.ssh(f"find {shlex.quote(self.path)} -name {shlex.quote(name)}").splitlines())
