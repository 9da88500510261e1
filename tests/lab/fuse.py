"""bindfs in place of an NFS client, which needs a kernel module.

Each mount of one directory has its own attribute cache and its own flock table. Like NFS, it lacks
RENAME_EXCHANGE, and it keeps a deleted file under a hidden name while that is open.
"""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.lab.hosts import wait_until

CACHE_SECONDS = 1


@contextmanager
def mount_client(export, mount_point, only_uid=None):
    """With `only_uid`, no other user has any access, not even root, as under root_squash with mode 700."""
    mount_point.mkdir(parents=True)
    caches = ",".join(f"{name}_timeout={CACHE_SECONDS}" for name in ("attr", "entry"))
    command = ["bindfs", "-f", "-o", caches, export, mount_point]
    if only_uid:
        # FUSE admits the real user and group of the process that mounts.
        ids = ["--ruid", str(only_uid), "--rgid", str(only_uid), "--keep-groups"]
        command = ["setpriv", *ids, *command, "--no-allow-other", "-u", str(only_uid), "-g", str(only_uid)]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: f" {mount_point} " in Path("/proc/self/mountinfo").read_text(), 10)
            yield mount_point
        finally:
            subprocess.run(["umount", "--lazy", "--no-canonicalize", mount_point])
            process.kill()
