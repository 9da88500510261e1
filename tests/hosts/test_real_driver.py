"""Debian's real driver packages. The tests share one host, and run in order."""

from types import SimpleNamespace

import pytest

from tests.lab import images
from tests.lab.cli import Gpurig
from tests.lab.drivers import installed

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(images.DEBIAN != "12", reason="only Debian 12 has these three"),
]


@pytest.fixture(scope="module")
def rig(module_lab, tmp_path_factory):
    host, gpurig = module_lab.start("kernel"), Gpurig(module_lab, tmp_path_factory.mktemp("driver"))
    host.write("/etc/initramfs-tools/conf.d/lab", "MODULES=list\n")

    def ask(version, modules="proprietary"):
        gpurig.stack(f'gpus = ["Tesla T4"]\n[driver]\nversion = "{version}"\nmodules = "{modules}"')

    def has(branch, modules):
        module, flavour, library = installed(host).split()
        assert (module[:3], flavour, library) == (branch, modules, module)
        assert (
            host.ssh("dpkg --audit; apt-get -qq check; apt-mark showhold | grep -c 'nvidia.*dkms'") == "1\n"
        )
        assert "couldn't communicate with the NVIDIA driver" in host.ssh("nvidia-smi", check=False).stdout

    return SimpleNamespace(**locals())


@pytest.mark.parametrize(
    ("branch", "modules"), [("470", "proprietary"), ("535", "proprietary"), ("535", "open")]
)
def test_each_switch_leaves_just_that_driver(rig, branch, modules):
    rig.ask(branch, modules)
    rig.gpurig.repairs()
    rig.has(branch, modules)
    assert ("tesla" in rig.host.ssh("dpkg -l | grep ^.i")) == (branch == "470")
    rig.gpurig.converged()


def test_a_failed_build_ends_with_the_old_driver_even_if_the_archive_has_lost_it(rig):
    override = rig.host.path("/etc/dkms/nvidia-tesla-470.conf")
    shared = override.read_text()
    override.write_text(
        'MAKE[0]="env KCFLAGS=-include/nowhere make nvidia/nv.o KERNEL_UNAME=$kernelver SYSSRC=/nowhere"\n'
    )
    rig.host.ssh("sed -i '/^Package: nvidia-smi$/,/^$/s/^Version: .*/&+gone/' /var/lib/dpkg/status")
    before = rig.host.ssh("dpkg -l | grep '^.i.*nvidia'")
    rig.ask("470")
    assert "The driver is as it was before" in rig.gpurig.apply(status=1).host["error"]
    rig.has("535", "open")
    assert rig.host.ssh("dpkg -l | grep '^.i.*nvidia'").split() == before.split()
    override.write_text(shared)


@pytest.mark.parametrize("branch", ["535", "470"])
def test_and_back(rig, branch):
    rig.ask(branch)
    rig.gpurig.repairs()
    rig.has(branch, "proprietary")


def test_a_newly_installed_kernel_without_a_module_stops_the_reboot(rig):
    host, gpurig = rig.host, rig.gpurig
    host.pretend(modules=["nouveau"])
    boot_id, pid = host.ssh("cat /proc/sys/kernel/random/boot_id"), host.occupy_gpu()
    waiting = gpurig.start(gpurig.command("apply", "gpu1", "--yes", "--json", "--reboot", "--wait", "600"))
    assert any("wait for train" in line for line in waiting.stderr)
    host.ssh(f"apt-get -qq -y --no-install-recommends install linux-image-cloud-amd64 && kill {pid}")
    error = gpurig.finish(waiting, status=1).host["error"]
    assert "not rebooted" in error
    assert "cloud-amd64, the kernel that would boot, has no whole NVIDIA module" in error

    host.write("/etc/apt/preferences", "Package: linux-headers-*cloud*\nPin: version *\nPin-Priority: -1\n")
    assert (
        "so no module can be built for that kernel"
        in gpurig.apply("gpu1", "--reboot", status=1).host["error"]
    )
    assert host.ssh("cat /proc/sys/kernel/random/boot_id") == boot_id


def test_removal(rig):
    rig.ask("none")
    rig.gpurig.repairs()
    assert installed(rig.host) == ""
    assert "blacklist nouveau" not in rig.host.ssh("modprobe --showconfig")
    assert rig.host.ssh("dpkg --audit; apt-get -qq check; apt-mark showhold") == ""
