"""The small workspace, with the real `configure` of TensorFlow 2.14.1 from Debian's source package."""

import shutil
import subprocess
from pathlib import Path

from tests.lab import images
from tests.lab.debian_source import debian_source

TARBALL = "t/tensorflow/tensorflow_2.14.1+dfsg.orig.tar.xz"
SHA256 = "9dfff0627def4e999f66a80d0fb57fd0651d12d525dcd67d6c24f1e9bca72b93"
REAL_PARTS = ("configure", "configure.py", "third_party/gpus/find_cuda_config.py")


def workspace(folder):
    with images.once("tensorflow", SHA256, REAL_PARTS) as (real, new):
        if new:
            members = [f"tensorflow-2.14.1/{part}" for part in REAL_PARTS]
            subprocess.run(
                ["tar", "-xof", debian_source(TARBALL, SHA256), "--strip-components=1", "-C", real, *members],
                check=True,
            )
    shutil.copytree(
        Path(__file__).with_name("workspace"), folder, ignore=shutil.ignore_patterns("__pycache__")
    )
    shutil.copytree(real, folder, dirs_exist_ok=True)
    (folder / "tools").mkdir()
    (folder / "tools/README").write_text("configure writes here.\n")
    return folder


def create_cpu_archive(directory, version, bazelrc="", bazel_version=None):
    """An archive of the workspace that compiles a Python extension, labelled as that release of TensorFlow."""
    source = workspace(directory / f"tensorflow-{version}")
    shutil.copytree(Path(__file__).with_name("workspace_cpu"), source, dirs_exist_ok=True)
    (source / "VERSION").write_text(version)
    with (source / ".bazelrc").open("a") as file:
        file.write(bazelrc)
    if bazel_version:
        (source / ".bazelversion").write_text(f"{bazel_version}\n")
    return shutil.make_archive(source, "gztar", directory, source.name)
