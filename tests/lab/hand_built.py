"""A healthy machine as someone would build it by hand, with small stand-ins in the real layouts."""

from tests.lab import gpus, standins
from tests.lab.standins import LinkTo

CUDA = "/usr/local/cuda-12.2"
LIB = f"{CUDA}/lib64"
ENV = "/home/ops/venvs/work"
SITE = f"{ENV}/lib/python3.11/site-packages"

_BASHRC = """
export CUDA_HOME=/usr/local/cuda
export PATH="$CUDA_HOME/bin:$PATH"
export LD_LIBRARY_PATH=$CUDA_HOME/lib64${LD_LIBRARY_PATH:+:${LD_LIBRARY_PATH}}
"""


def cudnn(version):
    """Its files as they lie in a toolkit."""
    members = {name.partition("/")[2]: content for name, content in standins.cudnn_members(version).items()}
    return {name.replace("lib/", "lib64/"): content for name, content in members.items()}


def package(name, version, needs=None):
    """Its files in site-packages. With `needs`, it has a library that is linked to that one."""
    files = {f"{name}-{version}.dist-info/METADATA": f"Name: {name}\nVersion: {version}\n"}
    folder = name.removesuffix("_gpu")
    return files | ({f"{folder}/python/_ops.so": standins.linked_to(needs, "int unused;")} if needs else {})


def build(host, *cards):
    gpus.give_gpus(host, *(cards or ["Tesla T4"]))
    extra = {"include/crt/host_config.h": "#if __GNUC__ > 14\n"} | cudnn("8.9.7")
    toolkit = standins.toolkit_members("12.2", top="cuda-12.2", extra=extra)
    gpus.unpack(
        host, "/usr/local", toolkit | {"cuda": LinkTo("cuda-12.2"), "bin/bazel": standins.bazel("6.5.0")}
    )
    gpus.unpack(
        host,
        ENV,
        {"pyvenv.cfg": "home = /usr/bin\n", "bin/python": LinkTo("/usr/bin/python3"), "bin/activate": ""},
    )
    gpus.unpack(host, SITE, package("six", "1.16.0") | package("fast_ops", "2.1", "libcudart.so.12"))
    host.write("/home/ops/.bashrc", host.read("/home/ops/.bashrc") + _BASHRC)
    host.write("/etc/ld.so.conf.d/cuda.conf", "/usr/local/cuda/lib64\n")
    host.ssh("chown -R ops: /home/ops; ldconfig")
