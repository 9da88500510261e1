# shellcheck shell=sh
# NVIDIA's runtime hook grants a container its GPUs without telling systemd. Under systemd's cgroup driver, a reload
# applies the unit's own device list again, and the container loses them (NVIDIA/nvidia-container-toolkit#48).

# Prints "PID UNIT" for the processes in containers' scopes. If this host is a container, its own scope is left out.
list_container_processes() {
    grep -HsoE '(docker|cri-containerd|crio|libpod|nerdctl)-[0-9a-f]{64}\.scope' /proc/1/cgroup /proc/[0-9]*/cgroup |
        awk -F '[/:]' '$3 == 1 { own[$5] } !($5 in own) { print $3, $5 }'
}

# has_unlisted_gpu PID UNIT: whether the container has a GPU's device node that its unit does not allow.
has_unlisted_gpu() {
    set -- "$2" "/proc/$1/root/dev/"nvidia[0-9]*
    [ -e "$2" ] || return 1
    ! systemctl show --property DevicePolicy,DeviceAllow "$1" |
        grep -qE '^(DevicePolicy=auto|DeviceAllow=(/dev/char/195:[0-9]+|/dev/nvidia[0-9]+|char-(195|nvidia[a-z-]*|\*)) rw)'
}

probe_gpu_containers() {
    [ -d /run/systemd/system ] || return 0
    if has nvidia-container-runtime-hook && [ "$(get_docker_info '{{.CgroupDriver}}')" = systemd ]; then echo hook; fi
    processes=$(list_container_processes)
    [ -n "$processes" ] || return 0
    # shellcheck disable=SC2119
    { gpu_users | sed 's/^/busy /' && printf '%s\n' "$processes"; } |
        awk '$1 == "busy" { names[$2] = $4; next } !($2 in pids) || $1 in names { pids[$2] = $1 }
            END { for (unit in pids) print unit, pids[unit], names[pids[unit]] }' | sort |
        while read -r unit pid name; do
            if [ -n "$name" ] || has_unlisted_gpu "$pid" "$unit"; then printf 'container %s %s\n' "$unit" "$name"; fi
        done
}

# get_docker_info FORMAT: prints nothing unless the daemon runs. A request to its socket would start it.
get_docker_info() {
    ! systemctl --quiet is-active docker || docker --host unix:///var/run/docker.sock info --format "$1"
}
