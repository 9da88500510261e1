"""Tiny archives in NVIDIA's and Bazel's layouts. Their libraries are real ELF files with real SONAMEs."""

import base64
import gzip
import io
import json
import lzma
import subprocess
import tarfile
import tempfile
import zipfile
from functools import cache
from pathlib import Path

SAMPLES = {"samples/Makefile": "all:\n", "samples/common/inc/helper_cuda.h": "int puts(const char *);\n"} | {
    f"samples/{name}/{name}.cpp": f'#include <helper_cuda.h>\nint main(void) {{ puts("{name}"); }}\n'
    for name in ("deviceQuery", "vectorAdd", "bandwidthTest")
}


class LinkTo(str):
    """A member that is a symbolic link."""


def tar(members, compression="gz", mode=0o755):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.mode, member.uid = mode, 2174
            if isinstance(content, LinkTo):
                member.type, member.linkname = tarfile.SYMTYPE, content
                archive.addfile(member)
            else:
                data = content.encode() if isinstance(content, str) else content
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return (
        gzip.compress(packed.getvalue(), mtime=0) if compression == "gz" else lzma.compress(packed.getvalue())
    )


@cache
def compiled(source, *flags):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        subprocess.run(["gcc", "-x", "c", "-", "-o", output, *flags], input=source.encode(), check=True)
        return output.read_bytes()


def library(soname, source="int unused;"):
    return compiled(source, "-shared", "-fPIC", f"-Wl,-soname,{soname}")


def nvcc(version):
    """It compiles the samples, which are plain C."""
    return f'#!/bin/sh\n[ "$1" != -I ] || exec gcc -x c "$@"\necho "Cuda compilation tools, release {version}, V{version}.1"\n'


def toolkit_members(version, top="cuda", extra=()):
    soname = f"libcudart.so.{version.split('.')[0]}"
    members = {
        "bin/nvcc": nvcc(version),
        "include/cuda.h": f"/* {version} */\n",
        f"lib64/{soname}.1.2": library(soname),
        f"lib64/{soname}": LinkTo(f"{soname}.1.2"),
        "extras/CUPTI/lib64/libcupti.so": library("libcupti.so"),
    }
    return {f"{top}/{name}": content for name, content in (members | dict(extra)).items()}


def toolkit(version, **options):
    return tar(toolkit_members(version, **options))


def cudnn_members(version, *, links=True):
    """In the layout of that major version. Without `links`, they are copies, as in some real archives."""
    major, minor, patch = version.split(".")
    new = (int(major), int(minor)) >= (8, 3)
    top, lib = (f"cudnn-linux-x86_64-{version}_cuda12-archive", "lib") if new else ("cuda", "lib64")
    defines = f"#define CUDNN_MAJOR {major}\n#define CUDNN_MINOR {minor}\n#define CUDNN_PATCHLEVEL {patch}\n"
    members = {"include/cudnn.h": defines, f"{lib}/libcudnn_static.a": "!<arch>\n", "LICENSE": "terms"}
    stems = ["libcudnn", *{"8": ["libcudnn_ops_infer"], "9": ["libcudnn_ops"]}.get(major, [])]
    if int(major) >= 8:
        members |= {"include/cudnn.h": '#include "cudnn_version.h"\n', "include/cudnn_version.h": defines}
        members |= {f"include/cudnn_version_v{major}.h": defines}
    for stem in stems:
        code = library(f"{stem}.so.{major}", f'const char *cudnnStandIn(void) {{ return "{version}"; }}')
        members[f"{lib}/{stem}.so.{version}"] = code
        members[f"{lib}/{stem}.so.{major}"] = LinkTo(f"{stem}.so.{version}") if links else code
        members[f"{lib}/{stem}.so"] = LinkTo(f"{stem}.so.{major}") if links else code
    return {f"{top}/{name}": content for name, content in members.items()}


def cudnn(version, **options):
    # Only the owner can read the files of some real archives.
    return tar(cudnn_members(version, **options), "xz" if version >= "8.3" else "gz", mode=0o600)


def bazel(version):
    # Without the start files, it needs nothing of this machine's glibc that an older one lacks.
    start = (
        f'__attribute__((force_align_arg_pointer)) void _start(void) {{ puts("bazel {version}"); exit(0); }}'
    )
    return compiled(f"int puts(const char *); void exit(int); {start}", "-nostartfiles")


def bazel_installer(program):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("bazel-real", program)
    return b"#!/bin/bash\nexit 1\n" + packed.getvalue()


def publish_redist(mirror, release, components):
    """Puts a manifest and its archives where NVIDIA has them. `components` maps each name to its members."""
    manifest = {"release_date": "2025-06-05"}
    for name, members in components.items():
        top = f"{name}-linux-x86_64-{release}-archive"
        content = tar({f"{top}/{path}": data for path, data in (members | {"LICENSE": name}).items()}, "xz")
        relative = f"{name}/linux-x86_64/{top}.tar.xz"
        _, sha256 = mirror.put(f"compute/cuda/redist/{relative}", content)
        manifest[name] = {
            "linux-x86_64": {"relative_path": relative, "sha256": sha256, "size": str(len(content))}
        }
    mirror.put(f"compute/cuda/redist/redistrib_{release}.json", json.dumps(manifest).encode())


def linked_to(soname, source):
    """A library that needs another, as a wheel's extension needs CUDA."""
    with tempfile.NamedTemporaryFile(suffix=".so") as needed:
        Path(needed.name).write_bytes(library(soname))
        return compiled(source, "-shared", "-fPIC", "-Wl,--no-as-needed", f"-Wl,{needed.name}")


def wheel(name, files, version="1.0"):
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n",
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
        archive.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD")))
    return packed.getvalue()


def runfile(version):
    """An installer that takes only the flags of its era, and has the faults that people report of it."""
    old = tuple(map(int, version.split("."))) <= (10, 0)
    script = f"""#!/bin/sh
[ "$1" != --tar ] || exec touch InstallUtils.pm
[ "$(id -u)" != 0 ] || ln -sfn /nowhere /usr/local/cuda
{'[ -f "$PERL5LIB/InstallUtils.pm" ] || exit 2' if old else "echo started >>/tmp/cuda-installer.log || kill -SEGV $$"}
for flag; do
    case $flag in
    --silent | --toolkit | --override | --tmpdir=* | --samplespath=*) ;;
    --samples) samples=yes ;;
    --{"toolkitpath" if old else "installpath"}=*) to=${{flag#*=}} ;;
    *) echo "Unknown option: $flag" && exit 1 ;;
    esac
done
sed '1,/^exit$/d' "$0" | base64 -d | tar -xz --strip-components=1 -C "$to"
[ -n "$samples" ] || rm -r "$to/samples"
echo "cudaroot=$to" >"$to/cuda.pc"
ln -s "$to/include/cuda.h" "$to/absolute.h"
exit
"""
    return script.encode() + base64.encodebytes(toolkit(version, extra=SAMPLES))


def publish_wheel(mirror, index, name, version):
    """A project in a package index, whose module says which index it came from."""
    file = f"{name}-{version}-py3-none-linux_x86_64.whl"
    _, sha256 = mirror.put(
        f"{index}/{name}/{file}", wheel(name, {f"{name}.py": f"origin = {index!r}"}, version)
    )
    mirror.put(f"{index}/{name}/index.html", f'<a href="{file}#sha256={sha256}">{file}</a>'.encode())
