"""Test hosts behind a network that has a round-trip time."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.lab.cli import Gpurig
from tests.lab.hosts import PORT, Lab

ROUND_TRIP, DELAYED_PORT = 0.040, 2223
_RESET = """
rm -rf /usr/local/cuda* /usr/local/.cuda* /usr/local/bin/bazel /usr/local/envs /usr/local/*/gpurig /var/lib/gpurig /tmp/bench-*
rm -rf /etc/ld.so.conf.d/gpurig.conf /home/ops/.bash_profile /home/ops/.local /home/ops/.ansible
cp /etc/skel/.bashrc /home/ops/ && ldconfig
"""
_END_STATE = """
nvcc -V; bazel --version; echo $LD_LIBRARY_PATH; /sbin/ldconfig -p | grep cuda
cd $CUDA_HOME && sudo find -L bin include lib64 extras -type f -exec cksum {} + | sort -k 3
"""


class Fleet:
    def __init__(self, folder: Path) -> None:
        self.lab, self.systemd = Lab(), True
        self.gpurig = Gpurig(self.lab, folder)
        self.gpurig.environment["XDG_CACHE_HOME"] = str(folder / "cache")

    def hosts(self, count: int):
        """So many hosts, with nothing of any stack on them."""
        while len(self.lab.hosts) < count:
            self.lab.start("server", systemd=self.systemd)
        for host in self.lab.hosts[:count]:
            subprocess.run(["chroot", f"/proc/{host.first_process}/root", "sh", "-ec", _RESET], check=True)
        return self.lab.hosts[:count]

    @contextmanager
    def far_away(self, count: int):
        addresses = [host.address for host in self.hosts(count)]
        known = self.lab.known_hosts.read_text()
        self.lab.known_hosts.write_text(known.replace(f":{PORT} ", f":{DELAYED_PORT} "))
        self.lab.configure(f"Port {DELAYED_PORT}")
        command = [
            sys.executable,
            Path(__file__).with_name("delay.py"),
            *map(str, (ROUND_TRIP, DELAYED_PORT, PORT)),
        ]
        with subprocess.Popen([*command, *addresses], stdout=subprocess.PIPE) as process:
            try:
                process.stdout.readline()
                yield
            finally:
                process.terminate()
                self.lab.known_hosts.write_text(known)
                self.lab.configure()


def end_state(host) -> str:
    """What the SSH user's shell finds, and the checksum of every file in the toolkit."""
    return host.ssh(_END_STATE, "ops")
