"""The operating system, its cards, its commands and its accounts."""

from dataclasses import dataclass

from gpurig.facts.probe import Probe, fields, records


@dataclass(frozen=True)
class System:
    os: str
    os_version: str
    codename: str
    like: tuple[str, ...]
    arch: str
    kernel: str
    glibc: str | None
    gpus: tuple[str, ...]
    loaded_driver: str | None
    nouveau_loaded: bool
    shells: frozenset[str]
    loaded_modules: str | None = None  # "open" or "proprietary"
    nvswitch: bool = False
    display_server: bool = False
    guest_of: str | None = None  # "WSL" or "a container": the kernel, and so the driver, is someone else's
    os_build: str = ""  # of macOS
    identity: str = ""  # the same for two logins to one running machine

    @property
    def is_mac(self) -> bool:
        return self.os == "macos"


@dataclass(frozen=True)
class SystemProbe(Probe[System]):
    about = "the system's description"
    function = "probe_system"

    def read(self, output: str) -> System:
        one, many = fields(output), records(output)
        kernel, arch = one["uname"].split()
        # A container with a kernel image of its own is a machine's file tree that is being prepared.
        container = "container" in one and "image" not in one
        wsl = "wsl" in one or "microsoft" in kernel.lower()
        return System(
            os=one.get("os", "unknown"),
            os_version=one.get("os_version", ""),
            codename=one.get("codename", ""),
            like=tuple(one.get("like", "").split()),
            arch="aarch64" if arch == "arm64" else arch,
            kernel=kernel,
            glibc=one.get("glibc"),
            gpus=tuple(many.get("gpu", ())),
            loaded_driver=one.get("version"),
            nouveau_loaded="nouveau" in one,
            shells=frozenset(many.get("shell", ())),
            loaded_modules=("proprietary" if "P" in one["taint"] else "open") if "taint" in one else None,
            nvswitch="nvswitch" in one,
            display_server="display" in one,
            guest_of="WSL" if wsl else "a container" if container else None,
            identity=one.get("identity", ""),
            os_build=one.get("os_build", ""),
        )


@dataclass(frozen=True)
class MissingTools(Probe[tuple[str, ...]]):
    commands: tuple[str, ...]
    about = "the list of commands"
    function = "probe_tools"

    def read(self, output: str) -> tuple[str, ...]:
        return tuple(output.splitlines())


@dataclass(frozen=True)
class Account:
    home: str
    shell: str


@dataclass(frozen=True)
class AccountProbe(Probe[Account | None]):
    name: str

    about = "the account {0}"
    function = "probe_account"

    def read(self, output: str) -> Account | None:
        if not output:
            return None
        home, shell = output.rstrip("\n").split(":")[-2:]
        return Account(home.rstrip("/"), shell.rpartition("/")[2])


@dataclass(frozen=True)
class GccProbe(Probe[str | None]):
    about = "gcc's version"
    function = "probe_gcc"

    def read(self, output: str) -> str | None:
        return output.strip() or None


@dataclass(frozen=True)
class Service:
    known: bool
    enabled: bool
    active: bool
    masked: bool  # by an administrator


@dataclass(frozen=True)
class ServiceProbe(Probe[Service | None]):
    """None on a host without systemd."""

    name: str

    about = "the service {0}"
    function = "probe_service"

    def read(self, output: str) -> Service | None:
        found = fields(output)
        if "LoadState" not in found:
            return None
        return Service(
            known=found["LoadState"] != "not-found",
            enabled=found.get("UnitFileState") in ("enabled", "static", "generated"),
            active=found["ActiveState"] == "active",
            masked=found.get("UnitFileState") == "masked",
        )
