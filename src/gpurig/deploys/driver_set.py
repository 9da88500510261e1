"""The driver's packages or runfile, and its modules: installing, swapping, mending and removing them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gpurig.deploys import nvidia_repos
from gpurig.deploys.driver_state import DriverState
from gpurig.deploys.site import Site
from gpurig.engine.session import SYSTEM_WORKDIR, Session
from gpurig.engine.steps import Step
from gpurig.errors import ImpossibleStack
from gpurig.facts.kernels import Kernel
from gpurig.operations.downloads import Downloads
from gpurig.operations.jobs import Job
from gpurig.platforms.base import Extras
from gpurig.report import Change
from gpurig.resolve.target import Driver
from gpurig.script import call
from gpurig.sources import nvidia_drivers
from gpurig.sources.nvidia import DRIVER_LICENCE
from gpurig.stack import model
from gpurig.versions import numbers, within

NAME = "nvidia driver"
_METHODS = {"distro": "the distribution's packages", "repo": "NVIDIA's repository", "nvidia": "a runfile"}


@dataclass(frozen=True)
class DriverSet:
    session: Session
    site: Site
    state: DriverState
    driver: Driver
    wanted: model.Driver

    def misfit(self) -> str | None:
        """Why the installed driver cannot stay. One that fits stays, wherever it came from."""
        state, files = self.state, self.state.files
        if not state.version:
            return "none is installed"
        if not within(state.version, self._asked) or state.modules not in (None, self.driver.modules):
            return f"{describe(state)} is installed"
        if broken := [name for name, package in files.packages.items() if not package.whole]:
            return f"the installation of {broken[0]} did not finish"
        if files.library not in (None, state.version):
            return f"its library is {files.library}, but its module {state.version}"
        if files.runfile and files.packages and self.driver.source != "installed":
            return "a runfile was installed over packages"
        if state.version not in files.sources and (bare := [k for k in state.kernels if not k.module]):
            return f"kernel {bare[0].release} has no module, and DKMS has no source to build one"
        return None

    @property
    def version(self) -> str:
        """What a swap installs: a branch stands for its newest release."""
        return self.driver.version or (self.driver.release if self.driver.source == "nvidia" else self._asked)

    @property
    def signed(self) -> bool:
        """Whether the modules come ready and signed from the distribution, so that DKMS is not needed."""
        state = self.state
        if not self.site.platform.signs_modules or self.driver.source != "distro":
            return False
        locked_out = state.secure_boot and not state.secure_boot.key_enrolled
        return bool(locked_out or self._prebuilt()) and numbers(state.system.os_version) >= (18,)

    def unbuilt(self) -> dict[Kernel, str]:
        """The kernels whose module DKMS must build, and why."""
        state, reasons = self.state, {}
        for kernel in state.kernels:
            if kernel.module != state.version:
                reasons[kernel] = f"it is still {kernel.module}" if kernel.module else "this kernel has none"
            elif kernel.damaged:
                reasons[kernel] = f"{kernel.damaged} is missing or altered"
            elif self._refused(kernel):
                reasons[kernel] = "Secure Boot does not know the key that signed it"
        return reasons

    def swap(self, reason: str) -> Iterator[Step]:
        state, driver, site = self.state, self.driver, self.site
        if driver.source == "installed" or (state.anything and not state.files.method):
            raise ImpossibleStack(
                f"The driver must be replaced: {reason}. gpurig cannot, since "
                + (
                    "no source here offers that branch."
                    if state.files.method
                    else "it is not from packages or a runfile."
                )
                + " Ask for another version, remove that driver, or leave [driver] out."
            )
        runfile = None
        if driver.source == "nvidia":
            runfile = nvidia_drivers.runfile(
                self.wanted, self.version, site.system.arch, site.stack.mirrors.drivers
            )
        display = state.system.display_server if self.wanted.display is None else self.wanted.display
        names = () if runfile else self._prebuilt() or self._names(driver, display)
        yield from nvidia_repos.of_driver(self.session, site, driver.source)
        if not self.signed:
            yield from self._headers(("dkms", "gcc", "make"))
        old = _packages(state)
        change = Change(
            NAME,
            "replace" if state.anything else "install",
            f"{self.version}, {driver.modules}, from {_METHODS[driver.source]}: {reason}",
            "\n".join([*(f"-{name}" for name in old), *(f"+{name}" for name in names)]),
            DRIVER_LICENCE,
            runfile.size if runfile else 0,
        )
        downloads = Downloads(f"{SYSTEM_WORKDIR}/cache", (runfile,)) if runfile else None
        script = call(
            "driver_swap",
            *(site.platform.manager, driver.source, self.version, driver.modules),
            *(" ".join(state.releases), " ".join(old), downloads.paths()[0] if downloads else ""),
            "with display" if display else "",
            *names,
        )
        yield Job(change, script, "root", downloads, disturbs=(), reloads_systemd=True)

    def keep_up(self) -> Iterator[Step]:
        state, manager = self.state, self.site.platform.manager
        assert state.version
        parts, method = self._parts_to_mend(), state.files.method or ""
        if parts or (method == self.driver.source and self._own_names()):
            yield from nvidia_repos.of_driver(self.session, self.site, method)
        if state.version in state.files.sources:
            yield from self._headers(())
        if parts:
            change = Change(
                f"packages {' '.join(parts)}", "install", "; ".join(parts.values()), "", DRIVER_LICENCE
            )
            yield Job(
                change,
                call("driver_mend", manager, method, state.version, self.driver.modules, *parts),
                "root",
                reloads_systemd=True,
            )
        for kernel, reason in self.unbuilt().items():
            arguments = (manager, kernel.release, state.version, self.driver.modules)
            script = call("module_build", *arguments, *["afresh"] * self._refused(kernel))
            # It installs the kernel's compiler if that is missing.
            yield Job(
                Change(f"nvidia module for {kernel.release}", "build", reason),
                script,
                "root",
                reloads_systemd=True,
            )
        loose = [name for name, package in state.files.packages.items() if not package.held]
        if loose or parts:
            reason = f"{loose[0]} is not held" if loose else "an upgrade must not split library and module"
            yield Job(Change("driver packages", "hold", reason), call("driver_hold", manager), "root")

    @property
    def _asked(self) -> str:
        return self.driver.version or self.driver.branch

    def _refused(self, kernel: Kernel) -> bool:
        state = self.state
        runs = kernel.release == state.system.kernel and state.system.loaded_driver == kernel.module
        # The kernel may trust keys that the firmware does not list, as a loaded module shows.
        trusted = [each.signature for each in state.kernels if each.release == state.system.kernel]
        proven = runs or (state.system.loaded_driver and kernel.signature and kernel.signature in trusted)
        return bool(
            state.secure_boot and kernel.module and not proven and not state.secure_boot.admits(kernel)
        )

    def _names(self, driver: Driver, display: bool) -> tuple[str, ...]:
        cards = bool(self.state.system.gpus or self.site.stack.gpus)
        extras = Extras(display, self.wanted.persistence and cards, self.state.releases * self.signed)
        return self.site.platform.driver_packages(driver, extras)

    def _own_names(self) -> tuple[str, ...]:
        """The packages that gpurig would have installed. None if the host's are another selection."""
        files = self.state.files
        if files.method not in ("distro", "repo"):
            return ()
        as_installed = replace(self.driver, source="repo" if files.method == "repo" else "distro")
        names = self._names(as_installed, bool(self.wanted.display))
        return names if names[0] in files.packages else tuple(name for name in names if "fabric" in name)

    def _prebuilt(self) -> tuple[str, ...]:
        """Where Ubuntu's ready-made modules fit: a package that has the driver's version, and theirs."""
        state = self.state
        stems = [
            found[0]
            for name in state.files.packages
            if (found := re.match(r"linux-modules-nvidia-.*-(?=\d+\.)", name))
        ]
        common = [name for name in state.files.packages if name.startswith("nvidia-kernel-common-")]
        if not (
            stems
            and common
            and within(state.version or "", self._asked)
            and state.modules == self.driver.modules
        ):
            return ()
        return (common[0], *(f"{stems[0]}{release}" for release in state.releases))

    def _parts_to_mend(self) -> dict[str, str]:
        files, version = self.state.files, self.state.version
        there = self.session.observe(self.site.platform.packages_probe())
        parts = {name: f"{name} is missing" for name in self._own_names() if name not in there}
        for name, package in files.packages.items():
            if package.damaged:
                parts[name] = f"{package.damaged} is missing or altered"
            elif re.search("fabric|nscq", name) and package.version != version:
                parts[name] = f"{name} is {package.version}, and works only with a driver of that version"
        return parts

    def _headers(self, tools: tuple[str, ...]) -> Iterator[Step]:
        """They come first: without them the driver's packages install, build nothing, and report success."""
        platform, state = self.site.platform, self.state
        installed = self.session.observe(platform.packages_probe())
        names = [platform.headers_of(kernel.release) for kernel in state.kernels if not kernel.headers]
        others = (*platform.future_headers(state.releases, installed), *tools)
        if names := names + [name for name in others if name not in installed]:
            change = Change(f"packages {' '.join(names)}", "install", "DKMS needs them to build the module")
            yield Job(change, call("headers_install", platform.manager, *names), "root", reloads_systemd=True)


def removal(session: Session, site: Site, state: DriverState) -> Iterator[Step]:
    if state.anything and not state.files.method:
        raise ImpossibleStack(
            f"gpurig cannot remove {describe(state)}: it is not from packages or a runfile."
        )
    if state.anything:
        old = _packages(state)
        change = Change(
            NAME, "remove", f"{describe(state)} is installed", "\n".join(f"-{name}" for name in old)
        )
        yield Job(
            change,
            call("driver_remove", site.platform.manager, " ".join(old)),
            "root",
            disturbs=(),
            reloads_systemd=True,
        )


def describe(state: DriverState) -> str:
    method = _METHODS.get(state.files.method or "")
    return ", ".join(
        filter(None, [state.version or "part of a driver", state.modules, method and f"from {method},"])
    )


def _packages(state: DriverState) -> list[str]:
    return [*state.files.packages, *state.files.tools]
