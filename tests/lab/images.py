"""Debian file trees for test hosts. Each is built once, as a layer over the one before."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.lab import nspawn

STORE = Path(os.environ.get("GPURIG_TEST_STORE", "/var/tmp/gpurig-tests"))
DEBIAN = os.environ.get("GPURIG_TEST_DEBIAN", "12")
RELEASE = {"11": "bullseye", "12": "bookworm", "13": "trixie"}[DEBIAN]
CA_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")

# Like a minimal install: only `main`, and no curl, xz, compiler or Python.
BARE = "openssh-server,sudo,systemd,systemd-sysv,dbus,ca-certificates,procps"
LAYERS = {
    "tools": ("bare", "curl xz-utils g++ unzip zsh fish tcsh git lmod"),
    "server": ("bare", "curl xz-utils g++ unzip python3"),
    "kernel": ("bare", "linux-image-amd64 initramfs-tools zstd"),
    "dkms": ("kernel", "linux-headers-amd64 dkms curl xz-utils g++"),
    "dnf": ("dkms", "dnf dnf-plugins-core rpm dracut-core"),
    "vm": ("dkms", "grub-pc-bin grub-efi-amd64-signed shim-signed mokutil udev iproute2 e2fsprogs"),
    "slurm": ("tools", "slurmctld slurmd slurm-client munge iproute2"),
    "mac": ("tools", "libarchive-tools original-awk perl make bzip2"),
}


def why_not():
    if os.geteuid() != 0:
        return "test hosts need root; `make test` uses sudo"
    missing = [tool for tool in ("mmdebstrap", "systemd-nspawn", "ssh", "gcc") if not shutil.which(tool)]
    return f"test hosts need {', '.join(missing)}" if missing else None


@contextmanager
def once(name, *inputs):
    """Gives a path in the store, and whether it has to be made. Parallel workers take turns."""
    STORE.mkdir(parents=True, exist_ok=True)
    path = STORE / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:8]}"
    done = Path(f"{path}.done")
    with Path(f"{path}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
        yield path, not done.exists()
        done.touch()


def mount_overlay(layers, folder):
    """Volatile, because nothing in it has to survive a crash, and dpkg's syncs would take minutes."""
    for name in ("upper", "work", "root"):
        (folder / name).mkdir(parents=True)
    options = f"lowerdir={':'.join(map(str, layers))},upperdir={folder}/upper,workdir={folder}/work,volatile"
    subprocess.run(["mount", "-t", "overlay", "overlay", "-o", options, folder / "root"], check=True)
    return folder / "root"


def layers(image, release=RELEASE):
    """The folders of an image, topmost first."""
    if image == "bare":
        with once("bare", BARE, release) as (base, new):
            if new:
                _bootstrap(base, release)
        return [base]
    parent, packages = LAYERS[image]
    # The stand-in for a Mac is the same whichever Debian is being tested.
    below = layers(parent, "bookworm" if image == "mac" else release)
    with once(image, below, packages) as (folder, new):
        if new:
            with mounted(below, folder) as root:
                run_in(
                    root, f"apt-get -qq update && apt-get -qq -y --no-install-recommends install {packages}"
                )
    return [folder / "upper", *below]


@contextmanager
def mounted(below, folder):
    root = mount_overlay(below, folder)
    try:
        yield root
    finally:
        subprocess.run(["umount", root], check=True)


def run_in(root, script, *options):
    where = ["--console=pipe", "-M", f"image-{os.getpid()}", *options, "-D", root]
    with nspawn.command() as start:
        command = [*start, *where, "-E", "DEBIAN_FRONTEND=noninteractive", "sh", "-ec", script]
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL)


def _bootstrap(base, release):
    subprocess.run(
        ["mmdebstrap", "--quiet", "--variant=minbase", f"--include={BARE}", release, base], check=True
    )
    # Whatever this machine trusts, so that its hosts reach the same package registries.
    for certificate in Path("/usr/local/share/ca-certificates").glob("*.crt"):
        shutil.copy(certificate, base / "usr/local/share/ca-certificates")
    shutil.copy(CA_BUNDLE, base / CA_BUNDLE.relative_to("/"))
