"""What stands in the way of builds and containers, and what is running on the cards."""

from collections.abc import Iterator

from gpurig.catalog import tables
from gpurig.catalog.rows import TestedBuild
from gpurig.checks.picture import Picture
from gpurig.inspection.docker import SETTINGS
from gpurig.report import Finding
from gpurig.versions import within

# What one compiler process of a TensorFlow build takes.
_MIB_PER_JOB = 2048
_COMPILERS = ("(cc1plus)", "(cicc)", "(ptxas)", "(clang")


def findings(picture: Picture) -> Iterator[Finding]:
    yield from _bazel(picture)
    yield from _memory(picture)
    yield from _docker(picture)
    if traps := [line for line in picture.base.hardware.log if "invalid opcode" in line and ".so" in line]:
        evidence = f"A library has used an instruction that this processor lacks: {traps[-1]}"
        yield Finding("wheel-needs-other-cpu", "warning", evidence, "Build it for this processor.")
    # Without root, only nvidia-smi shows the processes of other users.
    if users := list(dict.fromkeys(*gpu.processes for gpu in picture.base.smi.gpus)) or picture.gpu_users:
        evidence = f"The GPUs are in use by {', '.join(users)}."
        yield Finding("gpu-in-use", "info", evidence, "Let them finish before the driver is changed.")


def _bazel(picture: Picture) -> Iterator[Finding]:
    if not picture.bazel or not (have := picture.bazel.version):
        return
    for checkout in picture.builds.checkouts:
        rows = (
            row
            for row in tables.load().rows(TestedBuild)
            if checkout.series and within(row.version, checkout.series)
        )
        wanted = checkout.bazel or next((row.bazel for row in rows if row.bazel), "")
        if wanted and wanted != have:
            why = "by its .bazelversion" if checkout.bazel else f"as TensorFlow {checkout.series}"
            evidence = f"{checkout.path} takes Bazel {wanted}, {why}, and {picture.bazel.file} is {have}."
            yield Finding("bazel-unfit", "warning", evidence, f"Build it with Bazel {wanted}.")


def _memory(picture: Picture) -> Iterator[Finding]:
    hardware, builds = picture.base.hardware, picture.builds
    jobs = max(1, hardware.memory_mib // _MIB_PER_JOB)
    killed = [
        line for line in hardware.log if "Killed process" in line and any(name in line for name in _COMPILERS)
    ]
    short = builds.checkouts and hardware.memory_mib and jobs * 2 <= hardware.cores
    if (killed or short) and not builds.jobs_limited:
        evidence = f"Bazel starts {hardware.cores} compilers, and {hardware.memory_mib} MiB feed {jobs}."
        evidence += f" The kernel's log says: {killed[-1]}" if killed else ""
        yield Finding("build-memory-low", "warning", evidence, f"Put `build --jobs={jobs}` in ~/.bazelrc.")


def _docker(picture: Picture) -> Iterator[Finding]:
    docker = picture.docker
    if docker.damage:
        evidence = f"Docker cannot start with {SETTINGS}: {docker.damage}."
        yield Finding("docker-settings-damaged", "error", evidence, "Merge its parts into one JSON object.")
    elif docker.runtime is not None and not picture.docker_runtime:
        evidence = f"{SETTINGS} names the runtime {docker.runtime}, which is not installed."
        yield Finding("docker-runtime-missing", "error", evidence, "Install nvidia-container-toolkit.")
    elif docker.runtime is None and (docker.toolkit or docker.default_runtime == "nvidia"):
        yield Finding(
            "docker-runtime-unregistered",
            "error" if docker.default_runtime == "nvidia" else "info",
            f"{SETTINGS} does not define the runtime nvidia.",
            "Run `sudo nvidia-ctk runtime configure --runtime=docker`, and restart Docker.",
        )
