"""Hosts that build the small workspace with real Bazel, real nvcc and TensorFlow's real configure."""

import re
import shutil

from tests.lab import standins, tensorflow_source
from tests.lab.cli import Gpurig
from tests.lab.mirror import Mirror

WHEELS = "/usr/local/var/gpurig/wheels/tensorflow-tuned"
BUILD = "/usr/local/var/gpurig/build/tensorflow-tuned"
ENV = "/usr/local/envs/tuned"
LOG = "/var/lib/gpurig/jobs/usr-local-var-gpurig-wheels-tensorflow-tuned/log"
PASCAL, TURING, AMPERE = "1b06", "1eb8", "2204"

_TOOLKIT = """
[mirrors]
tensorflow = "{repository}"

[[cuda]]
version = "12.9"
source = "conda-forge"
components = ["cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cupti-dev"]
cudnn = {{ version = "{cudnn}", archive = "cudnn" }}
"""
_BUILD = """
[builds]
disk_gb = 1
{builds}

[env.tuned]
python = "3.11"

[env.tuned.build.tensorflow]
version = "2.14.1"
cuda = "12.9"
{bazel}
{table}
"""
_BAZEL = 'bazel = { version = "6.5.0", source = "conda-forge" }'
# configure reads the versions of these, and their gigabytes would do nothing else here.
_MATH = {
    "cublas": ("cublas_api.h", 12),
    "cusolver": ("cusolver_common.h", 11),
    "curand": ("curand.h", 10),
    "cufft": ("cufft.h", 11),
    "cusparse": ("cusparse.h", 12),
}
_HOOK = """#!/bin/sh
echo "$1" >>/var/tmp/compiled
[ ! -f "/var/tmp/before-$1" ] || . "/var/tmp/before-$1"
"""
STALL = "while [ -f /var/tmp/before-kernels ]; do sleep 0.2; done"


class Rig:
    def __init__(self, lab, folder):
        self.lab, self.gpurig, self.mirror = lab, Gpurig(lab, folder), Mirror(folder / "mirror")
        self.source = tensorflow_source.workspace(folder / "source")
        self.repository, self.commit = self.mirror.publish(self.source, "v2.14.1")

    def start(self, *cards, without=()):
        """A host with each card, and with the toolkit. `without` lists what their CPUs lack."""
        hosts = [self.lab.start() for _ in cards]
        for host, card in zip(hosts, cards, strict=True):
            host.pretend(gpus=[card] if card else [])
            host.write("/opt/hook", _HOOK)
            host.ssh("chmod +x /opt/hook; install -m 666 /dev/null /var/tmp/compiled")
            fake_cpu(host, without)
        self._write(_TOOLKIT.format(repository=self.repository, cudnn="9.10.2"), "9.10.2")
        self.gpurig.apply(",".join(host.name for host in hosts))
        for host in hosts:
            for name, (header, major) in _MATH.items():
                numbers = zip(("MAJOR", "MINOR", "PATCH"), (major, 1, 0), strict=True)
                defines = "".join(f"#define {name.upper()}_VER_{part} {number}\n" for part, number in numbers)
                host.write(f"/usr/local/cuda-12.9/include/{header}", defines)
                soname = f"lib{name}.so.{major}"
                host.path(f"/usr/local/cuda-12.9/lib64/{soname}").write_bytes(standins.library(soname))
            host.ssh("ldconfig")
        return hosts

    def stack(self, table="", builds="", cudnn="9.10.2", bazel=_BAZEL, before=""):
        toolkit = _TOOLKIT.format(repository=self.repository, cudnn=cudnn)
        self._write(before + toolkit + _BUILD.format(builds=builds, bazel=bazel, table=table), cudnn)

    def patch(self, name, path, addition):
        """A patch that adds lines at the top of a file of the workspace."""
        first = (self.source / path).read_text().splitlines()[0]
        added = [f"+{line}\n" for line in addition.splitlines()]
        header = f"--- a/{path}\n+++ b/{path}\n@@ -1,1 +1,{len(added) + 2} @@\n"
        (self.gpurig.folder / name).write_text(f"{header}-{first}\n+{first}\n+\n{''.join(added)}")

    def compilations(self):
        """How often nvcc has run on each host."""
        return [host.read("/var/tmp/compiled").count("kernels") for host in self.lab.hosts]

    def forget_wheels(self):
        shutil.rmtree(self.gpurig.folder / ".local/share/gpurig/wheels", ignore_errors=True)

    def _write(self, text, cudnn):
        self.gpurig.stack(text, cudnn=standins.cudnn(cudnn))


def fake_cpu(host, without=()):
    features = [each for each in ("sse4_1", "sse4_2", "avx", "avx2", "fma") if each not in without]
    text = re.sub(r"(?m)^flags.*", f"flags\t\t: fpu sse2 {' '.join(features)}", host.ssh("cat /proc/cpuinfo"))
    fake(host, "/proc/cpuinfo", text)


def fake(host, path, text):
    """Lays text over a file of /proc."""
    copy = f"/opt/fake-{path.rpartition('/')[2]}"
    host.write(copy, text)
    host.ssh(f"mountpoint -q {path} || mount --bind {copy} {path}")


def imported(host, expression="tf.built_for, tf.cudnn_version()"):
    return host.ssh(
        f"{ENV}/bin/python -c 'import six, tensorflow as tf; print({expression})'", "guest"
    ).strip()


def builders(outcome):
    return [
        name
        for name, host in outcome.hosts.items()
        if any(change["action"] == "build" for change in host["changes"])
    ]


def changes(outcome):
    return {name: host["changes"] for name, host in outcome.hosts.items()}
