"""The benchmark's stack, as a careful user would write it with pyinfra's own operations."""

import json
from pathlib import Path

from pyinfra import host
from pyinfra.facts.files import File
from pyinfra.operations import files, server

VALUES = json.loads(Path("values.json").read_text())
CUDA, LIBRARY, SONAME = VALUES["cuda"], f"libcudnn.so.{VALUES['cudnn']}", f"libcudnn.so.{VALUES['cudnn'][0]}"
ROOT = {"_sudo": True}

for folder in (CUDA, "/usr/local/etc/gpurig"):
    files.directory(path=folder, **ROOT)
changes = []
for archive, creates in (("toolkit", "bin/nvcc"), ("cudnn", "include/cudnn.h")):
    if not host.get_fact(File, path=f"{CUDA}/{creates}"):
        if served := VALUES["served"].get(archive):
            files.download(src=served["url"], dest=f"/tmp/bench-{archive}", sha256sum=served["sha256"])
        else:
            files.put(src=archive, dest=f"/tmp/bench-{archive}")
        changes.append(
            server.shell(commands=f"tar -xof /tmp/bench-{archive} --strip-components=1 -C {CUDA}", **ROOT)
        )
files.link(path="/usr/local/cuda", target=CUDA, **ROOT)
for name in ("include/cudnn.h", f"lib64/{LIBRARY}"):
    files.file(path=f"{CUDA}/{name}", mode="644", **ROOT)
files.link(path=f"{CUDA}/lib64/{SONAME}", target=LIBRARY, **ROOT)
files.link(path=f"{CUDA}/lib64/libcudnn.so", target=SONAME, **ROOT)
changes.append(files.put(src="ld.conf", dest="/etc/ld.so.conf.d/gpurig.conf", **ROOT))
server.shell(commands="ldconfig", _if=lambda: any(change.did_change() for change in changes), **ROOT)
files.put(src="bazel", dest="/usr/local/bin/bazel", mode="755", **ROOT)
for name in ("profile.sh", "profile.fish", "profile.csh"):
    files.put(src=name, dest=f"/usr/local/etc/gpurig/{name}", mode="644", **ROOT)
for name in (".bash_profile", ".bashrc"):
    line = ". /usr/local/etc/gpurig/profile.sh"
    files.block(path=f"/home/ops/{name}", content=line, before=True, after=True)
