# shellcheck shell=sh
# shellcheck disable=SC2086

# blacklist_in KERNEL FILES: whether its initramfs has one of these files. Listing an image takes seconds, so
# that is done only where there is doubt.
blacklist_in() {
    initramfs_of "$1"
    [ -f "$image" ] || return 0
    older=$(find $2 -prune ! -cnewer "$image")
    if [ -r "$image" ] && has "$list" && { [ -z "$older" ] || [ -d /sys/module/nouveau ]; }; then
        TMPDIR=/dev/shm $list "$image" 2>/dev/null | grep -qF "$(printf '%s\n' "$2" | sed 's#.*/modprobe.d/#modprobe.d/#')"
    else
        [ -n "$older" ]
    fi
}

# probe_module_care KERNEL...: what building and loading a module for these kernels depends on.
probe_module_care() {
    blacklists=$(grep -lsE '^[[:space:]]*(blacklist|install) +nouveau' /etc/modprobe.d/*.conf /lib/modprobe.d/*.conf) || :
    [ -z "$blacklists" ] || printf '%s\n' "$blacklists" | sed 's/^/blacklist /'
    if grep -qsE 'blacklist=[^ ]*nouveau|nouveau\.modeset=0' /proc/cmdline; then echo forbidden; fi
    printf 'cc %s\n' "$(cc -dumpversion 2>/dev/null)"
    for kernel; do
        [ -z "$blacklists" ] || blacklist_in "$kernel" "$blacklists" || printf 'stale %s %s\n' "$kernel" "$image"
        gcc=$(sed -n 's/^CONFIG_GCC_VERSION=\([0-9][0-9]*\)[0-9]\{4\}$/\1/p' "/boot/config-$kernel" "/lib/modules/$kernel/build/.config" 2>/dev/null | head -n 1)
        [ -z "$gcc" ] || printf 'gcc %s %s\n' "$kernel" "$gcc"
        if [ -n "$gcc" ] && has "gcc-$gcc"; then printf 'has %s\n' "$gcc"; fi
    done
    if has unattended-upgrade || has dnf-automatic; then echo unattended; fi
}
