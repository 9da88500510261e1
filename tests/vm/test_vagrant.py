"""The project's Vagrantfile, on a box made of the test image, with Debian's real driver and real reboots."""

import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.lab import boxes, images
from tests.lab.cli import BIN, CHECKOUT, Gpurig
from tests.lab.libvirt import Libvirt

pytestmark = pytest.mark.vm


@pytest.fixture(scope="module")
def project():
    folder = Path(tempfile.mkdtemp(prefix="vagrant-", dir=images.STORE))
    shutil.copy(CHECKOUT / "Vagrantfile", folder)
    shutil.copytree(CHECKOUT / "scripts", folder / "scripts")
    gpurig, box, libvirt = Gpurig(None, folder), boxes.box(folder), Libvirt(folder / "libvirt")
    gpurig.environment |= {
        "GPURIG_BOX_DEBIAN": "lab",
        "GPURIG_VM_EMULATE": "1",
        "VAGRANT_DEFAULT_PROVIDER": "libvirt",
        "VAGRANT_CHECKPOINT_DISABLE": "1",
    }
    gpurig.small_stack("[driver]")

    def run(*command, status=0, **variables):
        return gpurig.finish(gpurig.start(libvirt.inside(folder, *command), **variables), status)

    try:
        run("vagrant", "box", "add", "--name", "lab", box)
        yield SimpleNamespace(run=run, folder=folder)
    finally:
        libvirt.close()
        shutil.rmtree(folder)


@pytest.mark.parametrize("life", ["first", "recreated"])
def test_from_nouveau_to_the_real_module(project, life):
    def ssh(command):
        return project.run("ssh", "-F", "ssh-config", "debian", command).stdout

    def apply(*options, **more):
        command = [
            BIN / "gpurig",
            "apply",
            "@vagrant",
            "stack.toml",
            "--gpu",
            "Tesla T4",
            "--yes",
            "--json",
            *options,
        ]
        return project.run(*command, GPURIG_SUDO_PASSWORD="secret", **more)

    project.run("vagrant", "destroy", "--force")
    project.run("vagrant", "up")
    (project.folder / "ssh-config").write_text(project.run("vagrant", "ssh-config", "debian").stdout)
    ssh(
        """sudo sh -c 'echo vagrant:secret | chpasswd; echo "vagrant ALL=(ALL) ALL" >/etc/sudoers.d/vagrant'"""
    )
    assert "password is required" in ssh("sudo -n true 2>&1 || :")
    assert "nouveau" in ssh("cat /proc/modules")
    boot_id = ssh("cat /proc/sys/kernel/random/boot_id")

    applied = apply("--reboot")
    assert "will boot, and has a loadable module 535." in applied.stderr
    order = [("install", "nvidia driver"), ("reboot", "the host"), ("install", "/usr/local/cuda-10.2")]
    assert [change for change in applied.changes if change in order] == order
    assert ssh("cat /proc/sys/kernel/random/boot_id") != boot_id
    assert "nouveau" not in ssh("cat /proc/modules")
    assert "No NVIDIA GPU found" in ssh("echo secret | sudo -S sh -c 'dmesg --clear; modprobe nvidia; dmesg'")
    again = apply("--reboot")
    assert (again.host["status"], again.changes) == ("ok", [])

    suite = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", CHECKOUT / "tests/machine"]
    assert "5 passed" in project.run(*suite, "--hosts=ssh://debian", "--ssh-config=ssh-config").stdout
