# shellcheck shell=sh
# NVIDIA's installer gets only the libraries and programs to do. Before 550 it insists on loading the modules
# that it builds, which fails beside nouveau or an older module; so their source goes to DKMS directly.

runfile_unit=/etc/systemd/system/nvidia-persistenced.service

runfile_unpack() {
    step 'unpack the runfile'
    need_space "$work" "$(($(stat -c %s "$1") * 6))"
    [ "$(archive_kind "$1")" = script ] && TMPDIR=$work sh "$1" --extract-only --target "$work/runfile" ||
        die "the file is not a whole driver runfile."
    found=$(sed -n 2p "$work/runfile/.manifest")
    [ "$found" = "$version" ] || die "the runfile holds driver $found, but the stack says $version."
    case $modules in open) module_source=kernel-open ;; *) module_source=kernel ;; esac
    [ -d "$work/runfile/$module_source/nvidia" ] || die "driver $version has no source of $modules modules."
}

runfile_install() {
    set -- --no-opengl-files
    [ -z "$display" ] || set --
    (cd "$work/runfile" && ./nvidia-installer --silent --no-kernel-module --no-kernel-module-source --no-nouveau-check \
        --no-x-check --no-check-for-alternate-installs --no-distro-scripts "$@" 8>&-) || die "NVIDIA's installer failed."
    tree=/usr/src/nvidia-$version
    rm -rf "$tree"
    cp -R "$work/runfile/$module_source" "$tree"
    {
        printf '# Written by gpurig.\nPACKAGE_NAME=nvidia\nPACKAGE_VERSION=%s\nAUTOINSTALL=yes\n' "$version"
        # DKMS would add KERNELRELEASE to a bare "make", which makes NVIDIA's Makefile take itself for Kbuild's.
        # shellcheck disable=SC2016
        printf '%s\n' 'MAKE[0]="env IGNORE_CC_MISMATCH=1 make -j$(nproc) KERNEL_UNAME=$kernelver modules"'
        index=0
        for name in nvidia nvidia-uvm nvidia-modeset nvidia-drm nvidia-peermem; do
            [ -d "$tree/$name" ] || continue
            printf 'BUILT_MODULE_NAME[%s]=%s\nDEST_MODULE_LOCATION[%s]=/kernel/drivers/video\n' "$index" "$name" "$index"
            index=$((index + 1))
        done
    } >"$tree/dkms.conf"
}

# The DKMS sources that no package owns.
runfile_sources() {
    for tree in /usr/src/nvidia-[3-9][0-9][0-9].*; do
        [ ! -d "$tree" ] || dpkg -S "$tree" >/dev/null 2>&1 || rpm -qf "$tree" >/dev/null 2>&1 || echo "$tree"
    done
}

# runfile_keep TAR: all that the installer's own log lists.
runfile_keep() {
    { sed -n 's/^[01]: //p' /var/lib/nvidia/log && echo /var/lib/nvidia && echo "$runfile_unit" && runfile_sources; } |
        tar -cPf "$1" --ignore-failed-read --files-from -
}

runfile_uninstall() {
    for tree in $(runfile_sources); do
        dkms remove -m nvidia -v "${tree##*-}" --all || :
        rm -rf "$tree"
    done
    [ -e /usr/bin/nvidia-uninstall ] || return 0
    if grep -qs 'Written by gpurig' "$runfile_unit"; then rm -f "$runfile_unit" /etc/systemd/system/*.wants/nvidia-persistenced.service; fi
    nvidia-uninstall --silent --no-x-check --skip-module-unload || die "NVIDIA's uninstaller failed."
}
