"""Stand-ins for NVIDIA's driver packages and runfiles. They have the real names, and a tiny real DKMS module."""

import base64
import shutil

from tests.lab import images, repositories, standins
from tests.lab.repositories import Package
from tests.lab.standins import LinkTo

OLD, NEW, NEXT, UNBUILDABLE = "570.86.15", "570.211.01", "580.126.09", "575.64.05"
LATER = "590.48.01"
VERSIONS = (OLD, NEW, NEXT, UNBUILDABLE, LATER)
LIB = "/usr/lib/x86_64-linux-gnu"

# Like NVIDIA's, it builds with `cc` and not with the kernel's own choice.
_MAKEFILE = (
    "CC ?= cc\nmodules:\n\t$(MAKE) -C /lib/modules/$(KERNEL_UNAME)/build M=$(CURDIR) CC=$(CC) modules\n"
)
_SERVICE = "[Service]\nExecStart={}\n[Install]\nWantedBy=multi-user.target\n"


def module_source(version, flavour):
    licence = "Dual MIT/GPL" if flavour == "open" else "NVIDIA"
    source = f'#include <linux/module.h>\nMODULE_VERSION("{version}");\nMODULE_LICENSE("{licence}");\n'
    return {
        "Makefile": _MAKEFILE,
        "Kbuild": "obj-m := nvidia.o\nnvidia-y := nvidia/nv.o\n",
        "nvidia/nv.c": source + "#error this kernel is too new\n" * (version == UNBUILDABLE),
    }


def library_files(version, stem):
    file = f"{stem}.so.{version}"
    return {f"{LIB}/{file}": standins.library(f"{stem}.so.1"), f"{LIB}/{stem}.so.1": LinkTo(file)}


def tool_files(version):
    return library_files(version, "libcuda") | {"/usr/bin/nvidia-smi": f"#!/bin/sh\necho {version}\n"}


def _module(name, version, flavour, other, **more):
    dkms = "nvidia-open" if flavour == "open" else "nvidia"
    conf = f"PACKAGE_NAME={dkms}\nPACKAGE_VERSION={version}\nAUTOINSTALL=yes\nBUILT_MODULE_NAME[0]=nvidia\n"
    conf += (
        'DEST_MODULE_LOCATION[0]=/kernel/drivers/video\nMAKE[0]="env make modules KERNEL_UNAME=$kernelver"\n'
    )
    files = {
        f"/usr/src/{dkms}-{version}/{path}": text
        for path, text in (module_source(version, flavour) | {"dkms.conf": conf}).items()
    }
    build = f"for k in $(ls /lib/modules); do [ ! -e /lib/modules/$k/build ] || dkms install --force {dkms}/{version} -k $k; done"
    return Package(
        name, version, files, ("dkms",), other, build, f"dkms remove {dkms}/{version} --all", **more
    )


def _daemon(name, service, version, command="/bin/sleep infinity", **more):
    return Package(
        name, version, {f"/usr/lib/systemd/system/{service}.service": _SERVICE.format(command)}, **more
    )


def _fabric(name, version):
    """Like the real one, it starts only beside a module of its own version."""
    check = f'/bin/sh -c "grep -qx {version} /sys/module/nvidia/version && exec sleep infinity"'
    return _daemon(name, "nvidia-fabricmanager", version, check)


def toolkit_packages(version, driver):
    suffix, path = version.replace(".", "-"), f"/usr/local/cuda-{version}"
    return [
        Package(f"cuda-nvcc-{suffix}", f"{version}.93", standins.toolkit_members(version, top=path)),
        Package(f"cuda-toolkit-{suffix}", f"{version}.1", needs=(f"cuda-nvcc-{suffix}",)),
        Package(f"cuda-{suffix}", f"{version}.1", needs=(f"cuda-toolkit-{suffix}", driver)),
    ]


def for_debian():
    for version in VERSIONS:
        branch = version[:3]
        yield _module("nvidia-kernel-dkms", version, "proprietary", ("nvidia-kernel-open-dkms",))
        yield _module("nvidia-kernel-open-dkms", version, "open", ("nvidia-kernel-dkms",))
        yield Package("libnvidia-ml1", version, library_files(version, "libnvidia-ml"))
        yield Package("libnvidia-encode1", version, library_files(version, "libnvidia-encode"))
        yield Package("nvidia-driver-cuda", version, tool_files(version), ("libnvidia-ml1",))
        yield Package(
            "cuda-drivers", version, needs=(f"nvidia-kernel-dkms={version}", f"nvidia-driver-cuda={version}")
        )
        yield _daemon("nvidia-persistenced", "nvidia-persistenced", version)
        yield _fabric("nvidia-fabricmanager" + f"-{branch}" * (branch < "580"), version)
    yield Package("site-renderer", "1.0", needs=(f"libnvidia-ml1={OLD}",))
    yield from toolkit_packages("12.8", f"cuda-drivers={LATER}")


def for_ubuntu():
    """The names carry the branch until 590."""
    for version in VERSIONS:
        suffix = f"-{version[:3]}" * (version < "590")
        modules, compute = (f"nvidia-dkms{suffix}", f"nvidia-dkms{suffix}-open"), f"libnvidia-compute{suffix}"
        unit = _daemon("", "nvidia-persistenced", version).files
        others = tuple(
            {f"libnvidia-compute{f'-{each[:3]}' * (each < '590')}" for each in VERSIONS} - {compute}
        )
        yield _module(modules[0], version, "proprietary", modules[1:])
        yield _module(modules[1], version, "open", modules[:1])
        yield Package(
            compute,
            version,
            library_files(version, "libnvidia-ml") | tool_files(version) | unit,
            conflicts=others,
        )
        for meta, module in zip(("cuda-drivers", "nvidia-open"), modules, strict=True):
            yield Package(meta + suffix, version, needs=(f"{module}={version}", f"{compute}={version}"))


def for_rhel():
    for version in (NEW, NEXT, UNBUILDABLE):
        closed, opened = f"{version[:3]}-dkms", f"{version[:3]}-open"
        both = {"stream": f"{closed} {opened}"}
        yield _module(
            "kmod-nvidia-latest-dkms", version, "proprietary", ("kmod-nvidia-open-dkms",), stream=closed
        )
        yield _module("kmod-nvidia-open-dkms", version, "open", ("kmod-nvidia-latest-dkms",), stream=opened)
        yield Package("nvidia-driver-cuda-libs", version, library_files(version, "libnvidia-ml"), **both)
        yield Package(
            "nvidia-driver-cuda",
            version,
            tool_files(version),
            (f"nvidia-driver-cuda-libs={version}",),
            **both,
        )
        yield _daemon("nvidia-persistenced", "nvidia-persistenced", version, **both)
    yield from toolkit_packages("12.8", "kmod-nvidia-open-dkms")


def publish(mirror, folder):
    """NVIDIA's repository for "debian12", "ubuntu2204" or "rhel9". Returns its address."""
    packages = [*{"debian12": for_debian, "ubuntu2204": for_ubuntu, "rhel9": for_rhel}[folder]()]
    with images.once(f"repository-{folder}", packages, repositories.key_home().stat().st_ino) as (built, new):
        if new:
            (repositories.publish_dnf if folder == "rhel9" else repositories.publish_apt)(built, packages)
    shutil.copytree(built, mirror.folder / (path := f"compute/cuda/repos/{folder}/x86_64"))
    return f"{mirror.url}/{path}"


# The flags are those of NVIDIA's option table, and so is the behaviour beside nouveau or a loaded module.
_INSTALLER = """#!/bin/sh -e
for flag; do
    case $flag in
    --silent | --no-x-check | --no-nouveau-check | --no-check-for-alternate-installs | --no-distro-scripts) ;;
    --no-kernel-module | --no-kernel-module-source | --no-opengl-files | --skip-module-unload | --dkms) ;;
    *) echo "nvidia-installer: unrecognized option: $flag" && exit 1 ;;
    esac
done
case " $* " in *" --silent "*) ;; *) echo 'no terminal' && exit 1 ;; esac
if [ "${0##*/}" = nvidia-uninstall ]; then
    sed -n 's/^[01]: //p' /var/lib/nvidia/log | xargs rm -f && rm -r /var/lib/nvidia && exec ldconfig
fi
case " $* " in *" --no-nouveau-check "*) ;; *) [ ! -d /sys/module/nouveau ] ;; esac
case " $* " in *" --no-kernel-module "*) ;; *) [ ! -d /sys/module/nouveau ] && [ ! -d /sys/module/nvidia ] || exit 1 ;; esac
case " $* " in *" --no-opengl-files "*) rm files/usr/lib/*/libGLX* ;; esac
cp "$0" files/usr/bin/nvidia-uninstall
mkdir -p /var/lib/nvidia
{ sed -n 2p .manifest; echo driver; find files -type f -printf '1: /%P\\n0\\n' -o -type l -printf '0: /%P\\n%l\\n'; } >/var/lib/nvidia/log
cp -a files/usr/bin files/usr/lib /usr/
"""


def runfile(version):
    daemon = {"/usr/bin/nvidia-persistenced": "#!/bin/sh\nsleep infinity &\n"}
    files = (
        library_files(version, "libnvidia-ml")
        | library_files(version, "libGLX_nvidia")
        | tool_files(version)
        | daemon
    )
    members = {f"files{path}": content for path, content in files.items()}
    members |= {
        ".manifest": f"NVIDIA Accelerated Graphics Driver\n{version}\n",
        "nvidia-installer": _INSTALLER,
    }
    for folder, flavour in [("kernel", "proprietary"), *[("kernel-open", "open")] * (version >= "515")]:
        members |= {f"{folder}/{path}": text for path, text in module_source(version, flavour).items()}
    script = """#!/bin/sh -e
[ "$1 $2" = '--extract-only --target' ] && mkdir "$3"
sed '1,/^exit$/d' "$0" | base64 -d | tar -xz --no-same-owner -C "$3"
exit
"""
    return script.encode() + base64.encodebytes(standins.tar(members))


def publish_runfile(mirror, version):
    path = f"XFree86/Linux-x86_64/{version}/NVIDIA-Linux-x86_64-{version}.run"
    mirror.put(f"{path}.sha256sum", f"{mirror.put(path, runfile(version))[1]}  {path}\n".encode())


def installed(host):
    """The module's version and flavour and the library's version, as the system's own tools see them."""
    seen = host.inspect()
    found = seen.run(
        "modinfo $(find /lib/modules -name 'nvidia*.ko*' | grep -Ev -e '-(uvm|drm|modeset|peermem|wmi)|nvidiafb')"
    ).stdout
    versions = {line.split()[1] for line in found.splitlines() if line.startswith("version:")}
    library = seen.check_output("readlink -f $(ldconfig -p | sed -n 's/.*libnvidia-ml.so.1 .* => //p') || :")
    return " ".join(
        [
            *sorted(versions),
            *[("open" if "MIT/GPL" in found else "proprietary")] * bool(versions),
            library.partition(".so.")[2],
        ]
    ).strip()
