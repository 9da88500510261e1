"""What is installed: the same toolkit, cuDNN, Bazel and profile, written down once for each tool."""

import json
import subprocess
from pathlib import Path

from gpurig.deploys.profile_hooks import SYNTAXES
from gpurig.deploys.shells import profile_text
from gpurig.sources.controller import sha256_of
from tests.lab import images, standins
from tests.lab.cli import BIN, Gpurig

_REAL = """
prefix = "{prefix}"
gpus = []
[[cuda]]
version = "12.9"
source = "conda-forge"
components = ["cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cupti-dev"]
cudnn = "9.10.2"
compiler = false
"""
LARGE = """
gpus = ["A100"]
cuda = { version = "12.9", source = "conda-forge", cudnn = "9.10.2" }
bazel = { version = "6.5.0", source = "conda-forge" }
env.torch.packages = ["torch", "torchvision"]
env.tensorflow.packages = ["tensorflow"]
"""


def tiny(gpurig: Gpurig) -> None:
    gpurig.small_stack()
    _for_the_peers(gpurig.folder, "10.2", "7.6.5", {})


def real(gpurig: Gpurig, url: str) -> None:
    served = {
        name: {"url": f"{url}/{name}.tgz", "sha256": sha256_of(archives() / f"{name}.tgz")}
        for name in ("toolkit", "cudnn")
    }
    toolkit, cudnn = ('archive = "{url}", sha256 = "{sha256}"'.format(**file) for file in served.values())
    gpurig.stack(
        f'cuda = {{ version = "12.9", compiler = false, {toolkit}, cudnn = {{ version = "9.10.2", {cudnn} }} }}\n'
        'bazel = { version = "6.5.0", archive = "bazel" }',
        bazel=standins.bazel("6.5.0"),
    )
    _for_the_peers(gpurig.folder, "12.9", "9.10.2", served)


def archives() -> Path:
    """NVIDIA's own files, by way of conda-forge, packed as its .tgz archives are."""
    with images.once("bench-archives", _REAL) as (folder, new):
        if new:
            (stack := folder / "stack.toml").write_text(_REAL.format(prefix=folder / "home/gpu"))
            apply = [
                "env",
                f"HOME={folder}/home",
                "SHELL=/bin/sh",
                BIN / "gpurig",
                "apply",
                "@local",
                stack,
                "--yes",
            ]
            subprocess.run(apply, check=True, stdout=subprocess.DEVNULL)
            subprocess.run(["sh", "-e", Path(__file__).with_name("pack.sh")], cwd=folder, check=True)
    return folder


def _for_the_peers(folder: Path, cuda: str, cudnn: str, served: dict[str, dict[str, str]]) -> None:
    values = {"files": str(folder), "cuda": f"/usr/local/cuda-{cuda}", "cudnn": cudnn, "served": served}
    (folder / "values.json").write_text(json.dumps(values))
    (folder / "ld.conf").write_text(f"/usr/local/cuda-{cuda}/lib64\n")
    for syntax in SYNTAXES:
        (folder / f"profile.{syntax}").write_text(profile_text(syntax, "/usr/local", with_cuda=True))
