"""DKMS takes minutes to compile NVIDIA's real module. Each is compiled once, and later hosts get that result."""

from tests.lab import images

FOLDER = "/var/cache/lab-modules"
NAMES = ("nvidia-current", "nvidia-current-open", "nvidia-tesla-470")

# DKMS reads this after the package's own dkms.conf.
_OVERRIDE = f"""kept={FOLDER}/$PACKAGE_NAME-$PACKAGE_VERSION-$kernelver
MAKE[0]="cp $kept/*.ko . || {{ ${{MAKE[0]}} && mkdir -p $kept.$$ && cp *.ko $kept.$$/ && {{ mv -T $kept.$$ $kept || :; }}; }}"
"""
# Debian 12's open modules predate an argument that its later kernels added to one function.
_OPEN = """if grep -qs exclude_bars /lib/modules/$kernelver/source/include/linux/pci.h; then
    MAKE[0]="sed -i '/= pci_resize_resource(/s/size);/size, 0);/' nvidia/nv-pci.c && ${MAKE[0]}"
fi
"""


def store():
    (folder := images.STORE / "modules").mkdir(parents=True, exist_ok=True)
    return folder


def bind():
    return f"--bind={store()}:{FOLDER}"


def share_with(root):
    (root / "etc/dkms").mkdir(exist_ok=True)
    for name in NAMES:
        (root / f"etc/dkms/{name}.conf").write_text(_OPEN * name.endswith("open") + _OVERRIDE)
