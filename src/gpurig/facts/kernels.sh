# shellcheck shell=sh
# shellcheck disable=SC3013

# module_file KERNEL: the NVIDIA module that this kernel would load. Debian gives it a suffix.
module_file() {
    file=$(sed -n 's#^\([^:]*/nvidia\(-current\|-tesla\(-[0-9]*\)\?\|-legacy-[0-9]*xx\|_[0-9]*\)\?\(-open\)\?\.ko[.a-z]*\):.*#\1#p' \
        "/lib/modules/$1/modules.dep" 2>/dev/null | head -n 1)
    if [ -n "$file" ] && [ -f "/lib/modules/$1/$file" ]; then printf '%s\n' "/lib/modules/$1/$file"; fi
}

module_version() {
    file=$(module_file "$1")
    [ -z "$file" ] || modinfo -F version "$file" 2>/dev/null || :
}

# module_damage KERNEL: installed modules that are no longer what DKMS built.
module_damage() {
    for built in /var/lib/dkms/nvidia*/"kernel-$1"-*/module/*.ko*; do
        [ -f "$built" ] || continue
        # DKMS picks the folder by the distribution.
        installed=/lib/modules/$1/updates/dkms/${built##*/}
        [ -f "$installed" ] || installed=$(find "/lib/modules/$1/" -name "${built##*/}" | grep -m 1 . || echo "$installed")
        cmp -s "$built" "$installed" || printf '%s\n' "$installed"
    done
}

probe_kernels() {
    for folder in /lib/modules/*; do
        kernel=${folder##*/}
        [ -d "$folder/kernel" ] || [ -e "$folder/build" ] || continue
        printf '\nkernel %s\n' "$kernel"
        if [ -d "$folder/kernel" ]; then echo bootable; fi
        if [ -f "$folder/build/Makefile" ]; then echo headers; fi
        file=$(module_file "$kernel")
        [ -z "$file" ] || modinfo "$file" 2>/dev/null | sed -n 's/^\(version\|license\|sig_key\): */\1 /p'
        for built in /var/lib/dkms/nvidia*/"kernel-$kernel"-*; do [ ! -e "$built" ] || echo dkms; done
        module_damage "$kernel" | sed 's/^/damaged /'
    done
}

image_stamp() { stat -L -c '%s %z' "$1" "$2" | cksum; }

# initramfs_of KERNEL: sets $image, and $list, the command that lists it.
initramfs_of() {
    image=/boot/initrd.img-$1 list=lsinitramfs
    [ -f "$image" ] || image=/boot/initramfs-$1.img
    [ "$image" = "/boot/initrd.img-$1" ] && has lsinitramfs || list=lsinitrd
}

# initramfs_current KERNEL FILE STAMPS: whether that kernel's image was built with the file as it is now.
# Listing an image takes seconds, so a stamp of the last one that was listed stands for it.
initramfs_current() {
    initramfs_of "$1"
    [ -f "$2" ] || return 1
    [ "$(cat "$3/$1" 2>/dev/null)" != "$(image_stamp "$image" "$2")" ] || return 0
    ! [ "$2" -nt "$image" ] && $list "$image" 2>/dev/null | grep -q "${2#/}\$"
}

# probe_initramfs FILE STAMPS KERNEL...
probe_initramfs() {
    held=$1 stamps=$2 && shift 2
    for kernel; do
        initramfs_of "$kernel"
        [ -f "$image" ] || continue
        if initramfs_current "$kernel" "$held" "$stamps"; then echo "current $kernel"; else echo "stale $kernel"; fi
    done
}
