"""Checks a provisioned machine with testinfra, which owes nothing to gpurig's own probes.

vagrant ssh-config >.vagrant/ssh-config
pytest tests/machine --hosts=ssh://debian --ssh-config=.vagrant/ssh-config

A test whose component the machine lacks is skipped.
"""

import re

import pytest

SBIN = "PATH=$PATH:/usr/sbin:/sbin; "


@pytest.fixture
def module(host):
    """The NVIDIA module's file for the running kernel."""
    found = host.run(
        r"grep -Eo '^[^:]*/nvidia(-current|-tesla-[0-9]+)?(-open)?\.ko[.a-z]*' /lib/modules/$(uname -r)/modules.dep"
    )
    if not host.exists("nvidia-smi"):
        pytest.skip("no driver")
    assert found.succeeded, "the running kernel has no NVIDIA module"
    return f"/lib/modules/{host.check_output('uname -r')}/{found.stdout.split()[0]}"


@pytest.fixture
def toolkit(host):
    if not (home := host.run("bash -lc 'printenv CUDA_HOME'").stdout.strip()):
        pytest.skip("no toolkit")
    return home


def test_module_and_library_have_one_version(host, module):
    version = host.check_output(SBIN + "modinfo -F version %s", module)
    library = host.check_output(
        SBIN + "readlink -f $(ldconfig -p | sed -n 's/.*libnvidia-ml.so.1 .*64.* => //p' | head -n 1)"
    )
    assert library.endswith(f".so.{version}")


def test_nouveau_is_gone(host, module):
    assert not host.file("/sys/module/nouveau").exists
    assert "blacklist nouveau" in host.check_output(SBIN + "modprobe --showconfig")


def test_an_upgrade_leaves_the_driver_alone(host, module):
    if host.exists("nvidia-uninstall"):
        pytest.skip("a runfile has no packages")
    assert "nvidia" in host.check_output("apt-mark showhold || cat /etc/dnf/plugins/versionlock.list")


def test_a_login_shell_finds_the_toolkits_nvcc(host, toolkit):
    version = re.search(r"\d+\.\d+$", host.file(toolkit).linked_to)[0]
    assert f"release {version}," in host.check_output("bash -lc 'nvcc -V'")


def test_the_loader_finds_the_cudnn_of_the_header(host, toolkit):
    if not (
        major := re.search(r"define CUDNN_MAJOR (\d+)", host.run("cat %s/include/cudnn*.h", toolkit).stdout)
    ):
        pytest.skip("no cuDNN")
    assert host.file(f"{toolkit}/lib64/libcudnn.so.{major[1]}").is_symlink
    assert f"libcudnn.so.{major[1]} " in host.check_output(SBIN + "ldconfig -p")
