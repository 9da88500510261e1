"""All that is seen of one host, as the SSH user and in a few round trips."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from gpurig.catalog import tables
from gpurig.deploys.cudnn_overlay import CudnnIn
from gpurig.deploys.site import expand
from gpurig.engine.session import Session
from gpurig.engine.shell import Login
from gpurig.facts.boot import DefaultKernelProbe, SecureBoot, SecureBootProbe
from gpurig.facts.dpkg import Package
from gpurig.facts.drivers import DriverFiles, DriverProbe, GpuUsersProbe
from gpurig.facts.kernels import Kernel, KernelsProbe, running_and_next
from gpurig.facts.paths import PathProbe
from gpurig.facts.receipts import Receipt, ReceiptProbe
from gpurig.facts.system import Service, ServiceProbe, System, SystemProbe
from gpurig.inspection.builds import BazelProbe, Builds, BuildsProbe
from gpurig.inspection.docker import Docker, DockerProbe
from gpurig.inspection.hardware import Hardware, HardwareProbe, Slot
from gpurig.inspection.installs import Install, Installs, InstallsProbe, Which
from gpurig.inspection.libraries import Cache, CacheProbe, FolderProbe, Loader
from gpurig.inspection.modules import ModuleCare, ModuleCareProbe
from gpurig.inspection.pythons import PythonEnv, PythonsProbe
from gpurig.inspection.smi import Smi, SmiProbe
from gpurig.inspection.startup import Startup, StartupProbe, Variables
from gpurig.platforms import platform_of
from gpurig.resolve.machine import Machine
from gpurig.resolve.site import Site
from gpurig.stack.model import Stack

INSTALLER_LOG = "/tmp/cuda-installer.log"
CUDA_HOMES = ("CUDA_HOME", "CUDA_ROOT", "CUDA_PATH")


@dataclass(frozen=True)
class Base:
    """The cards and their driver."""

    system: System
    hardware: Hardware
    smi: Smi
    kernels: tuple[Kernel, ...]  # the running one and the one that will boot
    files: DriverFiles
    care: ModuleCare
    secure_boot: SecureBoot | None
    fabric_manager: Service | None
    cache: Cache

    @property
    def slots(self) -> list[Slot]:
        return [slot for slot in self.hardware.slots if not slot.lent]

    @property
    def cards(self) -> tuple[str, ...]:
        """PCI ids, or nvidia-smi's names where the bus is hidden, as under WSL."""
        if self.hardware.slots:
            return tuple(slot.pci_id for slot in self.slots)
        return self.system.gpus or tuple(gpu.name for gpu in self.smi.gpus)

    @property
    def module(self) -> Kernel | None:
        """The kernel whose module speaks for the disk: the running one, if it has any."""
        built = [kernel for kernel in self.kernels if kernel.module]
        return max(built, key=lambda kernel: kernel.release == self.system.kernel, default=None)

    @property
    def driver(self) -> str | None:
        on_disk = self.module.module if self.module else None
        return self.system.loaded_driver or self.smi.driver or on_disk or self.files.library

    @property
    def flavour(self) -> str | None:
        return self.module.modules if self.module else self.system.loaded_modules

    @property
    def site(self) -> Site:
        """This host as the catalog's rules take it."""
        system = self.system
        machine = Machine(
            system.os, system.os_version, system.arch, system.glibc, self.cards, self.driver, self.flavour
        )
        return Site(Stack(), machine, tables.load(), self.driver, f"the host has driver {self.driver}")


@dataclass(frozen=True)
class Bazel:
    file: str
    version: str | None


@dataclass(frozen=True)
class Picture:
    base: Base
    login: Login
    startup: Startup
    variables: Variables
    nvcc: str | None  # the one that the user's shell would run
    homes: Mapping[str, str | None]  # CUDA_HOME and its like -> the real folder
    installs: Installs
    receipts: Mapping[str, tuple[Receipt, Receipt]]  # toolkit -> its own and its cuDNN's
    loader: Loader
    envs: tuple[PythonEnv, ...]
    bazel: Bazel | None
    builds: Builds
    packages: Mapping[str, Package]
    docker: Docker
    docker_runtime: str | None  # the file of the runtime that its settings name
    installer_log_owner: str | None
    gpu_users: Sequence[str]

    @property
    def toolkit(self) -> Install | None:
        """The one that the user gets without asking."""
        toolkits = self.installs.toolkits
        chosen = [each for each in toolkits if self.nvcc == f"{each.real}/bin/nvcc"]
        return next(iter(chosen or toolkits), None)


def base_of(session: Session) -> Base:
    session.shell.load("inspection")
    session.expect([SystemProbe(), HardwareProbe(), SmiProbe(), CacheProbe()])
    session.expect([KernelsProbe(), DefaultKernelProbe(), SecureBootProbe()])
    see, system = session.observe, session.observe(SystemProbe())
    kernels = running_and_next(see(KernelsProbe()), system.kernel, see(DefaultKernelProbe()))
    files, care = DriverProbe(platform_of(system).manager), ModuleCareProbe(tuple(k.release for k in kernels))
    session.expect([files, care])
    return Base(
        system=system,
        hardware=see(HardwareProbe()),
        smi=see(SmiProbe()),
        kernels=kernels,
        files=see(files),
        care=see(care),
        secure_boot=see(SecureBootProbe()),
        fabric_manager=see(ServiceProbe("nvidia-fabricmanager")) if system.nvswitch else None,
        cache=see(CacheProbe()),
    )


def loader_of(session: Session, folders: Iterable[str]) -> Loader:
    """It knows these folders, and those in which its cache has CUDA libraries."""
    cache = session.observe(CacheProbe())
    probes = [FolderProbe(path) for path in dict.fromkeys([*folders, *cache.folders])]
    session.expect(probes)
    return Loader(cache, {probe.path: session.observe(probe) for probe in probes})


def picture_of(session: Session, look_in: Sequence[str] = ()) -> Picture:
    """`look_in` names folders that hold toolkits, environments or checkouts, besides the usual places."""
    see, login = session.observe, session.shell.login
    look_in = [expand(folder, login) for folder in look_in]
    builds, log = BuildsProbe(tuple(look_in)), PathProbe(INSTALLER_LOG, most_bytes=0)
    session.expect([StartupProbe(), DockerProbe(), GpuUsersProbe(), builds, log])
    base, startup, docker = base_of(session), see(StartupProbe()), see(DockerProbe())
    variables = Variables({**startup.inherited, **login.environment}).after(startup.assignments)

    path, platform = ":".join(variables.folders("PATH")), platform_of(base.system)
    homes = {name: FolderProbe(folder) for name in CUDA_HOMES for folder in variables.folders(name)}
    named = [*variables.folders("PATH"), *variables.folders("LD_LIBRARY_PATH"), *base.cache.configured]
    parents = [folder.rpartition("/")[0] for folder in named if folder.endswith(("/bin", "/lib64"))]
    hints = [*look_in, *(home.path for home in homes.values()), *filter(None, parents)]
    installs = InstallsProbe(tuple(dict.fromkeys(hints)))
    nvcc, bazel, runtime = Which("nvcc", path), Which("bazel", path), Which(docker.runtime or "runc", path)
    packages = [platform.packages_probe()] if platform.manager else []
    session.expect([installs, nvcc, bazel, runtime, *homes.values(), *packages])

    toolkits = see(installs).toolkits
    prefixes = [toolkit.path.rpartition("/")[0] for toolkit in toolkits if toolkit.managed]
    pythons = PythonsProbe(tuple(dict.fromkeys([*look_in, *prefixes])))
    receipts = {
        toolkit.path: (ReceiptProbe(toolkit.path), ReceiptProbe(toolkit.path, CudnnIn.receipt_folder))
        for toolkit in toolkits
    }
    session.expect([pythons, *(*pair for pair in receipts.values())])
    bazel_file = see(bazel)
    own_bazel = Bazel(bazel_file, see(BazelProbe(bazel_file))) if bazel_file else None

    envs = see(pythons)
    paths = [variables, *(variables.after(env.activation) for env in envs)]
    folders = [toolkit.libraries for toolkit in toolkits if toolkit.libraries]
    folders += [*each.folders("LD_LIBRARY_PATH") for each in paths]
    return Picture(
        base=base,
        login=login,
        startup=startup,
        variables=variables,
        nvcc=see(nvcc),
        homes={name: see(probe).real for name, probe in homes.items()},
        installs=see(installs),
        receipts={toolkit: (see(own), see(cudnn)) for toolkit, (own, cudnn) in receipts.items()},
        loader=loader_of(session, [*folders, *base.cache.configured]),
        envs=envs,
        bazel=own_bazel,
        builds=see(builds),
        packages=see(packages[0]) if packages else {},
        docker=docker,
        docker_runtime=see(runtime),
        installer_log_owner=see(log).owner,
        gpu_users=see(GpuUsersProbe()),
    )
