"""NVIDIA's download site, and the manifests of its redistributable archives."""

import json
from dataclasses import replace

from gpurig.errors import HostError, InputError
from gpurig.resolve.target import Archive
from gpurig.sources import controller
from gpurig.sources.download import Download

SITE = "https://developer.download.nvidia.com"
_OLDER_SITE = "https://developer.nvidia.com"
CUDA_LICENCE = "NVIDIA CUDA Toolkit EULA, https://docs.nvidia.com/cuda/eula/"
CUDNN_LICENCE = (
    "NVIDIA cuDNN licence, https://docs.nvidia.com/deeplearning/cudnn/backend/latest/reference/eula.html"
)
DRIVER_LICENCE = "NVIDIA driver licence, https://www.nvidia.com/en-us/drivers/nvidia-license/"

_PLATFORMS = {"x86_64": "linux-x86_64", "aarch64": "linux-sbsa"}
# Manifests also list the driver, fabric software and profilers with their own Java. None is a toolkit part.
_TOOLKIT = ("cuda_", "cccl", "libcu", "libnpp", "libnv")
_NOT_TOOLKIT = ("cuda_compat", "cuda_nsight", "cuda_nvvp", "cuda_documentation", "libnvidia_", "libnvsdm")


def mirrored(archive: Archive, mirror: str | None) -> Archive:
    for site in (SITE, _OLDER_SITE):
        if mirror and archive.location.startswith(f"{site}/"):
            return replace(archive, location=mirror + archive.location.removeprefix(site))
    return archive


def toolkit_archives(
    release: str, arch: str, components: tuple[str, ...] | None, mirror: str | None
) -> tuple[Download, ...]:
    base = f"{mirror or SITE}/compute/cuda/redist"
    address = f"{base}/redistrib_{release}.json"
    if (manifest := controller.document(address)) is None:
        raise HostError(f"There is no {address}. Choose another release, or give an archive.")
    try:
        offered = read_manifest(manifest, base, _PLATFORMS.get(arch, arch))
    except ValueError, KeyError, TypeError, AttributeError:
        raise HostError(f"{address} is not one of NVIDIA's manifests. Check the mirror.") from None
    if unknown := set(components or ()) - offered.keys():
        raise InputError(f"CUDA {release} has no component {min(unknown)}. It has: {', '.join(offered)}.")
    usual = [name for name in offered if name.startswith(_TOOLKIT) and not name.startswith(_NOT_TOOLKIT)]
    if not usual:
        raise InputError(f"NVIDIA has no archives of CUDA {release} for {arch}.")
    return tuple(offered[name] for name in components or usual)


def read_manifest(manifest: bytes, base: str, platform: str) -> dict[str, Download]:
    offered = {}
    for name, component in json.loads(manifest).items():
        if isinstance(component, dict) and "relative_path" in (entry := component.get(platform, {})):
            path, sha256 = entry["relative_path"], bytes.fromhex(entry["sha256"]).hex()
            offered[name] = Download(path.rpartition("/")[2], f"{base}/{path}", sha256, int(entry["size"]))
    return offered
