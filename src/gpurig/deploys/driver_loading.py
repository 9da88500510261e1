"""Gets the installed module into the kernel: past nouveau, and through a reboot where it takes one."""

from collections.abc import Generator, Iterator
from functools import partial
from typing import Any

from gpurig.deploys.driver_state import DriverState, state_of
from gpurig.deploys.site import ROOT, Site
from gpurig.engine.session import SYSTEM_WORKDIR, Session, current
from gpurig.engine.steps import Step
from gpurig.errors import HostError
from gpurig.facts.kernels import InitramfsProbe, KernelsProbe
from gpurig.facts.paths import PathProbe
from gpurig.facts.probe import Probe
from gpurig.operations.files import File
from gpurig.operations.jobs import Job
from gpurig.operations.reboot import reboot_or_report
from gpurig.report import Change
from gpurig.resolve.target import Driver
from gpurig.script import call, lines
from gpurig.templating import render

BLACKLIST = "/etc/modprobe.d/gpurig-nouveau.conf"
_DRACUT = "/etc/dracut.conf.d/gpurig.conf"
_STAMPS = f"{SYSTEM_WORKDIR}/initramfs"


def probes(site: Site) -> list[Probe[Any]]:
    files = [BLACKLIST, *[_DRACUT] * (site.platform.manager == "dnf")]
    # Usually these are the kernels that need a module; if not, that costs a round trip.
    return [*(PathProbe(file, user="root") for file in files), _images(site.kernels)]


def _images(releases: tuple[str, ...]) -> InitramfsProbe:
    return InitramfsProbe(BLACKLIST, _STAMPS, releases, user="root")


def keep_nouveau_out(session: Session, site: Site, state: DriverState) -> Iterator[Step]:
    yield from (written := [*File(BLACKLIST, render("nouveau.conf"), ROOT).steps(session)])
    if site.platform.manager == "dnf":
        yield from File(_DRACUT, render("dracut.conf", file=BLACKLIST), ROOT).steps(session)
    for kernel, is_current in session.observe(_images(state.releases)).items():
        if written or not is_current:
            change = Change(site.platform.initramfs.format(kernel), "rebuild", "it would still load nouveau")
            yield Job(change, call("initramfs_rebuild", kernel, BLACKLIST, _STAMPS), "root")


def return_to_nouveau(session: Session, site: Site, state: DriverState) -> Iterator[Step]:
    if session.observe(PathProbe(BLACKLIST, user="root")).kind:
        kernels = session.observe(_images(tuple(each.release for each in session.observe(KernelsProbe()))))
        # An empty file keeps nothing out, and it marks the work as unfinished until the images are rebuilt.
        rebuilds = [call("initramfs_rebuild", kernel, "", _STAMPS) for kernel in kernels]
        script = lines(call("truncate", "-s0", BLACKLIST), *rebuilds, call("rm", "-f", _DRACUT, BLACKLIST))
        yield Job(Change(BLACKLIST, "remove", "without NVIDIA's driver, nouveau may load"), script, "root")
    if loaded := state.system.loaded_driver:
        yield from reboot_or_report(session, f"Module {loaded} is still loaded.")


def load(
    session: Session, site: Site, state: DriverState, driver: Driver, coming: str | None
) -> Generator[Step, None, bool]:
    """`coming` is the version that a swap is about to install. Returns whether the driver will be running."""
    system, version = state.system, coming or state.version
    loaded = system.loaded_driver
    if system.nouveau_loaded:
        evidence = "nouveau is still loaded."
    elif loaded and loaded != version:
        evidence = f"Module {loaded} is loaded, but {version} is installed."
    elif loaded and system.loaded_modules not in (None, driver.modules):
        evidence = f"The {system.loaded_modules} module is loaded, but the {driver.modules} one is installed."
    elif loaded:
        return bool(system.gpus)
    elif system.kernel not in state.releases and (system.gpus or system.kernel in site.kernels):
        evidence = f"The running kernel, {system.kernel}, has no module."
    else:
        if system.gpus:
            yield Step(Change("nvidia module", "load", "the host has a GPU"), "modprobe nvidia", "root")
        return bool(system.gpus)
    yield from (steps := reboot_or_report(session, evidence, partial(_check_next_boot, site)))
    return bool(steps and system.gpus)


def _check_next_boot(site: Site) -> None:
    """Looks afresh: a kernel may have been installed while the module was built."""
    session = current()
    state = state_of(session, site, afresh=True)
    kernel = state.booting
    if not kernel.module or kernel.damaged:
        fault = "has no whole NVIDIA module"
    elif kernel.module != state.files.library:
        fault = f"has module {kernel.module}, while the library is {state.files.library}"
    elif state.secure_boot and not state.secure_boot.admits(kernel):
        fault = "has a module that Secure Boot would refuse"
    elif not all(session.look_again(_images((kernel.release,))).values()):
        fault = "has an initramfs that would load nouveau"
    else:
        session.shell.run(call("module_loadable", kernel.release), "root").or_fail(f"boot {kernel.release}")
        session.doing(f"kernel {kernel.release} will boot, and has a loadable module {kernel.module}")
        return
    raise HostError(
        f"The host was not rebooted: {kernel.release}, the kernel that would boot, {fault}. Apply again."
    )
