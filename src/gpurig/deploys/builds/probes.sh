# shellcheck shell=sh

probe_cpu() {
    if [ -r /proc/cpuinfo ]; then
        awk '/^(flags|Features)/ { print; exit }' /proc/cpuinfo
    else
        sysctl -n machdep.cpu.features machdep.cpu.leaf7_features 2>/dev/null || :
    fi
}

# meminfo PATTERN: in MiB, the largest of the matching figures.
meminfo() { awk -v names="^($1):" '$1 ~ names && $2 > most { most = $2 } END { print int(most / 1024) }' /proc/meminfo; }

# The limits of this process's control group and of those above it, in MiB. A container's meminfo is its host's.
memory_limits() {
    sed -n 's#^0::#/sys/fs/cgroup#p; s#^[0-9]*:memory:#/sys/fs/cgroup/memory#p' /proc/self/cgroup 2>/dev/null |
        while read -r group; do
            while [ "${#group}" -ge 14 ]; do
                cat "$group/memory.max" "$group/memory.limit_in_bytes" 2>/dev/null || :
                group=${group%/*}
            done
        done | awk '/^[0-9]/ && $1 < 2 ^ 50 { print int($1 / 1048576) }'
}

# memory_mib PATTERN
memory_mib() {
    if [ -r /proc/meminfo ]; then
        { meminfo "$1" && memory_limits; } | sort -n | head -n 1
    else
        echo $(($(sysctl -n hw.memsize) / 1048576))
    fi
}

# probe_room FOLDER MIB: what is in the folder counts as room. Adding it up is slow, and needless with that much free.
probe_room() {
    locate "$1"
    measure_space "$nearest"
    free=$((free / 1024)) taken=
    [ "$free" -ge "$2" ] || taken=$(du -sk "$1" 2>/dev/null | awk '{ print int($1 / 1024) }')
    printf 'cores %s\nmemory %s\n' "$(nproc)" "$(memory_mib MemTotal)"
    printf 'swap %s\n' "$(if [ -r /proc/meminfo ]; then meminfo SwapTotal; else echo 0; fi)"
    echo "disk $((free + ${taken:-0}))"
    [ -f "$1.started" ] || return 0
    flock -n "$1.started" true || echo running
    echo
    cat "$1.started"
}

probe_installed_wheels() { receipt_header "$1/.gpurig/receipt"; }

# read_block FILE SIZE NUMBER
read_block() { dd if="$1" bs="$2" skip="$3" count=1 2>/dev/null | base64; }
