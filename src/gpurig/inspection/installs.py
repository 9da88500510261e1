"""Every CUDA toolkit on a host, wherever it is and however it got there."""

from dataclasses import dataclass

from gpurig.facts.probe import Probe, fields


@dataclass(frozen=True)
class Install:
    path: str
    real: str  # with all links followed
    version: str  # "12.9"; empty if nothing in it tells
    label: str  # of gpurig's receipt
    managed: bool
    nvcc: str | None  # what it reports; empty: it does not run; None: there is none
    default: bool  # the `cuda` link beside it leads here
    libraries: str | None  # None: they are among the system's
    cudnn: str | None  # according to its header
    runfile: bool
    compat: bool  # it has libraries that let it run on an older driver
    compiler: tuple[str, str] | None  # the version and the path of the gcc that nvcc would start
    max_gcc: str | None  # according to its own header

    def __str__(self) -> str:
        return f"CUDA {self.version or 'of no known version'} in {self.path}"


def _install(found: dict[str, str]) -> Install:
    header = int(found.get("header") or 0)
    version, _, compiler = found.get("compiler", "").partition(" ")
    return Install(
        path=found["toolkit"],
        real=found["real"],
        version=found.get("version") or (f"{header // 1000}.{header % 1000 // 10}" if header else ""),
        label=found.get("label", ""),
        managed="managed" in found,
        nvcc=found.get("nvcc"),
        default="default" in found,
        libraries=found.get("libraries"),
        cudnn=found.get("cudnn") or None,
        runfile="runfile" in found,
        compat="compat" in found,
        compiler=(version, compiler) if version else None,
        max_gcc=found.get("max_gcc") or None,
    )


@dataclass(frozen=True)
class InstallProbe(Probe[Install]):
    path: str

    function = "probe_install"

    def read(self, output: str) -> Install:
        return _install(fields(output))


@dataclass(frozen=True)
class Installs:
    toolkits: tuple[Install, ...]  # those that a `cuda` link names come first
    dangling: tuple[tuple[str, str], ...]  # link, target
    links: tuple[str, ...]  # all that is called `cuda` and exists
    system_cudnn: str | None


@dataclass(frozen=True)
class InstallsProbe(Probe[Installs]):
    folders: tuple[str, ...]

    about = "the toolkits"
    function = "probe_installs"

    def read(self, output: str) -> Installs:
        blocks = [fields(block) for block in output.split("\n\n")]
        toolkits = [_install(block) for block in blocks if "toolkit" in block]
        return Installs(
            tuple(sorted(toolkits, key=lambda toolkit: not toolkit.default)),
            tuple({block["dangling"]: block["target"] for block in blocks if "dangling" in block}.items()),
            tuple(block["link"] for block in blocks if "link" in block),
            fields(output).get("system_cudnn") or None,
        )


@dataclass(frozen=True)
class Which(Probe[str | None]):
    command: str
    path: str

    about = "where {0} is"
    function = "probe_which"

    def read(self, output: str) -> str | None:
        return output.rstrip("\n") or None


@dataclass(frozen=True)
class InPlaceOf(Probe[str]):
    """What a shell with that PATH would run, in words, unless that is the file."""

    command: str
    file: str
    path: str

    about = "where {0} is"
    function = "probe_in_place_of"

    def read(self, output: str) -> str:
        return output.rstrip("\n")
