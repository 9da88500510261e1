"""How a build runs Bazel: its own output, the kept dependencies, and the remote cache and executor."""

import os
from dataclasses import dataclass

from gpurig.deploys.builds.project import given_file
from gpurig.deploys.builds.workshop import Workshop
from gpurig.errors import InputError
from gpurig.onhost.urls import Url
from gpurig.script import call, lines
from gpurig.sources.download import Download
from gpurig.stack.builds import Builds, FromEnvironment
from gpurig.templating import render
from gpurig.versions import numbers


@dataclass(frozen=True)
class BazelRun:
    workshop: Workshop
    program: str
    version: str

    @property
    def wanted(self) -> Builds:
        return self.workshop.site.stack.builds

    @property
    def repositories(self) -> str:
        """Beside the build trees, which may be deleted: what is here may be gone from its makers' servers."""
        return f"{self.workshop.site.state}/repositories"

    @property
    def dependencies(self) -> tuple[Download, ...]:
        return tuple(map(given_file, self.wanted.dependencies))

    @property
    def is_remote(self) -> bool:
        return asks_for_remote(self.wanted) and self._since("1.0")

    @property
    def executes_remotely(self) -> bool:
        return self.is_remote and bool(self.wanted.remote_executor)

    def set_up(self) -> str:
        site = self.workshop.site
        fetching = [f"--{'' if self._since('0.13') else 'experimental_'}repository_cache={self.repositories}"]
        fetching += [f"--distdir={self.repositories}/distdir"] * self._since("0.17")
        startup = [
            f"--output_user_root={self.workshop.folder}/output",
            *["--nohome_rc"] * self._since("0.19"),
        ]
        return lines(
            call("mkdir", "-p", f"{self.repositories}/distdir"),
            *(
                call("bazel_dependency", site.cached(f), f.sha256, f.name, self.repositories)
                for f in self.dependencies
            ),
            call(
                "bazel_command",
                render("build/bazel.sh", program=self.program, startup=startup, fetching=fetching),
            ),
        )

    def connect(self) -> str:
        if not self.is_remote:
            return call("rm", "-f", f"{self.workshop.folder}/remote.bazelrc")
        rc = "\n".join(f'build "{_escaped(option)}"' for option in remote_options(self.wanted))
        return call("bazel_remote", rc, "700" if has_credentials(self.wanted) else "755")

    def flags(self, toolchain: str) -> list[str]:
        # With --announce_rc, which TensorFlow sets, Bazel would print the credentials.
        flags = ["--color=no", "--curses=no", "--noannounce_rc"]
        flags.append("--progress_report_interval=5")  # by default the interval grows to minutes
        if self._since("1.0"):
            # Bazel does not see what is in a toolkit, so a shared cache would answer for another cuDNN.
            kinds = ["action_env", *["host_action_env"] * self._since("4.0")]
            flags += [f"--{kind}=GPURIG_TOOLCHAIN={toolchain}" for kind in kinds]
        if self.executes_remotely:
            flags += [f"--jobs={self.wanted.jobs or 100}", "--spawn_strategy=remote,local"]
        return flags

    def _since(self, version: str) -> bool:
        return numbers(self.version) >= numbers(version)


def asks_for_remote(wanted: Builds) -> bool:
    return bool(wanted.remote_cache or wanted.remote_executor)


def has_credentials(wanted: Builds) -> bool:
    addresses = filter(None, (wanted.remote_cache, wanted.remote_executor))
    return bool(wanted.remote_headers) or any(Url.parse(address).has_secrets for address in addresses)


def remote_options(wanted: Builds) -> list[str]:
    """A password leaves its address for a header, so that Bazel's messages about the address lack it."""
    options = [
        "--remote_download_outputs=all",
        f"--remote_upload_local_results={str(wanted.remote_upload).lower()}",
    ]
    headers = {name: _value(name, value) for name, value in wanted.remote_headers.items()}
    for option, address in (
        ("remote_cache", wanted.remote_cache),
        ("remote_executor", wanted.remote_executor),
    ):
        if address:
            url = Url.parse(address)
            options.append(f"--{option}={url.without_login}")
            if url.login:
                headers.setdefault("Authorization", url.authorization)
    if wanted.remote_instance:
        options.append(f"--remote_instance_name={wanted.remote_instance}")
    options += [
        f"--remote_default_exec_properties={key}={value}" for key, value in wanted.remote_properties.items()
    ]
    return [*options, *(f"--remote_header={name}={value}" for name, value in headers.items())]


def _value(header: str, given: str | FromEnvironment) -> str:
    if isinstance(given, str):
        return given
    value = os.environ.get(given.env, "").strip()
    if not value or not value.isprintable():
        raise InputError(
            f"builds.remote_headers.{header} comes from ${given.env}. Set that to one line of text."
        )
    return value


def _escaped(option: str) -> str:
    return option.replace("\\", "\\\\").replace('"', '\\"')
