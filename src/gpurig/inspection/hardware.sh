# shellcheck shell=sh

probe_hardware() {
    for device in /sys/bus/pci/devices/*; do
        # A virtual function is part of a card, and always reads as if it were gone.
        [ -r "$device/vendor" ] && [ ! -e "$device/physfn" ] || continue
        read -r vendor <"$device/vendor"
        [ "$vendor" = 0x10de ] || continue
        read -r class <"$device/class"
        case $class in 0x03*) ;; *) continue ;; esac
        read -r id <"$device/device"
        # sysfs remembers the ids of a card that is gone, but its configuration space then reads all ones.
        answer=$(od -An -tx1 -N2 "$device/config" 2>/dev/null | tr -d ' \n')
        holder=$(readlink "$device/driver") || holder=
        printf 'slot %s\t10de:%s\t%s\t%s\n' "${device##*/}" "${id#0x}" "${holder##*/}" "$answer"
    done
    for known in /proc/driver/nvidia/gpus/*; do
        if [ -d "$known" ]; then printf 'known %s\n' "${known##*/}"; fi
    done
    for node in /dev/nvidiactl /dev/nvidia[0-9]*; do
        if [ -e "$node" ] && ! { [ -r "$node" ] && [ -w "$node" ]; }; then printf 'closed %s\n' "$node"; fi
    done
    printf 'cores %s\n' "$(nproc)"
    sed -n 's/^MemTotal: *\([0-9]*\).*/memory \1/p' /proc/meminfo 2>/dev/null || :
    sed -n '/^flags/{s/^[^:]*:/flags/p;q;}' /proc/cpuinfo 2>/dev/null || :
    # Most systems keep the kernel's log from users, so it only ever adds to what is known.
    dmesg 2>/dev/null | grep -E 'fallen off the bus|Killed process|invalid opcode' | tail -n 50 | sed 's/^/log /'
}

# probe_smi SECONDS: where the cards have no module yet, nvidia-smi would load one. Looking must not.
probe_smi() {
    PATH=$PATH:/usr/lib/wsl/lib
    has nvidia-smi || return 0
    if [ ! -d /sys/module/nvidia ] && probe_system | grep -q '^gpu '; then
        echo spared
    else
        limited "$1" nvidia-smi -q -x
    fi
}
