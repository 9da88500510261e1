"""Real dnf, rpm, DKMS and dracut, on a Debian host that calls itself Rocky Linux, with stand-in repositories."""

import pytest

from tests.lab import drivers, repositories
from tests.lab.drivers import NEW, NEXT, UNBUILDABLE, installed
from tests.lab.repositories import Package


def rocky(lab, mirror):
    host = lab.start("dnf")
    host.pretend_system("rocky", "9.5", "rhel centos fedora")
    (kernel,) = host.ssh("ls /lib/modules").split()
    repo = "[{0}]\nbaseurl={1}/{0}\ngpgkey={1}/{0}/D42D0685.pub\ngpgcheck=1\n".format
    # These stand for what the Debian host has already. DKMS is only in EPEL.
    base = [Package(name, "1") for name in ("filesystem", "gcc", "make", "kernel-devel-matched")]
    base += [Package("epel-release", "9", {"/etc/yum.repos.d/epel.repo": repo("epel", mirror.url)})]
    repositories.publish_dnf(mirror.folder / "baseos", base)
    repositories.publish_dnf(mirror.folder / "epel", [Package("dkms", "3")])
    host.write("/etc/yum.repos.d/rocky.repo", repo("baseos", mirror.url))
    host.write("/etc/dnf/vars/releasever", "9\n")
    host.path("/etc/dnf/plugins/local.conf").write_text("[main]\nenabled=0\n")
    host.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n")
    host.ssh(f"dnf -y install filesystem && mv /boot/initrd.img-{kernel} /boot/initramfs-{kernel}.img")
    drivers.publish(mirror, "rhel9")
    return host


@pytest.mark.slow
def test_a_whole_life(lab, mirror, gpurig):
    def ask(version, more=""):
        gpurig.stack(
            f'gpus = ["A100"]\n[mirrors]\nnvidia = "{mirror.url}"\n[driver]\nversion = "{version}"\n{more}'
        )

    host = rocky(lab, mirror)
    ask("570", '[[cuda]]\nversion = "12.8"\nsource = "repo"')
    gpurig.repairs()
    assert installed(host) == f"{NEW} open {NEW}"
    assert "release 12.8" in host.ssh("nvcc -V", "ops")
    assert "gpurig-nouveau.conf" in host.ssh("lsinitrd /boot/initramfs-*.img")
    assert f"nvidia-driver-cuda-libs-0:{NEW}-1.*" in host.ssh("dnf versionlock list")
    assert "570-open [e]" in host.ssh("dnf -y module list nvidia-driver")
    assert "gpgcheck=1" in host.read("/etc/yum.repos.d/gpurig-cuda.repo")
    gpurig.converged()

    host.ssh("rm /usr/bin/nvidia-smi")
    gpurig.repairs()
    assert host.ssh("nvidia-smi") == f"{NEW}\n"

    before = host.ssh("rpm -qa | sort; sort /etc/dnf/plugins/versionlock.list; cat /etc/dnf/modules.d/*")
    ask(UNBUILDABLE)
    assert "The driver is as it was before" in gpurig.apply(status=1).host["error"]
    assert installed(host) == f"{NEW} open {NEW}"
    assert (
        host.ssh("rpm -qa | sort; sort /etc/dnf/plugins/versionlock.list; cat /etc/dnf/modules.d/*") == before
    )

    ask("580", 'modules = "proprietary"')
    gpurig.repairs()
    assert installed(host) == f"{NEXT} proprietary {NEXT}"
    assert "580-dkms [e]" in host.ssh("dnf -y module list nvidia-driver")

    ask("none")
    gpurig.repairs()
    assert installed(host) == ""
    assert "nvidia" not in host.ssh("rpm -qa; cat /etc/dnf/plugins/versionlock.list")
    gpurig.converged()
