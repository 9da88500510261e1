"""Bazel's own release binaries, which its makers published on npm from 0.17.2 to 2.1.0."""

import subprocess

from tests.lab import images


def fetch_release_binary(version):
    with images.once("bazel-release", version) as (directory, new):
        if new:
            subprocess.run(
                ["npm", "pack", "--silent", f"@bazel/bazel-linux_x64@{version}"], cwd=directory, check=True
            )
            subprocess.run(
                ["tar", "-xf", *directory.glob("*.tgz"), "--strip-components=1"], cwd=directory, check=True
            )
    return directory / f"bazel-{version}-linux-x86_64"
