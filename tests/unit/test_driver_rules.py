"""The parsers and choices behind the driver: GRUB's default, apt's sources, sources and package names."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurig.deploys.nvidia_repos import without_entries
from gpurig.errors import ImpossibleStack, InputError
from gpurig.facts.boot import DefaultKernelProbe
from gpurig.facts.dpkg import AptSourcesProbe
from gpurig.facts.system import SystemProbe
from gpurig.platforms import platform_of
from gpurig.platforms.base import Extras
from gpurig.resolve.machine import Machine
from gpurig.resolve.resolver import resolve
from gpurig.stack import loader


def grub(kernels, default, saved=""):
    def entry(kernel, kind):
        title = f"Ubuntu, with Linux {kernel}" if kind == "advanced" else "Ubuntu"
        return f"menuentry '{title}' --class gnu-linux $menuentry_id_option 'gnulinux-{kernel}-{kind}' {{\n\tlinux\t/boot/vmlinuz-{kernel} ro\n}}\n"

    head = (
        f'{saved}\n   set default="${{next_entry}}"\n   set default="{default}"\nfunction load_video {{\n}}\n'
    )
    advanced = "".join(entry(kernel, "advanced") for kernel in kernels)
    return f"{head}{entry(kernels[0], 'simple')}submenu 'Advanced options' $menuentry_id_option 'all' {{\n{advanced}}}\nmenuentry 'Windows' {{\n}}\n"


@given(st.lists(st.integers(1, 200), min_size=1, max_size=6, unique=True), st.data())
def test_grubs_default_however_it_is_named(numbers, data):
    kernels = [f"6.8.0-{number}-generic" for number in numbers]
    index = data.draw(st.integers(0, len(kernels) - 1))
    kernel, read = kernels[index], DefaultKernelProbe().read
    for name in (
        f"1>{index}",
        f"Advanced options>Ubuntu, with Linux {kernel}",
        f"all>gnulinux-{kernel}-advanced",
    ):
        assert read(grub(kernels, name)) == kernel
        assert read(grub(kernels, "${saved_entry}", f"saved_entry={name}")) == kernel
        assert read(grub(kernels, "0", f"next_entry={name}")) == kernel
    assert (
        read(grub(kernels, "0"))
        == read(grub(kernels, "gone"))
        == read(grub(kernels, "${saved_entry}"))
        == kernels[0]
    )
    assert read(grub(kernels, "Windows")) is None


@given(st.text("menuentry submenu linux{}'\" \n>=", max_size=80))
def test_any_grub_configuration_can_be_read(text):
    assert DefaultKernelProbe().read(text) is None


@pytest.mark.parametrize(
    ("file", "parts", "between"),
    [
        ("a.list", ["deb http://debian sid main", "deb http://nvidia/ /", "deb http://nvidia/ /"], "\r\n"),
        (
            "a.sources",
            [f"Types: deb\nURIs: http://{site}\nSuites: /" for site in ("debian", "nvidia", "nvidia")],
            "\n\n",
        ),
    ],
)
def test_only_the_doubles_among_apts_sources_are_switched_off(file, parts, between):
    text = between.join(parts) + "\n"
    other, keeper, double = AptSourcesProbe().read(f"\1{file}\1{text}")
    changed = without_entries(file, text, (double,), keeper)
    assert AptSourcesProbe().read(f"\1{file}\1{changed}") == [other, keeper]
    assert changed.replace("# ", "") == text


def driver_for(system, card, table=(), **machine):
    stack = loader.parse({"driver": dict(table)})
    return resolve(stack, Machine(*system.split(":"), gpus=(card,), **machine)).driver


@pytest.mark.parametrize(
    ("system", "card", "machine", "expected"),
    [
        ("debian:12", "A100", {}, "distro 535"),
        ("debian:12", "RTX 5090", {}, "repo 620"),
        ("debian:12", "A100", {"nvswitch": True}, "repo 620"),
        ("ubuntu:24.04", "A100", {"nvswitch": True}, "distro 580"),
        ("almalinux:9.5", "GTX 1080 Ti", {}, "repo 580"),
        ("rhel:8.10", "Tesla K80", {}, "repo 470"),
        ("debian:13", "A100", {"driver": "565.77"}, "installed 565"),
    ],
)
def test_the_source_follows_the_machine(system, card, machine, expected):
    driver = driver_for(system, card, **machine)
    assert f"{driver.source} {driver.branch}" == expected


def test_what_no_source_has_is_refused():
    with pytest.raises(ImpossibleStack, match="has dropped cards"):
        driver_for("rocky:10.0", "Tesla K80")
    with pytest.raises(ImpossibleStack, match="Fabric Manager"):
        driver_for("debian:12", "A100", {"source": "nvidia"}, nvswitch=True)
    with pytest.raises(InputError, match="removes the driver"):
        driver_for("debian:12", "A100", {"version": "none", "container_toolkit": True})


@pytest.mark.parametrize(
    ("system", "table", "expected"),
    [
        ("ubuntu:14.04", {}, "nvidia-384 libcuda1-384 nvidia-modprobe"),
        (
            "ubuntu:24.04",
            {"version": "570"},
            "nvidia-dkms-570-server nvidia-headless-570-server nvidia-utils-570-server",
        ),
        (
            "ubuntu:24.04",
            {"version": "575", "fabric_manager": True},
            "cuda-drivers-575 nvidia-fabricmanager-575",
        ),
        (
            "ubuntu:24.04",
            {"version": "580", "source": "repo", "fabric_manager": True},
            "cuda-drivers-580 nvidia-fabricmanager",
        ),
        (
            "debian:11",
            {"version": "390"},
            "nvidia-legacy-390xx-kernel-dkms nvidia-legacy-390xx-smi libnvidia-legacy-390xx-cuda1",
        ),
        (
            "debian:13",
            {"version": "535"},
            "nvidia-tesla-535-kernel-dkms nvidia-tesla-535-smi libnvidia-tesla-535-cuda1",
        ),
        (
            "rhel:9.4",
            {"version": "570", "fabric_manager": True},
            "kmod-nvidia-latest-dkms nvidia-driver-cuda nvidia-fabric-manager libnvidia-nscq-570",
        ),
    ],
)
def test_package_names_by_era(system, table, expected):
    os, version = system.split(":")
    platform = platform_of(SystemProbe().read(f"os {os}\nos_version {version}\nuname 6.1 x86_64"))
    assert " ".join(platform.driver_packages(driver_for(system, "GTX 1080 Ti", table), Extras())) == expected


def test_ubuntus_signed_modules_need_no_dkms():
    platform = platform_of(SystemProbe().read("os ubuntu\nos_version 24.04\nuname 6.8.0-51-generic x86_64"))
    driver = replace(driver_for("ubuntu:24.04", "A100"), branch="570")
    assert platform.driver_packages(driver, Extras(signed_for=("6.8.0-51-generic",)))[:2] == (
        "nvidia-headless-no-dkms-570-server-open",
        "linux-modules-nvidia-570-server-open-6.8.0-51-generic",
    )
