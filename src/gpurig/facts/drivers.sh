# shellcheck shell=sh
# shellcheck disable=SC2046

# driver_rows MANAGER: the rows of its listing that belong to a driver, each with "set" or "tool" added.
# Names differ by source and era, so the set is known by a driver's version. Tools have versions of their own.
driver_rows() {
    rows=$("$1_listing")
    printf '%s\n' "$rows" | awk '
        $1 ~ /^nvidia-(settings|modprobe|persistenced|xconfig)/ { print $0, "tool"; next }
        $1 ~ /^(linux-(modules|objects|signatures)|kmod)-nvidia/ ||
        $1 ~ /nvidia|^libcuda|^cuda-drivers|^libnv(cuvid|optix|sdm)/ && $2 ~ /^([0-9]+:)?[3-9][0-9][0-9]([.-]|$)/ { print $0, "set" }'
}

driver_set() { driver_rows "$1" | awk '$6 == "set" { print $1 }'; }

library_version() {
    library_file=$(ldconfig -p 2>/dev/null | sed -n 's/^.libnvidia-ml\.so\.1 (.*64.*) => //p' | head -n 1)
    [ -z "$library_file" ] || readlink -f "$library_file" | sed -n 's/.*\.so\.\([0-9]*\.[0-9.]*\)$/\1/p'
}

# probe_driver MANAGER: apt, dnf, or nothing where the packages are of another kind.
probe_driver() {
    if [ -n "$1" ]; then
        found=$(driver_rows "$1")
        printf '%s\n' "$found" | sed '/./s/^/package /'
        "$1_damage" $(printf '%s\n' "$found" | awk '$3 == "whole" && $6 == "set" { print $1 }') | sed 's/^/damaged /'
    fi
    if [ -e /usr/bin/nvidia-uninstall ]; then echo runfile; fi
    printf 'library %s\n' "$(library_version)"
    for source in /usr/src/nvidia*-[3-9][0-9][0-9].*/dkms.conf; do
        [ ! -f "$source" ] || { source=${source%/*} && echo "source ${source##*-}"; }
    done
}

# gpu_users FOLDER...: processes with a GPU open, as "PID USER NAME". The driver's own daemons and display servers are not work.
gpu_users() {
    for pid in $(find /proc/[0-9]*/fd -maxdepth 1 \( -lname '/dev/nvidia[0-9]*' -o -lname /dev/nvidia-uvm \) 2>/dev/null |
        cut -d / -f 3 | sort -nu); do
        read -r name 2>/dev/null <"/proc/$pid/comm" || continue
        [ "$#" = 0 ] || printf '%s/\n' "$@" | grep -qsFf - "/proc/$pid/maps" || continue
        case $name in
        nvidia-persiste* | nvidia-powerd | nv-fabricmanage* | nv-hostengine | dcgm-exporter) ;;
        Xorg | Xwayland | gnome-shell | kwin* | sddm-greeter*) ;;
        *) printf '%s %s %s\n' "$pid" "$(stat -c %U "/proc/$pid" 2>/dev/null)" "$name" ;;
        esac
    done
}

probe_docker_runtimes() {
    has dockerd || return 0
    echo installed
    systemctl --quiet is-active docker 2>/dev/null || return 0
    # shellcheck disable=SC2016
    docker --host unix:///var/run/docker.sock info --format 'runtimes{{range $name, $_ := .Runtimes}} {{$name}}{{end}}'
}
