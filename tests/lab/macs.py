"""A strict stand-in for a Mac: a Debian host with BSD's awk and tar, BSD's options only, and Apple's commands."""

import hashlib
import json
import os
import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

from tests.lab import standins
from tests.lab.standins import LinkTo

BSD = "cp mv ln rm readlink chmod chown mkdir touch head cut date df env grep mktemp xargs sync base64 find sed stat id uname"
ABSENT = "flock setsid getent ldconfig runuser sha256sum timeout realpath truncate nproc xz zstd systemctl systemd-run dpkg getconf install"
APPLE = "sw_vers system_profiler sysctl xcode-select xcodebuild pkgutil defaults softwareupdate xip hdiutil installer nvram kextstat shutdown"
GT_650M = "Graphics/Displays:\n    Intel HD Graphics 4000:\n      Vendor: Intel\n      Device ID: 0x0166\n    NVIDIA GeForce GT 650M:\n      Vendor: NVIDIA (0x10de)\n      Device ID: 0x0fd5\n"


def start(lab, version="10.13.6", build="17G65", displays=GT_650M, offered="9.2 9.4 10.1"):
    host = lab.start("mac")
    host.ssh(
        "rm -r /run/systemd/system /etc/os-release; mount -t tmpfs none /proc/sys/kernel/random; mount -t tmpfs none /sys/bus/pci/devices"
    )
    host.ssh(
        "mkdir /gnu /Applications /Library; install -m 666 /dev/null /var/tmp/refused; cp /usr/bin/dash /usr/bin/tar /gnu"
    )
    shutil.copytree(Path(__file__).with_name("mac"), host.path("/mac"))
    for names, script in ((BSD, "/mac/bsd"), (ABSENT, None), (APPLE, "/mac/apple")):
        for name in names.split():
            for folder in ("/usr/bin", "/usr/sbin"):
                if os.path.lexists(path := host.path(f"{folder}/{name}")):
                    path.rename(host.path(f"/gnu/{name}"))
            if script:
                host.path(f"/usr/bin/{name}").symlink_to(script)
    # GPURIG_TEST_BASH names a build of bash 3.2. Without it, this is today's bash in its POSIX mode.
    if old_bash := os.environ.get("GPURIG_TEST_BASH"):
        host.path("/usr/bin/bash").unlink()
        shutil.copy(old_bash, host.path("/usr/bin/bash"))
    for name, real in (("sh", "bash"), ("awk", "original-awk"), ("tar", "bsdtar")):
        host.path(f"/usr/bin/{name}").unlink()
        host.path(f"/usr/bin/{name}").symlink_to(real)
    for name, text in {
        "version": version,
        "build": build,
        "displays": displays,
        "offered": offered,
        "boot": "1",
        "kexts": "",
    }.items():
        host.write(f"/var/mac/{name}", f"{text}\n")
    return host


def refused(host):
    return host.read("/var/tmp/refused")


def xcode(version, top="Xcode.app"):
    return {
        f"{top}/Contents/version.plist": f"{version}\n",
        f"{top}/Contents/Developer/usr/bin/xcodebuild": "#!/bin/sh\n",
    }


def dmg(version):
    members = {
        "bin/nvcc": standins.nvcc(version),
        "include/cuda.h": "",
        "lib/libcudart.dylib": LinkTo(f"libcudart.{version}.dylib"),
    }
    members |= {
        f"lib/libcudart.{version}.dylib": "Mach-O",
        "extras/CUPTI/lib/libcupti.dylib": "Mach-O",
        **standins.SAMPLES,
    }
    installer = f"""#!/gnu/dash -e
[ "$(id -u)" = 0 ]
case $* in '--accept-eula --silent --no-window' | '--accept-eula --silent --no-window --install-package=cuda-toolkit') ;; *) exit 1 ;; esac
mkdir -p /Developer/NVIDIA/CUDA-{version} /usr/local/cuda/lib
/gnu/cp -a "${{0%/*}}/payload/." /Developer/NVIDIA/CUDA-{version}
[ "$#" = 4 ] || echo {version} >/usr/local/cuda/lib/libcuda.dylib
"""
    folder = "CUDAMacOSXInstaller.app/Contents/MacOS"
    members = {f"{folder}/payload/{name}": content for name, content in members.items()} | {
        f"{folder}/CUDAMacOSXInstaller": installer
    }
    return standins.tar(members) + b"koly".ljust(512, b"\0")


def cudnn(version):
    major = version.split(".")[0]
    header = standins.cudnn_members(version)["cuda/include/cudnn.h"]
    members = {
        "include/cudnn.h": header,
        f"lib/libcudnn.{major}.dylib": version,
        "lib/libcudnn.dylib": LinkTo(f"libcudnn.{major}.dylib"),
    }
    return standins.tar(
        {f"cuda/{name}": content for name, content in members.items()}
        | {"cuda/lib/libcudnn_static.a": "!<arch>\n"}
    )


def publish_web_drivers(mirror, builds):
    updates = []
    for build, version in builds.items():
        info = {
            "CFBundleGetInfoString": f"NVDAStartupWeb 10.33.0 {version}",
            "IOKitPersonalities": {"NVDAStartup": {"NVDARequiredOS": build}},
        }
        uninstaller = "Library/PreferencePanes/NVIDIA Driver Manager.prefPane/Contents/MacOS/NVIDIA Web Driver Uninstaller.app/Contents/Resources/NVUninstall.pkg"
        package = standins.tar(
            {
                "Library/Extensions/NVDAStartupWeb.kext/Contents/Info.plist": plistlib.dumps(info),
                uninstaller: "",
            }
        )
        mirror.put(path := f"mac/pkg/387/WebDriver-{version}.pkg", package)
        updates.append(
            {
                "OS": build,
                "version": version,
                "downloadURL": f"https://images.example.org/{path}",
                "checksum": hashlib.sha512(package).hexdigest(),
            }
        )
    mirror.put("mac-update", plistlib.dumps({"updates": updates}))


_SOLVE = """
import asyncio, json, sys, rattler
records = [record for specs in json.loads(sys.argv[1]) for record in asyncio.run(rattler.solve(
    ["conda-forge"], specs, platforms=["linux-64", "noarch"], virtual_packages=rattler.VirtualPackage.detect()))]
print(json.dumps([str(rattler.Channel("conda-forge").base_url), *(json.loads(record.to_json()) for record in records)]))
"""


def publish_conda(mirror, *requests):
    """A channel for osx-64 that has these packages. They are conda-forge's for Linux, which run on the stand-in."""
    solved = subprocess.run(
        [sys.executable, "-c", _SOLVE, json.dumps(requests)], check=True, capture_output=True
    )
    base, *records = json.loads(solved.stdout)
    for subdir, real in (("osx-64", "linux-64"), ("noarch", "noarch")):
        index = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}}
        for record in (record for record in records if record["subdir"] == real):
            depends = [need for need in record["depends"] if not need.startswith(("__glibc", "__linux"))]
            kept = {key: value for key, value in record.items() if key not in ("url", "channel", "fn")}
            index["packages.conda" if record["fn"].endswith(".conda") else "packages"][record["fn"]] = (
                kept | {"subdir": subdir, "depends": depends}
            )
            mirror.redirects[f"forge/{subdir}/{record['fn']}"] = f"{base}{real}/{record['fn']}"
        mirror.put(f"forge/{subdir}/repodata.json", json.dumps(index).encode())
    return f"{mirror.url}/forge"
