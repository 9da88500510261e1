"""Bazel beside other Bazels, and built from its own source."""

import hashlib
import io
import zipfile

import pytest

from tests.lab import standins

# Like the real one, it compiles Java and C++, and stamps the result with the label.
COMPILE = """set -e
case $EXTRA_BAZEL_ARGS in *--tool_java_runtime_version=local_jdk*--jobs=[0-9]*) ;; *) exit 1 ;; esac
echo 'class Main {}' >Main.java && "$JAVA_HOME/bin/javac" Main.java && python -c pass && mkdir output
java=$("$JAVA_HOME/bin/javac" -version 2>&1)
echo "#include <cstdio>
int main() { puts(\\"bazel $EMBED_LABEL by $(id -un) with ${java%%.*}\\"); }" | g++ -x c++ - -o output/bazel
"""


def dist(*names):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in names:
            archive.writestr(name, COMPILE)
    return packed.getvalue()


def test_the_systems_own_bazel_stays_and_versions_sit_side_by_side(host, gpurig):
    for version in ("6.5.0", "5.4.1"):
        gpurig.stack(f'[bazel]\nversion = "{version}"\narchive = "bazel"', bazel=standins.bazel(version))
        gpurig.apply()
    assert host.ssh("bazel; /usr/local/lib/gpurig/bazel-6.5.0/bazel") == "bazel 5.4.1\nbazel 6.5.0\n"
    host.ssh("cd /usr/local/bin; rm bazel; printf '#!/bin/sh\\necho theirs' >bazel; chmod +x bazel")
    applied = gpurig.repairs()
    assert (applied.changes, applied.findings) == ([("link", "/usr/local/bin/bazel-5.4.1")], ["other-bazel"])
    assert host.ssh("bazel; bazel-5.4.1") == "theirs\nbazel 5.4.1\n"
    gpurig.converged()


@pytest.mark.slow
def test_bazel_is_bootstrapped_from_its_dist_archive(host, gpurig, mirror):
    content = dist("compile.sh", "derived/generated")
    mirror.put("6.5.0/bazel-6.5.0-dist.zip", content)
    stack = f'mirrors.bazel = "{mirror.url}"\nbuilds.disk_gb = 1\n[bazel]\nversion = "6.5.0"\n'
    gpurig.stack(stack + 'source = "bootstrap"')
    assert "but fc89da91" in gpurig.apply(status=1).host["error"]
    gpurig.stack(stack + 'archive = "checkout"', checkout=dist("compile.sh", "README"))
    assert "only from its -dist.zip" in gpurig.apply(status=1).host["error"]
    gpurig.stack(stack + f'source = "bootstrap"\nsha256 = "{hashlib.sha256(content).hexdigest()}"')
    gpurig.repairs()
    assert host.ssh("bazel --version", "guest") == "bazel 6.5.0 by ops with javac 11\n"
    assert host.ssh("ls /usr/local/var/gpurig/build") == ""
    gpurig.converged()
