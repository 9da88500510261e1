"""The driver from a stand-in of NVIDIA's repository, with real apt, DKMS and kernel headers."""

import re
import subprocess

import pytest

from tests.lab import drivers, images, repositories
from tests.lab.drivers import LATER, NEW, NEXT, OLD, UNBUILDABLE, installed
from tests.lab.hosts import PASSWORD, wait_until

KEYRING = "/usr/share/keyrings/cuda-archive-keyring.gpg"


@pytest.fixture
def host(lab, mirror):
    host = lab.start("dkms")
    host.pretend_system("debian", "12")
    # Nothing here needs Debian's own archive, and reading its lists takes seconds each time.
    host.ssh("mv /etc/apt/sources.list /etc/apt/debian && rm -r /var/lib/apt/lists/*")
    host.repo = drivers.publish(mirror, "debian12")
    return host


@pytest.fixture
def ask(gpurig, mirror):
    def write(version, more="", source="repo"):
        mirrors = f'[mirrors]\nnvidia = "{mirror.url}"\ndrivers = "{mirror.url}"\n'
        gpurig.stack(f'{mirrors}[driver]\nversion = "{version}"\nsource = "{source}"\n{more}')

    return write


def held(host):
    return set(host.ssh("apt-mark showhold").split())


def test_a_whole_life_and_field_case_8(host, gpurig, ask):
    ask(OLD)
    assert ("install", "nvidia driver") in gpurig.repairs().changes
    assert installed(host) == f"{OLD} open {OLD}"
    assert held(host) == {"nvidia-kernel-open-dkms", "nvidia-driver-cuda", "libnvidia-ml1"}
    gpurig.converged()

    host.ssh(f"apt-get -y install libnvidia-encode1={OLD}-1")
    ask("580", 'modules = "proprietary"')
    (change,) = gpurig.repairs().host["changes"]
    assert f"{OLD}, open, from NVIDIA's repository, is installed" in change["reason"]
    assert installed(host) == f"{NEXT} proprietary {NEXT}"
    assert host.inspect().package("libnvidia-encode1").version == f"{NEXT}-1"
    assert "libnvidia-encode1" in held(host)

    ask("570", 'modules = "proprietary"')
    gpurig.repairs()
    assert installed(host) == f"{NEW} proprietary {NEW}"
    gpurig.converged()

    ask("none")
    gpurig.repairs()
    assert (installed(host), held(host)) == ("", set())
    assert "nouveau" not in host.ssh(
        "unmkinitramfs /boot/initrd.img-* /tmp/i; cat $(find /tmp/i /etc -path '*modprobe.d/*')"
    )
    gpurig.converged()


@pytest.mark.slow
@pytest.mark.own_driver
@pytest.mark.skipif(images.DEBIAN == "12", reason="test_real_driver.py does this and more")
def test_the_releases_own_real_driver(lab, gpurig):
    host = lab.start("kernel")
    host.write("/etc/initramfs-tools/conf.d/lab", "MODULES=list\n")
    # Debian 11's security archive lists a later one, whose file is not served.
    pin = "Package: nvidia-modprobe\nPin: release n=bullseye-security\nPin-Priority: -1\n"
    host.write("/etc/apt/preferences.d/lab", pin)
    gpurig.stack('gpus = ["Tesla T4"]\ndriver = { source = "distro", modules = "proprietary" }')
    gpurig.repairs()
    module, _, library = installed(host).split()
    assert (module[:3], library) == ({"11": "470", "13": "550"}[images.DEBIAN], module)
    assert "couldn't communicate with the NVIDIA driver" in host.ssh("nvidia-smi", check=False).stdout
    gpurig.converged()


def test_what_cannot_finish_leaves_the_old_driver(host, gpurig, ask, mirror):
    ask(UNBUILDABLE)
    error = gpurig.apply(status=1).host["error"]
    assert "The driver is as it was before" in error
    assert "this kernel is too new" in error
    assert installed(host) == ""
    assert not host.path("/etc/modprobe.d/gpurig-nouveau.conf").exists()

    ask(OLD)
    gpurig.apply()
    before = host.ssh("dpkg -l; apt-mark showhold")
    ask(UNBUILDABLE, 'modules = "proprietary"')
    assert "The driver is as it was before" in gpurig.apply(status=1).host["error"]
    assert installed(host) == f"{OLD} open {OLD}"
    assert host.ssh("dpkg -l | grep -v ^rc; apt-mark showhold") == before

    ask("570.1.2")
    assert (
        f"apt has no nvidia-kernel-open-dkms 570.1.2; it has {LATER}" in gpurig.apply(status=1).host["error"]
    )

    next(mirror.folder.rglob(f"libnvidia-ml1_{NEXT}*")).unlink()
    ask(NEXT)
    assert "could not be downloaded. Nothing was changed" in gpurig.apply(status=1).host["error"]

    host.ssh("apt-get -y install site-renderer")
    ask(NEW)
    assert "would also remove site-renderer" in gpurig.apply(status=1).host["error"]
    assert installed(host) == f"{OLD} open {OLD}"


def test_field_cases_1_7_and_10_versions_that_split_and_gpus_in_use(host, gpurig, ask):
    host.pretend(gpus=["2330"], nvswitch=True, modules=[f"nvidia:{OLD}"])
    ask(OLD)
    gpurig.repairs()
    seen = host.inspect()
    assert seen.service("nvidia-fabricmanager").is_running
    assert seen.service("nvidia-persistenced").is_running
    assert seen.service("nvidia-persistenced").is_enabled
    host.ssh("apt-get -y upgrade")
    gpurig.converged()

    host.ssh(
        f"systemctl stop nvidia-fabricmanager; apt-get -y --allow-change-held-packages install nvidia-fabricmanager-570={NEW}-1"
    )
    assert "works only with a driver of that version" in str(gpurig.repairs().host["changes"])
    assert seen.package("nvidia-fabricmanager-570").version == f"{OLD}-1"
    assert seen.service("nvidia-fabricmanager").is_running

    host.ssh(f"apt-get -y --allow-change-held-packages install libnvidia-ml1={NEW}-1")
    ask("570")
    pid = host.occupy_gpu()
    deferred = gpurig.apply(status=3)
    assert f"train (process {pid} of guest)" in str(deferred.host["findings"])
    assert installed(host) == f"{OLD} open {NEW}"

    waiting = gpurig.start(gpurig.command("apply", "gpu1", "--yes", "--json", "--wait", "60"))
    assert any("wait for train" in line for line in waiting.stderr)
    host.ssh(f"kill {pid}")
    applied = gpurig.finish(waiting, status=3)
    assert f"its library is {NEW}, but its module {OLD}" in str(applied.host["changes"])
    assert applied.findings == ["reboot-pending"]
    assert installed(host) == f"{NEW} open {NEW}"
    assert seen.package("nvidia-fabricmanager-570").version == f"{NEW}-1"
    assert "nvidia-fabricmanager-570" in held(host)


def test_field_cases_3_and_24_an_old_cc_and_a_reboot_under_password_sudo(host, gpurig, ask):
    host.ssh(
        """printf '#!/bin/sh\\necho cc: error: unrecognized command-line option; exit 1' >/usr/bin/old-cc"""
    )
    host.ssh("chmod +x /usr/bin/old-cc && ln -sf old-cc /usr/bin/cc")
    host.pretend(modules=["nouveau"])
    ask(NEXT)
    assert gpurig.apply(status=3).findings == gpurig.apply(status=3).findings == ["reboot-pending"]
    assert installed(host) == f"{NEXT} open {NEXT}"

    boot_id = host.ssh("cat /proc/sys/kernel/random/boot_id")
    gpurig.small_stack(gpurig.file.read_text(), after='[profile]\nusers = ["guest"]')
    gpurig.stack(gpurig.file.read_text().replace("[mirrors]", 'prefix = "/opt/gpu"\n[mirrors]'))
    host.ssh("ln -s /bin/true /usr/bin/unzip")
    secret = {"GPURIG_SUDO_PASSWORD": PASSWORD}
    plan = gpurig.plan("admin@gpu1", "--reboot", **secret)
    applied = gpurig.apply("admin@gpu1", "--reboot", **secret)
    assert applied.changes == plan.changes
    assert applied.changes.index(("reboot", "the host")) < applied.changes.index(
        ("install", "/opt/gpu/cuda-10.2")
    )
    assert host.ssh("cat /proc/sys/kernel/random/boot_id") != boot_id
    assert "release 10.2" in host.ssh("nvcc -V", "guest")


def test_field_case_9_the_toolkit_leaves_the_driver_alone_and_sources_are_reconciled(host, gpurig, ask):
    ask(OLD)
    # As after following NVIDIA's instructions of 2021, and then those of today.
    repositories.lay_out({KEYRING: repositories.gpg("--export")}, host.root)
    host.write("/etc/apt/sources.list", f"# ours\ndeb {host.repo} /\n")
    host.write("/etc/apt/sources.list.d/cuda.list", f"deb [signed-by={KEYRING}] {host.repo}/ /\n")
    assert "multiple times" in host.ssh("apt-get update", check=False).stderr
    holder = subprocess.Popen(
        [
            "ssh",
            "-F",
            host.lab.ssh_config,
            "root@gpu1",
            'perl -e \'open F, ">", "/var/lib/dpkg/lock-frontend"; $l = pack "sx30", 1; fcntl F, 6, $l or die; sleep 1 until -e "/tmp/go"\'',
        ]
    )
    applying = gpurig.start(gpurig.command("apply", "gpu1", "--yes"))
    wait_until(
        lambda: (
            "package lock"
            in host.ssh("cat /var/lib/gpurig/jobs/*/log /var/lib/gpurig/driver/log", check=False).stdout
            or holder.poll()
            or host.ssh("pgrep -x sleep", check=False).stdout
        )
    )
    host.ssh("touch /tmp/go")
    gpurig.finish(applying)
    assert holder.wait() == 0
    assert host.read("/etc/apt/sources.list") == f"# ours\n# deb {host.repo} /\n"
    assert host.ssh("ls /etc/apt/sources.list.d; apt-get -qq update 2>&1") == "cuda.list\n"

    toolkit = '[[cuda]]\nversion = "12.8"\nsource = "repo"\n'
    ask(OLD, f'{toolkit}components = ["cuda"]')
    gpurig.stack(re.sub(r"(?s)\[driver.*?(?=\[\[)", "", gpurig.file.read_text()))
    host.ssh("apt-mark unhold $(apt-mark showhold)")
    assert "would also remove nvidia-kernel-open-dkms" in gpurig.apply(status=1).host["error"]
    ask(OLD, toolkit)
    gpurig.repairs()
    assert "release 12.8" in host.ssh("nvcc -V", "ops")
    assert installed(host) == f"{OLD} open {OLD}"
    host.ssh("rm /usr/local/cuda-12.8/include/cuda.h")
    assert ("repair", "/usr/local/cuda-12.8") in gpurig.repairs().changes
    assert host.path("/usr/local/cuda-12.8/include/cuda.h").exists()


@pytest.mark.slow
def test_ubuntus_names_across_their_change_at_590(host, gpurig, ask, mirror):
    host.pretend_system("ubuntu", "22.04", "debian")
    drivers.publish(mirror, "ubuntu2204")
    ask(OLD, 'modules = "proprietary"')
    gpurig.repairs()
    assert installed(host) == f"{OLD} proprietary {OLD}"
    ask("590", 'modules = "open"')
    gpurig.repairs()
    assert installed(host) == f"{LATER} open {LATER}"
    assert held(host) == {"nvidia-open", "nvidia-dkms-open", "libnvidia-compute"}
    gpurig.converged()


@pytest.mark.slow
def test_runfiles_are_installed_adopted_and_swapped_with_packages(host, gpurig, ask, mirror):
    for version in ("470.256.02", UNBUILDABLE):
        drivers.publish_runfile(mirror, version)
    host.pretend(gpus=["1eb8"], modules=["nouveau"])
    ask("470", source="nvidia")
    gpurig.apply(status=3)
    assert installed(host) == "470.256.02 proprietary 470.256.02"
    assert host.inspect().service("nvidia-persistenced").is_enabled
    host.pretend()
    ask("470")
    gpurig.converged()

    for source in ("nvidia", "repo"):
        ask(UNBUILDABLE, source=source)
        assert "The driver is as it was before" in gpurig.apply(status=1).host["error"]
        assert installed(host) == "470.256.02 proprietary 470.256.02"
    ask(NEXT)
    assert "from a runfile, is installed" in str(gpurig.repairs().host["changes"])
    assert installed(host) == f"{NEXT} open {NEXT}"
    assert "470" not in host.ssh(f"ls /usr/src {drivers.LIB} /usr/bin/nvidia*; dkms status")

    (gpurig.folder / "driver.run").write_bytes(drivers.runfile(OLD))
    gpurig.stack(f'[driver]\nversion = "{NEW}"\narchive = "driver.run"')
    assert f"holds driver {OLD}, but the stack says {NEW}" in gpurig.apply(status=1).host["error"]
    gpurig.stack(f'[driver]\nversion = "{OLD}"\narchive = "driver.run"\ndisplay = true')
    gpurig.repairs()
    assert (installed(host), held(host)) == (f"{OLD} open {OLD}", set())
    assert host.path(f"{drivers.LIB}/libGLX_nvidia.so.{OLD}").exists()


@pytest.mark.parametrize(
    "guest", ["mkdir -p /usr/lib/wsl/lib", "rm /boot/vmlinuz-*"], ids=["WSL", "container"]
)
def test_a_guest_leaves_the_driver_alone(host, gpurig, ask, guest):
    host.ssh(guest)
    ask(NEW)
    applied = gpurig.apply()
    assert (applied.changes, applied.findings) == ([], ["driver-not-ours"])


@pytest.mark.parametrize("source", ["distro", "repo", "nvidia"])
def test_an_unsupported_system_is_refused_before_any_change(host, gpurig, ask, source):
    host.pretend_system("opensuse-leap", "15.6", "suse")
    ask(NEW, source=source)
    before = host.snapshot("/etc", "/var/lib", "/usr/local")
    assert "opensuse-leap 15.6" in gpurig.apply(status=2).host["error"]
    assert host.snapshot("/etc", "/var/lib", "/usr/local") == before


def test_field_case_6_open_modules_on_pascal_are_refused(host, gpurig, ask):
    host.pretend(gpus=["1d01"])
    ask("auto", 'modules = "open"')
    assert "Pascal works only with the proprietary kernel modules" in gpurig.apply(status=2).host["error"]
    ask("auto")
    assert "580, proprietary" in str(gpurig.plan(status=3).host["choices"])
