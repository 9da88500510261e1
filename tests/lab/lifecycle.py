"""The stacks of the model-based test, and assertions about a host that use nothing of gpurig's."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.lab import standins
from tests.lab.hosts import wait_until


@dataclass(frozen=True)
class Toolkit:
    version: str
    edition: str
    cudnn: str | None = None


@dataclass(frozen=True)
class ModelStack:
    toolkits: tuple[Toolkit, ...] = ()
    bazel: str | None = None
    has_modulefiles: bool = False

    def list_trees(self, prefix):
        bazel = [f"{prefix}/lib/gpurig/bazel-{self.bazel}"] if self.bazel else []
        return {*(f"{prefix}/cuda-{toolkit.version}" for toolkit in self.toolkits), *bazel}


STACKS = {
    "a": ModelStack((Toolkit("11.8", "a", "8.2.1"),), "6.4.0", has_modulefiles=True),
    "b": ModelStack((Toolkit("11.8", "b", "8.9.7"),), "6.5.0"),
    "c": ModelStack((Toolkit("12.2", "c"),), has_modulefiles=True),
    "d": ModelStack((Toolkit("12.2", "c"), Toolkit("11.8", "a", "8.9.7"))),
    "e": ModelStack(bazel="6.4.0"),
}


def write_stack(directory, name, prefix):
    """Write the stack `name` for `prefix` and its archives into `directory`. Return the stack's path."""
    path, stack = directory / f"{name}{prefix.replace('/', '-')}.toml", STACKS[name]
    if path.exists():
        return path

    def write_archive(file_name, content):
        (directory / file_name).write_bytes(content)
        return f'archive = "{file_name}"'

    text = [f'prefix = "{prefix}"', f"profile.modulefiles = {str(stack.has_modulefiles).lower()}"]
    if stack.bazel:
        archive = write_archive(f"bazel-{stack.bazel}", standins.bazel(stack.bazel))
        text.append(f'bazel = {{ version = "{stack.bazel}", {archive} }}')
    for toolkit in stack.toolkits:
        extra = {"edition": toolkit.edition, f"only-in-{toolkit.edition}/file": ""}
        archive = write_archive(f"toolkit-{toolkit.edition}", standins.toolkit(toolkit.version, extra=extra))
        text.append(f'[[cuda]]\nversion = "{toolkit.version}"\ncompiler = false\n{archive}')
        if toolkit.cudnn:
            archive = write_archive(f"cudnn-{toolkit.cudnn}", standins.cudnn(toolkit.cudnn))
            text.append(f'cudnn = {{ version = "{toolkit.cudnn}", {archive} }}')
    path.write_text("\n".join(text))
    return path


class HostView:
    """A running host's files, with its mounts, and its processes. It needs no SSH connection."""

    def __init__(self, host):
        self._pid = host.first_process
        self._root = Path(f"/proc/{self._pid}/root")

    def get_path(self, path):
        return self._root / path.lstrip("/")

    def read_text(self, path):
        return self.get_path(path).read_text() if self.get_path(path).is_file() else ""

    def glob(self, pattern):
        return {f"/{path.relative_to(self._root)}" for path in self._root.glob(pattern.lstrip("/"))}

    def run(self, script):
        command = ["nsenter", "--target", self._pid, "--mount", "--pid", "sh", "-c", script]
        result = subprocess.run(
            command, capture_output=True, text=True, env={"PATH": os.defpath + ":/usr/sbin"}
        )
        assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout

    def kill_jobs(self):
        for path in self.glob("/proc/[0-9]*/environ"):
            self.run(f"! grep -qs GPURIG_JOB= {path} || kill -KILL {path.split('/')[2]} 2>/dev/null || :")

    def wait_until_idle(self):
        """Wait until only the first process and the listening sshd are left."""
        wait_until(lambda: sum(entry.isdigit() for entry in os.listdir(self._root / "proc")) <= 2)  # noqa: PTH208

    def list_trees(self, prefix):
        patterns = (f"{prefix}/cuda-*/edition", f"{prefix}/cuda-*/bin/nvcc", f"{prefix}/lib/gpurig/*/bazel")
        return {
            re.sub("/(edition|bin/nvcc|bazel)$", "", path)
            for pattern in patterns
            for path in self.glob(pattern)
        }

    def assert_has_stack(self, prefix, stack, *, is_system_wide):
        commands, expected = [], []

        def expect(command, output):
            commands.append(f'echo "$({command} 2>&1)"')
            expected.append(output)

        for toolkit in stack.toolkits:
            path = f"{prefix}/cuda-{toolkit.version}"
            expect(f"cat {path}/edition", toolkit.edition)
            expect(f"echo {path}/only-in-*/file", f"{path}/only-in-{toolkit.edition}/file")
            expect(f"{path}/bin/nvcc -V | grep -o 'release [0-9.]*'", f"release {toolkit.version}")
            if toolkit.cudnn:
                library = f"{path}/lib64/libcudnn.so.{toolkit.cudnn}"
                expect(
                    f"echo {path}/lib64/libcudnn.so.*.*; readlink -e {path}/lib64/libcudnn.so",
                    f"{library}\n{library}",
                )
            if is_system_wide:
                expect(f"ldconfig -p | grep -c '=> {path}/lib64/libcudart.so'", "1")
            if stack.has_modulefiles:
                expect(f"grep -c {path} {prefix}/share/modulefiles/cuda/{toolkit.version}.lua", "1")
        if stack.toolkits:
            expect(f"readlink {prefix}/cuda", f"{prefix}/cuda-{stack.toolkits[0].version}")
            lookup = f"echo $PATH | tr : '\\n' | grep -cx {prefix}/cuda/bin"
            expect(f"runuser -l ops -c {shlex.quote(lookup)}", "1")
        if stack.bazel:
            expect(f"{prefix}/bin/bazel --version", f"bazel {stack.bazel}")
        assert self.run("\n".join(commands)).splitlines() == "\n".join(expected).splitlines()

    def assert_no_dangling_references(self, prefix):
        trees = self.list_trees(prefix)
        for link in (f"{prefix}/cuda", f"{prefix}/bin/bazel"):
            if self.get_path(link).is_symlink():
                assert str(self.get_path(link).readlink()).removesuffix("/bazel") in trees
        if "CUDA_HOME" in self.read_text(f"{prefix}/etc/gpurig/profile.sh"):
            assert self.get_path(f"{prefix}/cuda").is_symlink()
        files = ["/etc/ld.so.conf.d/gpurig.conf", *self.glob(f"{prefix}/share/modulefiles/cuda/*")]
        text = "".join(map(self.read_text, files)) + self.run("ldconfig -p")
        assert set(re.findall(rf"{prefix}/cuda-[\d.]+", text)) <= trees

    def assert_is_removed(self, prefix):
        assert self.list_trees(prefix) == set()
        assert self.glob(f"{prefix}/etc/gpurig/*") | self.glob(f"{prefix}/cuda-*/lib64/libcud*") == set()
        assert f"{prefix}/" not in self.read_text("/home/ops/.bashrc") + self.read_text(
            "/home/ops/.bash_profile"
        )
        self.assert_no_dangling_references(prefix)
