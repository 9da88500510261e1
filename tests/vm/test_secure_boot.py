"""Secure Boot under OVMF with Microsoft's keys, and Debian's signed shim, GRUB and kernel."""

import shutil
import socket
import subprocess
import time

import pytest

from tests.lab import boxes, drivers
from tests.lab.hosts import PORT, new_address, wait_until

pytestmark = pytest.mark.vm
DOWN, ENTER = "\x1b[B", "\r"


class Machine:
    def __init__(self, lab):
        folder, address, disk = lab.folder, new_address(), boxes.disk()
        shutil.copy("/usr/share/OVMF/OVMF_VARS_4M.ms.fd", folder / "variables")
        shutil.copy(boxes.vagrants_key(), lab.key)
        lab.key.chmod(0o600)
        lab.key.with_suffix(".pub").unlink()
        lab.configure(
            f"HostName {address}\nUser vagrant\nStrictHostKeyChecking accept-new\nConnectTimeout 30"
        )
        self.lab, self.screen = lab, folder / "screen"
        options = f"""-accel tcg -machine q35,smm=on -smp 2 -m 2048 -display none -vga none
            -global driver=cfi.pflash01,property=secure,value=on
            -drive if=pflash,format=raw,readonly=on,file=/usr/share/OVMF/OVMF_CODE_4M.ms.fd
            -drive if=pflash,format=raw,file={folder}/variables
            -drive if=virtio,readonly=on,file=fat:{disk}/esp -drive if=virtio,snapshot=on,file={disk}/disk.qcow2
            -nic user,model=virtio,restrict=on,hostfwd=tcp:{address}:{PORT}-:22
            -chardev socket,id=console,path={folder}/console,server=on,wait=off,logfile={self.screen} -serial chardev:console"""
        self.process = subprocess.Popen(["qemu-system-x86_64", *options.split()])

    def ssh(self, command):
        ssh = ["ssh", "-F", self.lab.ssh_config, "gpu1", command]
        return subprocess.run(ssh, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    def wait_for_login(self, count):
        wait_until(
            lambda: self.screen.exists() and self.screen.read_bytes().count(b"box login:") == count, 600
        )
        wait_until(lambda: self.ssh("true").returncode == 0, 300)

    def type_at(self, *dialogue):
        """Pairs of what the console shows, and what a person then types."""
        with socket.socket(socket.AF_UNIX) as console:
            console.connect(str(self.lab.folder / "console"))
            console.settimeout(600)
            for shown, keys in dialogue:
                seen = b""
                while shown.encode() not in seen:
                    seen += console.recv(1 << 16)
                for key in keys:
                    time.sleep(1)
                    console.sendall(key.encode())


def test_field_case_4_enrolment_comes_before_any_change(lab, gpurig):
    machine = Machine(lab)
    try:
        machine.wait_for_login(1)
        assert "SecureBoot enabled" in machine.ssh("mokutil --sb-state").stdout
        gpurig.stack(
            f'[driver]\nversion = "{drivers.NEW}"\narchive = "driver"', driver=drivers.runfile(drivers.NEW)
        )
        first, second = gpurig.apply("gpu1", "--reboot", status=3), gpurig.apply("gpu1", "--reboot", status=3)
        assert (first.changes, second.changes) == ([("enrol", "/var/lib/dkms/mok.pub")], [])
        assert first.findings == second.findings == ["mok-enrolment-pending"]
        assert "nouveau" in machine.ssh("cat /proc/modules").stdout
        password = machine.ssh("sudo cat /var/lib/gpurig/mok-password").stdout.strip()
        assert password not in first.stdout + first.stderr

        machine.ssh("sudo systemd-run --on-active=3 reboot")
        machine.type_at(
            ("Press any key", " "),
            ("Enroll MOK", [DOWN, ENTER]),
            ("Continue", [DOWN, ENTER]),
            ("Yes", [DOWN, ENTER]),
            ("Password", [*password, ENTER]),
            ("Reboot", ENTER),
        )
        machine.wait_for_login(2)
        assert ("reboot", "the host") in gpurig.apply("gpu1", "--reboot").changes
        assert (
            machine.ssh("sudo modprobe nvidia && cat /sys/module/nvidia/version").stdout == f"{drivers.NEW}\n"
        )
        assert "[integrity]" in machine.ssh("cat /sys/kernel/security/lockdown").stdout
        gpurig.converged()
    finally:
        machine.process.kill()
        machine.process.wait()
