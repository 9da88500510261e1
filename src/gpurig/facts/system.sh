# shellcheck shell=sh

probe_system() {
    if has sw_vers; then
        probe_mac
    elif [ -r /etc/os-release ]; then
        # shellcheck disable=SC1091
        . /etc/os-release
        printf 'os %s\nos_version %s\ncodename %s\n' "${ID-}" "${VERSION_ID-}" "${VERSION_CODENAME-}"
        printf 'like %s\n' "${ID_LIKE-}"
        getconf GNU_LIBC_VERSION 2>/dev/null || :
    fi
    printf 'uname ' && uname -m -r
    if [ -r /proc/sys/kernel/random/boot_id ]; then
        read -r boot </proc/sys/kernel/random/boot_id && read -r name </proc/sys/kernel/hostname && echo "identity $boot $name"
    fi
    for device in /sys/bus/pci/devices/*; do
        [ -r "$device/vendor" ] || continue
        read -r vendor <"$device/vendor"
        [ "$vendor" = 0x10de ] || continue
        read -r class <"$device/class"
        read -r id <"$device/device"
        # NVIDIA's old chipsets have bridges of this class too, with lower ids.
        case $class:$id in 0x03*) echo "gpu 10de:${id#0x}" ;; 0x0680*:0x[1-9]*) echo nvswitch ;; esac
    done
    for detail in version taint; do
        if [ -r "/sys/module/nvidia/$detail" ]; then read -r value <"/sys/module/nvidia/$detail" && echo "$detail $value"; fi
    done
    if [ -d /sys/module/nouveau ]; then echo nouveau; fi
    if [ -d /usr/lib/wsl/lib ]; then
        echo wsl
        # WSL shows no cards on the bus, and the driver is Windows's.
        timeout 10 /usr/lib/wsl/lib/nvidia-smi --query-gpu=driver_version,name --format=csv,noheader 2>/dev/null |
            awk -F ', ' '/^[0-9]/ { print "version " $1; print "gpu " $2 }'
    fi
    if [ -e /.dockerenv ] || [ -e /run/.containerenv ] || [ -e /run/systemd/container ]; then echo container; fi
    for image in /boot/vmlinu[xz]-*; do [ ! -e "$image" ] || echo image; done
    if has Xorg || has Xwayland; then echo display; fi
    for shell in bash zsh fish tcsh; do
        if has "$shell"; then echo "shell $shell"; fi
    done
}

probe_tools() {
    for tool; do has "$tool" || printf '%s\n' "$tool"; done
}

probe_account() {
    getent passwd "$1" || [ "$?" = 2 ]
}

# On a Mac without the tools, gcc is a stub that opens a dialog.
# From gcc 7, -dumpversion may print only the major version. Earlier releases ignore -dumpfullversion beside it.
probe_gcc() { has sw_vers || ! has gcc || gcc -dumpfullversion -dumpversion; }

# probe_service NAME: nothing, unless systemd runs and knows the service.
probe_service() {
    [ ! -d /run/systemd/system ] || systemctl show --property LoadState,UnitFileState,ActiveState "$1.service" | tr '=' ' '
}
