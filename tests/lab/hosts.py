"""Real SSH hosts: Debian under systemd-nspawn, each with sshd on a loopback address of its own."""

import itertools
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import testinfra

from tests.lab import images, module_builds, nspawn

PORT = 2222
PASSWORD = "pa ss'w$rd\\é"
_REBOOTED = 133
_numbers = itertools.count(1)

# ops has sudo without a password, admin with one, and guest has none.
_SET_UP = """
useradd -m -s /bin/bash ops; useradd -m -s /bin/bash -G sudo admin; useradd -m -s /bin/bash guest
echo 'ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ops
"""
# The shell stays as the first process, which collects orphans.
_SSHD_ALONE = "mkdir /run/sshd && /usr/sbin/sshd -D -E /var/log/sshd.log; exit"


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


class Lab:
    """Owns the hosts of one test or module, and the ssh_config that leads to them."""

    def __init__(self):
        images.STORE.mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix="lab-", dir=images.STORE))
        self.key, self.ssh_config = self.folder / "key", self.folder / "ssh_config"
        self.known_hosts = self.folder / "known_hosts"
        self.hosts = []
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.key], check=True)
        self.known_hosts.touch()
        self.configure()

    def configure(self, first=""):
        """Lines in `first` win over the lab's own."""
        names = "".join(
            f"Host {host.name}\n  HostName {host.address}\n{host.way_in()}" for host in self.hosts
        )
        usual = f"User ops\nPort {PORT}\nIdentityFile {self.key}\nUserKnownHostsFile {self.known_hosts}\n"
        self.ssh_config.write_text(f"{first}\n{names}Host *\n{usual}StrictHostKeyChecking yes\n")

    def start(self, image="tools", **options):
        host = Host(self, image, **options)
        self.hosts.append(host)
        host.boot()
        self.configure()
        return host

    def close(self):
        for host in self.hosts:
            host.stop()
        shutil.rmtree(self.folder)


def new_address():
    pid = os.getpid()
    return f"127.{pid // 250 % 250 + 1}.{pid % 250}.{next(_numbers) % 250 + 2}"


class Host:
    def __init__(self, lab, image, offline=False, binds=(), systemd=True, shares=()):
        """An offline host has a network namespace of its own, into which only SSH leads.

        `shares` has the (directory, mount point) pairs that the host can write.
        """
        self._start = ["--boot"] if systemd else ["sh", "-c", _SSHD_ALONE]
        self._options = [*["--private-network"] * offline, *(f"--bind-ro={folder}" for folder in binds)]
        self._options += [f"--bind={directory}:{mount_point}" for directory, mount_point in shares]
        self.lab, self.image, self.address = lab, image, new_address()
        self.name = f"gpu{len(lab.hosts) + 1}"
        self.root = images.mount_overlay(images.layers(image), lab.folder / self.name)
        self._process = None

    def boot(self):
        subprocess.run(["chroot", self.root, "sh", "-ec", _SET_UP], check=True)
        subprocess.run(
            ["chroot", self.root, "chpasswd", "-c", "SHA512"], input=f"admin:{PASSWORD}".encode(), check=True
        )
        self.write("/etc/hostname", self.name)
        self.write("/etc/hosts", f"127.0.0.1 localhost {self.name}\n")
        self.write("/etc/ssh/authorized_keys", Path(f"{self.lab.key}.pub").read_text())
        self.write(
            "/etc/ssh/sshd_config.d/lab.conf",
            f"ListenAddress {self.address}:{PORT}\nAuthorizedKeysFile /etc/ssh/authorized_keys\nLogLevel VERBOSE\n",
        )
        self.write("/etc/default/ssh", "SSHD_OPTS='-E /var/log/sshd.log'\n")
        for unit in ("apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer"):
            self.path(f"/etc/systemd/system/{unit}").symlink_to("/dev/null")
        with self.lab.known_hosts.open("a") as known:
            known.write(f"[{self.address}]:{PORT} {self.read('/etc/ssh/ssh_host_ed25519_key.pub')}")
        if self.image in ("dkms", "dnf"):
            # Nothing boots from these images, and one without drivers is made in a tenth of the time.
            self.write("/etc/initramfs-tools/conf.d/lab", "MODULES=list\nCOMPRESS=gzip\nCOMPRESSLEVEL=1\n")
            self.write(
                "/etc/dracut.conf.d/lab.conf",
                'dracutmodules="base kernel-modules"\ndrivers=ext4\ncompress=cat\n',
            )
        if self.image == "dnf" or os.environ.get("GPURIG_TEST_SH") == "bash":
            # As in the RHEL family.
            subprocess.run(["ln", "-sf", "bash", self.path("/bin/sh")], check=True)
        if self.image == "kernel":
            module_builds.share_with(self.root)
        self._power_on()
        wait_until(self._listening)
        # sshd can be up before systemd lets in anyone but root.
        wait_until(lambda: not Path(f"/proc/{self.first_process}/root/run/nologin").exists())

    def _power_on(self):
        names = [f"--hostname={self.name}", "-M", self.address.replace(".", "-")]
        options = [*names, module_builds.bind(), *self._options, "-D", self.root, *self._start]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        container = ExitStack()
        self._process = subprocess.Popen([*container.enter_context(nspawn.command()), *options], **quiet)
        self._watcher = threading.Thread(target=self._outlive, args=[container], daemon=True)
        self._watcher.start()

    def _outlive(self, container):
        with container:
            status = self._process.wait()
        if status == _REBOOTED:
            self._power_on()

    def _listening(self):
        assert self._process.poll() is None, "systemd-nspawn ended"
        if self.way_in():
            log = self.path("/var/log/sshd.log")
            return log.exists() and "Server listening" in log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex((self.address, PORT)) == 0

    @property
    def first_process(self):
        pid = self._process.pid
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()

    def way_in(self):
        if "--private-network" not in self._options:
            return ""
        relay = "bash -c 'exec 3<>/dev/tcp/%h/%p; cat <&3 & cat >&3; kill $!'"
        return f"  ProxyCommand nsenter --target {self.first_process} --net {relay}\n"

    def stop(self):
        if self._process and self._process.poll() is None:
            # The end of its first process takes all the host's others with it.
            for child in self.first_process.split():
                os.kill(int(child), signal.SIGKILL)
            self._watcher.join()
        subprocess.run(["umount", "--lazy", self.root], check=True)

    def path(self, path):
        return self.root / path.lstrip("/")

    def read(self, path):
        return self.path(path).read_text()

    def write(self, path, text):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_text(text)

    def ssh(self, command, user="root", check=True):
        """Runs a command as `ssh host command` does, in the user's own shell."""
        ssh = ["ssh", "-F", self.lab.ssh_config, f"{user}@{self.name}", command]
        result = subprocess.run(ssh, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert not (check and result.returncode), f"{command}\n{result.stdout}{result.stderr}"
        return result.stdout if check else result

    def inspect(self, user="root"):
        """The host as testinfra sees it, which owes nothing to gpurig's probes."""
        return testinfra.get_host(
            f"ssh://{user}@{self.name}", ssh_config=str(self.lab.ssh_config), controlpersist=0
        )

    def execs(self):
        return self.read("/var/log/sshd.log").count("Starting session")

    def snapshot(self, *folders):
        """Every file's identity, to show that nothing was touched."""
        where = shlex.join(folders or ("/etc", "/usr", "/home", "/opt", "/boot", "/var/lib", "/var/cache"))
        listing = self.ssh(
            f"find {where} -path /var/lib/systemd -prune -o -path /var/lib/sudo -prune -o -printf '%p %C@\\n'"
        )
        return set(listing.splitlines())

    def state(self, *folders, apart_from=()):
        """Every path's type, mode, owner, link target and content."""
        pruned = " ".join(f"-path {shlex.quote(pattern)} -prune -o" for pattern in apart_from)
        find = f"find {shlex.join(folders)} {pruned}"
        return set(self.ssh(f"{find} -printf '%p %y %m %u %l\\n' -type f -exec cksum {{}} +").splitlines())

    def pretend(self, *, gpus=(), modules=(), nvswitch=False):
        """Lays a stand-in over sysfs: PCI ids such as "1b06", and loaded modules such as "nouveau" or "nvidia:535"."""
        script = ["mount -t tmpfs none /sys/bus/pci/devices", "mount -t tmpfs none /sys/module"]
        for slot, device in enumerate([*gpus, *["22a3"] * nvswitch]):
            folder = f"/sys/bus/pci/devices/0000:0{slot}:00.0"
            script += [f"mkdir {folder}", f"cd {folder}", "echo 0x10de >vendor", f"echo 0x{device} >device"]
            script += [f"echo {'0x068000' if slot == len(gpus) else '0x030200'} >class"]
        for name, _, version in (module.partition(":") for module in modules):
            script += [f"mkdir /sys/module/{name}", f"echo {version} >/sys/module/{name}/version"]
        self.ssh(" && ".join(script))

    def pretend_system(self, os, version, like=""):
        self.path("/etc/os-release").unlink()
        self.write("/etc/os-release", f'ID={os}\nVERSION_ID="{version}"\nID_LIKE="{like}"\n')

    def occupy_gpu(self, user="guest"):
        """Starts a process that has a GPU's device open. Returns its id."""
        self.ssh("touch /dev/nvidia0 && cp /bin/sleep /usr/local/bin/train")
        return self.ssh("train 900 </dev/nvidia0 >/dev/null 2>&1 & echo $!", user).strip()
