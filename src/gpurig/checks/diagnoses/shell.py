"""What the SSH user's variables and start-up files get wrong."""

from collections.abc import Iterator

from gpurig.checks.picture import Picture
from gpurig.inspection.libraries import Loader
from gpurig.inspection.startup import Variables
from gpurig.report import Finding
from gpurig.resolve.order import agree

_LIBRARIES = "LD_LIBRARY_PATH"


def findings(picture: Picture) -> Iterator[Finding]:
    variables = picture.variables
    yield from empty_element(variables)
    yield from hidden_driver(variables, picture.loader, picture.base.files.library)
    yield from hidden_cards(variables, len(picture.base.cards))
    yield from _homes(picture)
    if file := picture.startup.hides_profile:
        evidence = f"{file} keeps bash from reading {picture.login.home}/.profile at login."
        fix = f"Add the line `[ -r ~/.profile ] && . ~/.profile` to {file}."
        yield Finding("profile-hidden", "warning", evidence, fix)


def empty_element(variables: Variables) -> Iterator[Finding]:
    value = variables.values.get(_LIBRARIES, "")
    if value and "" in value.split(":"):
        place = variables.place(_LIBRARIES, "")
        evidence = f"{_LIBRARIES} in {place} has an empty element ({value}): it means the current folder."
        fix = "Remove the stray colon. To extend the list, write FOLDER${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}."
        yield Finding("ld-path-empty-element", "warning", evidence, fix)


def hidden_driver(variables: Variables, loader: Loader, driver: str | None) -> Iterator[Finding]:
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        if not (found := loader.on_path(name, variables.folders(_LIBRARIES))):
            continue
        folder, library = found
        stub = "/stubs/" in library.file
        # NVIDIA's compatibility package brings a newer libcuda on purpose.
        if stub or (
            driver
            and "." in library.version
            and not agree(library.version, driver)
            and "/compat" not in library.file
        ):
            what = (
                "a stub, which is only for linking"
                if stub
                else f"{library.version}, and the driver is {driver}"
            )
            place = variables.place(_LIBRARIES, folder.path)
            evidence = f"{_LIBRARIES} in {place} gives programs {folder.path}/{name}: {what}."
            yield Finding(
                "driver-library-hidden", "error", evidence, f"Take {folder.path} out of {_LIBRARIES}."
            )


def hidden_cards(variables: Variables, cards: int) -> Iterator[Finding]:
    name = "CUDA_VISIBLE_DEVICES"
    if cards and (value := variables.values.get(name)) is not None:
        first = value.partition(",")[0].strip()
        if not first.startswith(("GPU-", "MIG-", "$")) and first not in map(str, range(cards)):
            evidence = f"{name} is {value!r} in {variables.place(name, value)}, which hides every card."
            yield Finding("gpus-hidden", "warning", evidence, "Unset it, unless that is meant.")


def _homes(picture: Picture) -> Iterator[Finding]:
    variables, dangling = picture.variables, dict(picture.installs.dangling)
    for name, real in picture.homes.items():
        value = variables.folders(name)[0]
        said = f"{name} in {variables.place(name, value)} is {value}"
        if real is None and value not in dangling:
            best = picture.toolkit.path if picture.toolkit else "a toolkit"
            yield Finding(
                "cuda-home-wrong",
                "error",
                f"{said}, which does not exist.",
                f"Set it to {best}, or make it a link to that.",
            )
            return
        known = {f"{toolkit.real}/bin/nvcc": toolkit for toolkit in picture.installs.toolkits}
        runs, meant = known.get(picture.nvcc or ""), known.get(f"{real}/bin/nvcc")
        if runs and meant and runs.version != meant.version:
            evidence = f"{said}, CUDA {meant.version}, but PATH leads to the nvcc of {runs}."
            yield Finding("nvcc-shadowed", "warning", evidence, f"Put {value}/bin first in PATH.")
            return
    if picture.toolkit and picture.toolkit.nvcc and not picture.nvcc:
        evidence = f"nvcc is not on the PATH of {picture.login.user}."
        yield Finding("nvcc-not-on-path", "info", evidence, f"Add {picture.toolkit.path}/bin to it.")
