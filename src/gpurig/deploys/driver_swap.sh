# shellcheck shell=sh
# shellcheck disable=SC2046,SC2086,SC2116
# A driver changes in one transaction: simulate, download, keep the old one, swap, and build. If any of the
# last two fails, the old one is put back. Lists of names are split on spaces on purpose.

previous=/var/lib/gpurig/previous-driver
daemons='nvidia-persistenced.service nvidia-fabricmanager.service'

# driver_choose PACKAGE: narrows $version to the newest that $source has of it.
driver_choose() {
    offered=$("${manager}_versions" "$1" | awk -v source="$source" '$3 == source { print $1 }')
    chosen=$(printf '%s\n' "$offered" | awk -v wanted="$version." 'index($0 ".", wanted) == 1 { print; exit }')
    [ -n "$chosen" ] || die "$manager has no $1 $version${offered:+; it has $(echo $offered)}. Check the version, the host's sources and its network."
    version=$chosen
    "${manager}_prefer" "$source" "$version" "$modules" "$work"
}

# at_version PACKAGE: its name for the package manager at the chosen version; nothing if it has none.
at_version() {
    full=$("${manager}_versions" "$1" | awk -v version="$version" -v source="$source" '$1 == version && $3 == source { print $2; exit }')
    [ -z "$full" ] || "${manager}_exactly" "$1" "$full"
}

# at_version_or_any PACKAGE...: a tool can have versions of its own.
at_version_or_any() {
    for name; do
        exact=$(at_version "$name")
        case $exact:$name in :nvidia-persistenced | :nvidia-modprobe | :linux-modules-* | :nvlsm | :infiniband-*) exact=$name ;; esac
        [ -n "$exact" ] || die "$manager has no $name $version, and another version would not work with the module."
        echo "$exact"
    done
}

# Whether a package belongs to another branch or to the other kind of module.
superseded() {
    case $1 in *-"${version%%.*}" | *-"${version%%.*}"[-:]*) ;; *-[3-9][0-9][0-9]*) return 0 ;; esac
    case $1 in
    *-open | *-open-*) [ "$modules" != open ] ;;
    *dkms* | *kernel-source* | *headless* | *modules-nvidia* | cuda-drivers* | nvidia-driver-[0-9]*) [ "$modules" = open ] ;;
    *) false ;;
    esac
}

# driver_sort PACKAGE...: sets $install and $remove. What the user added to the old driver moves on with it.
driver_sort() {
    install=$(at_version_or_any "$@") remove=
    for name in $(driver_set "$manager"); do
        case " $* " in *" ${name%:a[mr]*64} "*) continue ;; esac
        if [ "$#" != 0 ] && ! superseded "$name" && exact=$(at_version "$name") && [ -n "$exact" ]; then
            install="$install $exact"
        else
            remove="$remove $name"
        fi
    done
}

# Refuses what would remove a package that the plan did not name.
driver_simulate() {
    [ -n "$install$remove" ] || return 0
    step 'simulate the change'
    doomed=$("${manager}_simulate" "$install" "$remove") || die "$manager cannot make this change; its reason follows."
    extra=$(printf '%s\n' "$doomed" | awk -v planned=" $planned " '$1 == "remove" && !index(planned, " " $2 " ") { print $2 }')
    [ -z "$extra" ] || die "this would also remove $(echo $extra), which the plan did not say. Nothing was changed. Remove them yourself if they can go."
}

# An earlier swap that was cut short has left the last whole driver there.
driver_keep() {
    [ ! -f "$previous/in-use" ] || return 0
    step 'keep the old driver'
    rm -rf "$previous" && mkdir -p "$previous"
    driver_rows "$manager" >"$previous/rows"
    for kernel in $kernels; do
        for kind in open proprietary; do
            was=$(module_version "$kernel")
            if [ -n "$was" ] && module_is "$kernel" "$was" "$kind"; then echo "$kernel $was $kind"; fi
        done
    done >"$previous/modules"
    set -- $(awk '$3 == "whole" { print $1 }' "$previous/rows")
    [ "$#" = 0 ] || (cd "$previous" && "${manager}_keep" "$@") ||
        die 'no copy of the old driver can be had to fall back on, so it was not touched. To go on without one, apply version = "none" first.'
    [ ! -e /usr/bin/nvidia-uninstall ] || runfile_keep "$previous/runfile.tar"
}

driver_put_back() {
    step 'put the old driver back'
    runfile_uninstall
    added=$(driver_rows "$manager" | awk 'FILENAME != "-" { had[$1]; next } !($1 in had) { print $1 }' "$previous/rows" -)
    "${manager}_put_back" "$previous" $added
    [ ! -f "$previous/runfile.tar" ] || tar -xpPf "$previous/runfile.tar"
    ldconfig
    set -- $(awk '$4 == "held" { print $1 }' "$previous/rows")
    [ "$#" = 0 ] || "${manager}_hold" "$@"
    while read -r kernel was kind; do depmod "$kernel" && module_build "$manager" "$kernel" "$was" "$kind" </dev/null; done <"$previous/modules"
}

# Packages start these at once and fail if they cannot, as beside nouveau or the old module.
quiet_daemons() { [ ! -d /run/systemd/system ] || systemctl --quiet "$1" --runtime $daemons 2>/dev/null; }

driver_take_out() {
    no_cancel
    # shellcheck disable=SC2119
    busy=$(gpu_users | awk '{ printf "%s%s (process %s)", (NR > 1 ? ", " : ""), $3, $1 }')
    [ -z "$busy" ] || die "the GPUs have come into use, by $busy. Nothing was changed; apply again later."
    quiet_daemons mask
    set -- $(driver_set "$manager")
    [ "$#" = 0 ] || "${manager}_release" "$@"
}

driver_hold() {
    manager=$1
    journal driver-holds "/$manager" /var/lib/gpurig/backups
    [ -z "$noted" ] || driver_rows "$manager" | awk '$4 == "held" { print $1 }' >"$noted/held"
    journal_commit
    set -- $(driver_set "$manager")
    [ "$#" = 0 ] || "${manager}_hold" "$@"
}

driver_put_in() {
    runfile_uninstall
    # rpm installs before it erases. DKMS would keep the old module as the kernel's own, and bring it back one day.
    [ "$manager" != dnf ] || while read -r kernel was _; do dkms_each "$was" remove "$kernel"; done <"$previous/modules"
    [ -z "$install$remove" ] || "${manager}_transact" "$install" "$remove" || {
        tail -n 20 /var/lib/dkms/nvidia*/"$version"/build/make.log 2>/dev/null
        die "$manager could not install driver $version."
    }
    [ -z "$runfile" ] || runfile_install
    ldconfig
    for kernel in $kernels; do module_build "$manager" "$kernel" "$version" "$modules"; done
    [ "$(library_version)" = "$version" ] || die "driver $version was installed, but the loader finds libnvidia-ml $(library_version)."
}

# driver_swap MANAGER SOURCE VERSION MODULES KERNELS PLANNED RUNFILE DISPLAY PACKAGE...
driver_swap() {
    manager=$1 source=$2 version=$3 modules=$4 kernels=$5 planned=$6 runfile=$7 display=$8 && shift 8
    packages_for=driver-
    workspace /var/lib/gpurig/driver
    "${manager}_refresh"
    if [ -n "$runfile" ]; then runfile_unpack "$runfile"; else driver_choose "$1"; fi
    driver_sort "$@"
    driver_simulate
    use_kernels_gcc "${kernels##* }"
    step 'download the driver'
    [ -z "$install" ] || "${manager}_download" "$install" "$remove" || die "driver $version could not be downloaded. Nothing was changed."
    driver_keep
    driver_take_out
    touch "$previous/in-use"
    step "install driver $version and build its module"
    attempt noting_packages "$manager" driver_put_in >"$work/log" 2>&1
    if [ "$attempted" != 0 ]; then
        attempt driver_put_back
        quiet_daemons unmask
        outcome='The old driver could not be put back either; apply again to finish the change.'
        [ "$attempted" != 0 ] || outcome='The driver is as it was before.'
        [ "$attempted" != 0 ] || rm -rf "$previous"
        # The report shows the last lines, which must be the failure's.
        grep -v '^gpurig-' "$work/log" | tail -n 40
        die "$(sed -n 's/^gpurig-error: //p' "$work/log" | head -n 1) $outcome"
    fi
    cat "$work/log"
    quiet_daemons unmask
    driver_hold "$manager"
    rm -rf "$previous"
}

# driver_mend MANAGER SOURCE VERSION MODULES PACKAGE...: puts parts back, at the version of the module.
driver_mend() {
    manager=$1 source=$2 version=$3 modules=$4 && shift 4
    packages_for=driver-
    workspace /var/lib/gpurig/driver
    "${manager}_refresh"
    "${manager}_prefer" "$source" "$version" "$modules" "$work"
    parts=$(at_version_or_any "$@")
    no_cancel
    quiet_daemons mask
    attempt "${manager}_add" $parts
    quiet_daemons unmask
    return "$attempted"
}

# driver_remove MANAGER PLANNED
driver_remove() {
    manager=$1 planned=$2 install='' remove=$(driver_rows "$1" | cut -d ' ' -f 1)
    driver_simulate
    driver_take_out
    runfile_uninstall
    [ -z "$remove" ] || "${manager}_transact" '' "$remove" || die "$manager could not remove the driver."
    ldconfig
    quiet_daemons unmask
    rm -rf "$previous"
}
