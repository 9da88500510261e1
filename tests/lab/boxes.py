"""A bootable disk of the test image, and a Vagrant box of it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.lab import images, module_builds, repositories

PROXY_PORT = 3142
_MODULES = "virtio_pci\nvirtio_blk\nvirtio_net\next4\ncrc32c_generic\n"
_FILES = {
    "/etc/fstab": "LABEL=root / ext4 defaults,nobarrier 0 0\n",
    "/etc/hostname": "box\n",
    "/etc/hosts": "127.0.0.1 localhost box\n",
    "/etc/systemd/network/lab.network": "[Match]\nName=e*\n[Network]\nDHCP=ipv4\n[DHCPv4]\nClientIdentifier=mac\n",
    "/etc/sudoers.d/vagrant": "vagrant ALL=(ALL) NOPASSWD: ALL\n",
    # A VM has no card that would make it load. Like a card's, this request obeys the blacklist.
    "/etc/modules-load.d/nouveau.conf": "nouveau\n",
    "/etc/initramfs-tools/conf.d/lab": "MODULES=list\nCOMPRESS=gzip\nCOMPRESSLEVEL=1\nRESUME=none\n",
    "/etc/initramfs-tools/modules": _MODULES,
    "/etc/apt/apt.conf.d/lab": f'Acquire::http::Proxy "http://192.168.121.1:{PROXY_PORT}";\nAcquire::Languages "none";\n',
    "/etc/dpkg/dpkg.cfg.d/lab": "force-unsafe-io\n",
}
_SET_UP = r"""
useradd -m -s /bin/bash vagrant
systemctl -q enable systemd-networkd
systemctl -q mask apt-daily.timer apt-daily-upgrade.timer systemd-networkd-wait-online
update-initramfs -u
kernel=$(ls /lib/modules)
mkdir -p /boot/grub && cp -r /usr/lib/grub/i386-pc /boot/grub/
printf 'set timeout=0\nmenuentry Debian {\n linux /boot/vmlinuz-%s root=LABEL=root console=ttyS0 quiet mitigations=off\n initrd /boot/initrd.img-%s\n}\n' $kernel $kernel >/boot/grub/grub.cfg
grub-mkimage -O i386-pc -p '(hd0,msdos1)/boot/grub' -o /boot/grub/core.img biosdisk part_msdos ext2
"""


def vagrants_key():
    (key,) = Path("/usr/share").glob("rubygems-integration/all/gems/vagrant-[0-9]*/keys/vagrant")
    return key


def _compiled(root):
    (kernel,) = (root / "lib/modules").iterdir()
    return [*module_builds.store().glob(f"nvidia-current-[0-9]*-{kernel.name}")]


def _compile_module_natively():
    """Under software emulation that would take half an hour. GPURIG_TEST_COMPILE_IN_VM asks for it."""
    with images.once("native-module", images.layers("dkms")) as (folder, new):
        if new:
            with images.mounted(images.layers("dkms"), folder) as root:
                if not _compiled(root):
                    module_builds.share_with(root)
                    script = "sed -i 's/ main$/ main contrib non-free non-free-firmware/' /etc/apt/sources.list; apt-get -qq update"
                    images.run_in(
                        root,
                        f"{script}; apt-get -qq -y --no-install-recommends install nvidia-kernel-dkms",
                        module_builds.bind(),
                    )
            shutil.rmtree(folder / "upper")


def disk():
    """The folder of disk.qcow2, which boots by BIOS, and of esp, which boots it through Debian's signed shim."""
    compiles = bool(os.environ.get("GPURIG_TEST_COMPILE_IN_VM"))
    with images.once("disk", images.layers("vm"), _FILES, _SET_UP, compiles) as (folder, new):
        if new:
            if not compiles:
                _compile_module_natively()
            with images.mounted(images.layers("vm"), folder / "tree") as root:
                _prepare(root, compiles)
                _write_disk(root, folder)
            shutil.rmtree(folder / "tree")
    return folder


def _prepare(root, compiles):
    repositories.lay_out(_FILES | {"/home/vagrant.pub": vagrants_key().with_suffix(".pub").read_text()}, root)
    authorise = "install -d -o vagrant /home/vagrant/.ssh; install -o vagrant /home/vagrant.pub /home/vagrant/.ssh/authorized_keys"
    images.run_in(root, _SET_UP + authorise)
    if not compiles:
        module_builds.share_with(root)
        for built in _compiled(root):
            shutil.copytree(built, root / module_builds.FOLDER.lstrip("/") / built.name)


def _write_disk(root, folder):
    raw, run = folder / "disk.raw", repositories.run
    with raw.open("wb") as file:
        file.truncate(8 << 30)
    run("sfdisk", raw, input=b"2048,,83,*\n")
    run("mke2fs", "-t", "ext4", "-L", "root", "-d", root, "-E", f"offset={1 << 20}", raw, "8000M")
    with raw.open("r+b") as file:
        file.write((root / "boot/grub/i386-pc/boot.img").read_bytes()[:440])
        file.seek(512)
        file.write((root / "boot/grub/core.img").read_bytes())
    run("qemu-img", "convert", "-O", "qcow2", raw, folder / "disk.qcow2")
    raw.unlink()
    programs = {
        "BOOT/BOOTX64.EFI": "shim/shimx64.efi.signed",
        "BOOT/mmx64.efi": "shim/mmx64.efi.signed",
        "BOOT/grubx64.efi": "grub/x86_64-efi-signed/grubx64.efi.signed",
    }
    files = {f"EFI/{name}": (root / "usr/lib" / real).read_bytes() for name, real in programs.items()}
    repositories.lay_out(
        files | {"EFI/debian/grub.cfg": "search --label root --set\nconfigfile /boot/grub/grub.cfg\n"},
        folder / "esp",
    )


def box(to):
    (to / "metadata.json").write_text(
        json.dumps({"provider": "libvirt", "format": "qcow2", "virtual_size": 8})
    )
    (to / "box.img").symlink_to(disk() / "disk.qcow2")
    subprocess.run(["tar", "-chf", "lab.box", "metadata.json", "box.img"], cwd=to, check=True)
    return to / "lab.box"
