"""A seeded run of faults at random points of first installs and of upgrades."""

import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.lab import repositories
from tests.lab.hosts import wait_until

PREFIX = "/opt/gpu"
WATCHED = (PREFIX, "/home/ops", "/etc/ld.so.conf.d")
# Caches, journals and receipts, which name the run; and what `gc` frees.
APART = (f"{PREFIX}/var", "/home/ops/.local", "*/.gpurig*/receipt", "*/.*.gpurig-*")
RESET = f"""find {PREFIX} /home/ops -mindepth 1 -delete; rm -rf /var/lib/gpurig /etc/ld.so.conf.d/gpurig.conf
tar -xpf /root/{{}}.tar -C /; ldconfig"""
HOLD_LOCK = """perl -e 'open F, ">", "/var/lib/dpkg/lock-frontend"; $l = pack "sx30", 1; fcntl F, 7, $l; select $x, $x, $x, {}'"""


class Rig:
    def __init__(self, host, gpurig, mirror):
        self.host, self.gpurig, self.mirror = host, gpurig, mirror
        self.root = Path(f"/proc/{host.first_process}/root")
        self.bashrc = host.read("/home/ops/.bashrc")
        repositories.publish_apt(
            mirror.folder / "apt", [repositories.Package("unzip", "9", {"/usr/bin/unzip": "#!/bin/sh\n"})]
        )
        host.write("/etc/apt/sources.list", f"deb [trusted=yes] {mirror.url}/apt /\n")
        host.ssh(
            f"rm -r /var/lib/apt/lists/*; mkdir {PREFIX}; mount -t tmpfs -o size=40m,mode=755 none {PREFIX}"
        )
        self.lines, self.undisturbed = {}, {}
        for edition in "AB":
            host.ssh(f"tar -cf /root/{edition}.tar {' '.join(WATCHED)} $(ls -d /var/lib/gpurig 2>/dev/null)")
            self.ask(edition)
            self.lines[edition] = gpurig.apply().stderr.count("\n")
            self.undisturbed[edition] = self.state()

    def ask(self, edition):
        self.gpurig.served_stack(self.mirror, edition, f'prefix = "{PREFIX}"')

    def state(self):
        return self.host.state(*WATCHED, apart_from=APART) | set(self.host.ssh("ldconfig -p").splitlines())

    def apply(self):
        return self.gpurig.start(self.gpurig.command("apply", "gpu1", "--yes", "--json"))

    def processes(self, *names):
        """Of the host, as this machine numbers them."""
        namespace, found = Path(f"/proc/{self.host.first_process}/ns/pid").readlink(), []
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (folder / "ns/pid").readlink() == namespace and (
                    folder / "cmdline"
                ).read_text().startswith(names):
                    found.append(int(folder.name))
        return sorted(found)

    def flaw(self):
        """What is not whole at this moment, if anything."""
        prefix = self.root / PREFIX[1:]
        if self.bashrc not in (self.root / "home/ops/.bashrc").read_text():
            return ".bashrc"
        for link in (prefix / "cuda", prefix / "bin/bazel"):
            if link.is_symlink() and not (self.root / str(link.readlink())[1:]).exists():
                return f"{link} leads nowhere"
        for tree in prefix.glob("lib/gpurig/bazel-*"):
            if not (tree / "bin/bazel-real").exists():
                return str(tree)
        if (profile := prefix / "etc/gpurig/profile.sh").exists() and not profile.read_text().endswith(
            "gpurig_rest\n"
        ):
            return "the profile"
        toolkit = prefix / "cuda-10.2"
        if not toolkit.exists():
            return "the toolkit is gone" if (prefix / "cuda").is_symlink() else None
        identity, flaw = toolkit.stat().st_ino, toolkit_flaw(toolkit)
        # A look that spans the exchange of two whole trees says nothing.
        return flaw if toolkit.stat().st_ino == identity else None


def toolkit_flaw(toolkit):
    try:
        edition = (toolkit / "edition").read_text()
        whole = (toolkit / f"only-in-{edition}").exists() and (toolkit / "filler").stat().st_size == 1 << 20
        libraries = {path.name for path in toolkit.glob("lib64/libcudnn*.so*") if path.exists()}
        headers = {path.name for path in toolkit.glob("include/cudnn*")}
    except OSError as error:
        return str(error)
    seven = {f"libcudnn.so{ending}" for ending in ("", ".7", ".7.6.5")}, {"cudnn.h"}
    eight = {f"libcudnn{part}.so{ending}" for part in ("", "_ops_infer") for ending in ("", ".8", ".8.2.1")}
    fine = [(set(), set()), seven, (eight, {"cudnn.h", "cudnn_version.h", "cudnn_version_v8.h"})]
    return (
        None
        if whole and (libraries, headers) in fine
        else f"toolkit {edition} with {sorted(libraries | headers)}"
    )


@contextmanager
def watching(rig):
    flaws, ended = [], threading.Event()

    def watch():
        while not ended.wait(0.01):
            try:
                flaws.extend(filter(None, [rig.flaw()]))
            except OSError as error:
                flaws.append(str(error))

    (thread := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
    assert flaws == []


def kill(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def controller_killed(rig, chance, applying):
    applying.kill()


def connection_cut(rig, chance, applying):
    kill(rig.processes("sshd: ops", "sshd-session: ops"))


def remote_process_killed(rig, chance, applying):
    tools = rig.processes(
        *["sh", "curl", "tar", "mv", "cp", "find", "awk", "cksum", "xargs", "perl", "ldconfig", "sed", "rm"]
    )
    kill(chance.choice([tools, tools[-1:], chance.sample(tools, min(1, len(tools)))]))


def disk_full(rig, chance, applying):
    with suppress(OSError), (rig.root / PREFIX[1:] / "filler").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))


def download_spoilt(rig, chance, applying):
    rig.mirror.spoil = [chance.choice(["corrupt", "cut"])]


def download_stalled(rig, chance, applying):
    rig.mirror.flowing.clear()
    time.sleep(chance.uniform(0.3, 1))
    if chance.random() < 0.5:
        applying.kill()
    rig.mirror.flowing.set()


def package_lock_held(rig, chance, applying):
    rig.host.ssh(HOLD_LOCK.format(chance.uniform(0.5, 2)))


def two_applies(rig, chance, applying):
    rig.gpurig.finish(rig.apply(), status=None)


FAULTS = [
    controller_killed,
    connection_cut,
    remote_process_killed,
    disk_full,
    download_spoilt,
    download_stalled,
    package_lock_held,
    two_applies,
]


@pytest.mark.parametrize(
    "seeds", [range(8), pytest.param(range(8, 208), marks=pytest.mark.slow)], ids=["short", "long"]
)
def test_whatever_happens_all_is_whole_and_the_next_apply_converges(host, gpurig, mirror, seeds):
    rig, outcomes = Rig(host, gpurig, mirror), Counter()
    for seed in seeds:
        chance, fault = random.Random(seed), FAULTS[seed % len(FAULTS)]
        edition = chance.choice("AB")
        print(f"seed {seed}: {fault.__name__} on the way to {edition}")
        host.ssh(RESET.format(edition) + "; dpkg --remove unzip" * (fault is package_lock_held))
        rig.ask(edition)
        with watching(rig):
            applying = rig.apply()
            for _ in range(1 if fault is package_lock_held else chance.randrange(1, rig.lines[edition])):
                applying.stderr.readline()
            time.sleep(chance.uniform(0, 0.15))
            fault(rig, chance, applying)
            disturbed = gpurig.finish(applying, status=None)
            assert "bug in gpurig" not in disturbed.stdout
            outcomes[fault.__name__, disturbed.status == 0] += 1
            mirror.spoil = []
            if fault is disk_full:
                # A job that ran into the full disk is over before the space comes back.
                wait_until(
                    lambda: (
                        subprocess.run(
                            ["flock", "-n", rig.root / "var/lib/gpurig/jobs/lock", "true"]
                        ).returncode
                        != 1
                    )
                )
                (rig.root / PREFIX[1:] / "filler").unlink()
            gpurig.apply()
        assert rig.state() ^ rig.undisturbed[edition] == set()
    print(sorted(outcomes.items()))
    assert any(not finished for _, finished in outcomes)
