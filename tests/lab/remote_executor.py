"""A real remote executor on a test host: BuildGrid from PyPI, with the BuildBox worker of Debian unstable."""

import subprocess

from tests.lab import images
from tests.lab.hosts import wait_until

PORT = 50051
_GRID = "/opt/grid/envs/grid/bin"
_DATABASE = "postgresql+psycopg://guest@/postgres?host=/home/guest"
_STACK = 'prefix = "/opt/grid"\nprofile.users = []\n[env.grid]\npython = "3.13"\nconda = ["postgresql"]\npackages = ["buildgrid"]\n'
_CONFIGURATION = """
server: [!channel {{address: "{address}", insecure-mode: true}}]
authorization: {{method: none}}
connections: [!sql-connection &sql {{connection-string: "{database}"}}]
storages: [!disk-storage &storage {{path: /home/guest/cas}}]
caches: [!lru-action-cache &cache {{storage: *storage, max-cached-refs: 256}}]
schedulers: [!sql-scheduler &scheduler {{sql: *sql, action-cache: *cache, storage: *storage}}]
instances:
  - name: main
    services:
      - !action-cache {{cache: *cache}}
      - !execution {{scheduler: *scheduler}}
      - !cas {{storage: *storage}}
      - !bytestream {{storage: *storage}}
thread-pool-size: 100
"""
# BuildBox needs a newer glibc than the host's, so it runs under the loader of its own tree.
_WRAPPER = '#!/bin/sh\nlib={tree}/usr/lib/x86_64-linux-gnu\nexec $lib/ld-linux-x86-64.so.2 --library-path $lib {tree}/usr/bin/{name} "$@"\n'


def start_remote_executor(gpurig, host):
    """Returns the address for builds.remote_executor. Actions run on `host`, as guest."""
    with images.once("buildbox", "unstable") as (tree, new):
        if new:
            # The index of unstable expires after a week, and a mirror may lag. Its signature is still checked.
            options = [
                "--variant=extract",
                "--include=buildbox",
                '--aptopt=Acquire::Check-Valid-Until "false"',
            ]
            subprocess.run(["mmdebstrap", "--quiet", *options, "unstable", tree], check=True)
    subprocess.run(["cp", "-a", tree, host.path("/opt/buildbox")], check=True)
    for name in ("buildbox-casd", "buildbox-worker", "buildbox-run-hosttools"):
        host.write(f"/usr/local/bin/{name}", _WRAPPER.format(tree="/opt/buildbox", name=name))
        host.path(f"/usr/local/bin/{name}").chmod(0o755)
    gpurig.stack(_STACK)
    gpurig.apply(host.name)
    address = f"{host.address}:{PORT}"
    host.write("/etc/buildgrid.yml", _CONFIGURATION.format(address=address, database=_DATABASE))
    host.ssh(
        f"{_GRID}/initdb -E UTF8 -D database && {_GRID}/pg_ctl -D database -l database.log -o \"-h '' -k $HOME\" -w start"
        f" && {_GRID}/bgd migrate apply '{_DATABASE}'",
        "guest",
    )
    _start_daemon(host, "grid", f"{_GRID}/bgd server start /etc/buildgrid.yml")
    wait_until(
        lambda: host.ssh(f"bash -c '</dev/tcp/{host.address}/{PORT}'", check=False).returncode == 0, 180
    )
    _start_daemon(
        host,
        "casd",
        f"buildbox-casd --cas-remote=http://{address} --cas-instance=main --proxy-instance=main --bind=unix:$HOME/casd.socket $HOME/casd",
    )
    wait_until(host.path("/home/guest/casd.socket").exists)
    worker = f"--bots-remote=http://{address} --cas-remote=unix:$HOME/casd.socket --instance=main"
    _start_daemon(
        host,
        "worker",
        f"buildbox-worker {worker} --buildbox-run=/usr/local/bin/buildbox-run-hosttools --platform OSFamily=linux --concurrent-jobs=2 worker",
    )
    return f"grpc://{address}"


def _start_daemon(host, name, command):
    host.ssh(f"setsid -f {command} >{name}.log 2>&1 </dev/null", "guest")
