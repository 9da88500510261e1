"""`doctor` and `adopt` on a driver: real dpkg, modinfo and initramfs tools, around a module that is only a label."""

import tomllib

import pytest

from tests.lab import drivers, gpus, repositories, standins
from tests.lab.cli import Gpurig
from tests.lab.drivers import NEW, NEXT, OLD
from tests.lab.looking import look, notable
from tests.lab.repositories import Package

MODULE = "$K/updates/dkms/nvidia.ko"
EFI = "/sys/firmware/efi/efivars"
KEPT = "var/lib/dpkg/status etc/modprobe.d/* sys/module/* $K/updates $K/modules.dep $K/build"


def sh(host, script):
    return host.ssh(f"cd /; K=$(realpath --relative-to=/ lib/modules/*); {script}")


def install(host, *packages):
    for package in packages:
        repositories.deb(package, host.path(f"/root/{package.name}.deb"))
    host.ssh("dpkg -i *.deb && rm *.deb")


def module(version):
    info = f"version={version}\\0license=NVIDIA"
    return standins.compiled(f'__attribute__((section(".modinfo"))) const char info[] = "{info}";', "-c")


@pytest.fixture(scope="module")
def built(module_lab, tmp_path_factory):
    host = module_lab.start("dkms")
    host.pretend(gpus=[gpus.T4], modules=[f"nvidia:{OLD}"])
    tools = drivers.tool_files(OLD) | {"/usr/bin/nvidia-smi": gpus.smi("Tesla T4", driver=OLD)}
    install(
        host,
        Package("nvidia-kernel-dkms", OLD, {f"/usr/src/nvidia-{OLD}/dkms.conf": ""}),
        Package("libnvidia-ml1", OLD, drivers.library_files(OLD, "libnvidia-ml")),
        Package("nvidia-driver-cuda", OLD, tools),
    )
    gpus.unpack(host, sh(host, "echo $K").strip(), {"updates/dkms/nvidia.ko": module(OLD)})
    sh(
        host,
        "echo updates/dkms/nvidia.ko: >>$K/modules.dep; apt-mark hold nvidia-kernel-dkms libnvidia-ml1 nvidia-driver-cuda",
    )
    sh(host, f"touch etc/modprobe.d/x; tar -cf /root/healthy.tar {KEPT}")
    return host, Gpurig(module_lab, tmp_path_factory.mktemp("driver"))


@pytest.fixture
def healthy(built):
    yield built
    planted = "usr/bin/nvidia-uninstall usr/bin/unattended-upgrade usr/local/bin/cc"
    sh(
        built[0],
        f"umount -q /sys/firmware/efi /sys/firmware; rm -rf {KEPT} {planted}; tar -xf /root/healthy.tar",
    )


def test_a_healthy_driver_is_described_and_adopted_without_a_reinstall(healthy, mirror):
    _, gpurig = healthy
    outcome = look(gpurig, "doctor", "guest@gpu1", "--json", status=0)
    assert outcome.findings == []
    details = ["installed from NVIDIA's packages", "runs CUDA up to 12.2"]
    assert {"name": "driver", "summary": f"{OLD} proprietary", "details": details} in outcome.host[
        "components"
    ]
    drivers.publish(mirror, "debian12")
    gpurig.stack(look(gpurig, "adopt", "gpu1", status=0).stdout + f'[mirrors]\nnvidia = "{mirror.url}"')
    driver = {"version": "570", "source": "repo", "modules": "proprietary", "persistence": False}
    assert tomllib.loads(gpurig.file.read_text())["driver"] == driver
    assert {action for action, _ in gpurig.plan().changes} == {"create", "rebuild"}


SECURE_BOOT = rf"mount -t tmpfs none /sys/firmware; mkdir -p {EFI}; printf '\6\0\0\0\1' >{EFI}/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
NOUVEAU = "mv sys/module/nvidia sys/module/nouveau"
OLD_CC = r"printf '#!/bin/sh\necho 9\n' >usr/local/bin/cc; chmod +x usr/local/bin/cc"

FAULTS = {
    "case 1, no holds under unattended upgrades": ("apt-mark unhold libnvidia-ml1; cp bin/true usr/bin/unattended-upgrade", "driver-not-held", "warning", "1 of"),
    "case 1, an older module is loaded": ("echo 550.90.07 >sys/module/nvidia/version", "driver-version-mismatch", "error", f"550.90.07; the module on disk is {OLD}"),
    "case 2, no headers": (f"rm -r {MODULE} $K/build sys/module/nvidia", "kernel-headers-missing", "error", "has no headers"),
    "case 3, an older cc": (f"rm -r {MODULE} sys/module/nvidia; {OLD_CC}", "kernel-compiler-differs", "error", "and cc is 9"),
    "case 4, Secure Boot": (f"rm -r sys/module/nvidia; {SECURE_BOOT}", "secure-boot-rejects-module", "error", "is not signed"),
    "case 5, a blacklist outside the initramfs": (f"{NOUVEAU}; echo blacklist nouveau >etc/modprobe.d/no.conf", "nouveau-in-initramfs", "error", "/boot/initrd.img-"),
    "case 7, another Fabric Manager": (Package("nvidia-fabricmanager", NEXT), "fabric-manager-mismatch", "error", NEXT),
    "case 8, two branches": (Package("libnvidia-encode1", NEW), "driver-mixed-versions", "warning", f"libnvidia-encode1 {NEW}"),
    "case 9, the metapackage": (Package("cuda", "12.8.1"), "cuda-metapackage", "warning", "cuda"),
    "a runfile over packages": ("touch usr/bin/nvidia-uninstall", "driver-mixed-methods", "error", "runfile"),
    "no module was built": (f"rm -r {MODULE} sys/module/nvidia", "module-not-built", "error", "has no NVIDIA module"),
    "the module is not loaded": ("rm -r sys/module/nvidia", "module-not-loaded", "error", OLD),
    "nouveau has the card": (NOUVEAU, "nouveau-loaded", "error", "not blacklisted"),
}  # fmt: skip


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_and_nothing_else_is(healthy, fault):
    (host, gpurig), (how, identity, severity, evidence) = healthy, FAULTS[fault]
    install(host, how) if isinstance(how, Package) else sh(host, how)
    outcome = look(gpurig, "doctor", "guest@gpu1", "--json")
    assert notable(outcome) == [(identity, severity)], outcome.host
    assert evidence in outcome.host["findings"][0]["evidence"]


@pytest.mark.slow
def test_apply_clears_what_is_found_in_its_own_driver(lab, gpurig, mirror):
    host = lab.start("dkms")
    drivers.publish(mirror, "debian12")
    gpurig.stack(f'[mirrors]\nnvidia = "{mirror.url}"\n[driver]\nversion = "{OLD}"\nsource = "repo"')
    gpurig.apply()
    assert [each for each in notable(look(gpurig, "doctor", "gpu1", "--json")) if each[0] != "no-gpu"] == []
    for damage, identity in {
        f"rm {MODULE}*": "module-not-built",
        f"echo >>{MODULE}": "module-damaged",
        "rm usr/bin/nvidia-smi": "driver-package-damaged",
        "apt-mark unhold libnvidia-ml1": "driver-not-held",
    }.items():
        sh(host, damage)
        fixes = {
            each["id"]: each["fix"] for each in look(gpurig, "doctor", "gpu1", "--json").host["findings"]
        }
        assert fixes[identity] == "Run `gpurig apply`."
        gpurig.apply()
        assert identity not in look(gpurig, "doctor", "gpu1", "--json", status=0).findings


@pytest.mark.slow
def test_the_real_nvidia_smis_failure(host, gpurig):
    host.ssh(
        "sed -i 's/ main$/ main contrib non-free non-free-firmware/' /etc/apt/sources.list && apt-get -qq update && cd /tmp && "
        "DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install libnvidia-ml1 libcuda1 && "
        "apt-get -qq download nvidia-smi && dpkg -x nvidia-smi*.deb x && cp x/usr/lib/nvidia/current/nvidia-smi /usr/local/bin"
    )
    outcome = look(gpurig, "doctor", "gpu1", "--json", status=0)
    assert notable(outcome) == [("no-gpu", "warning")]
    version = host.inspect().package("libnvidia-ml1").version.partition("-")[0]
    host.pretend(gpus=[gpus.T4], modules=[f"nvidia:{version}"])
    outcome = look(gpurig, "doctor", "gpu1", "--json", status=1)
    assert notable(outcome) == [("nvidia-smi-fails", "error")]
    assert "couldn't communicate with the NVIDIA driver" in outcome.host["findings"][0]["evidence"]
