# shellcheck shell=sh
# shellcheck disable=SC2016

# probe_storage PATH...: where each path leads, who besides root controls the way there, and the mounts that other
# hosts may have too. Those are network, FUSE and bind mounts, in a container any but its root, and those below them.
probe_storage() {
    all_components=/
    for asked; do
        locate "$asked"
        resolve_components "$path"
        printf 'path %s\t%s\t%s' "$asked" "$path" "${resolved_path:-/}"
        components=${components#/}$newline
        while [ -n "$components" ]; do
            component=${components%%"$newline"*} components=${components#*"$newline"}
            [ -n "$component" ] || continue
            printf '\t%s' "$component"
            case $all_components$newline in *"$newline$component$newline"*) ;; *) all_components=$all_components$newline$component ;; esac
        done
        echo
    done
    list_foreign_controllers "$all_components"
    get_host_id
    printf 'host %s\n' "$host_name"
    if is_container || [ -e /run/host/container-manager ]; then export in_container=yes; fi
    read_mount_table '
        {
            for (i = 7; $i != "-"; i++) continue
            type = $(i + 1); point = decode($5); kind = ""
            if (type ~ /^(nfs4?|cifs|smb3|smbfs|afs|lustre|ceph|gpfs|beegfs|panfs|wekafs|fuse\.(sshfs|glusterfs|ceph-fuse))$/) kind = "network"
            else if (type ~ /^fuse(\.|$)/) kind = "fuse"
            else if (ENVIRON["in_container"] && point !~ /^\/((proc|sys|dev)(\/|$)|$)/) kind = "device"
            else if ($4 != "/" && point != "/" && type != "btrfs") kind = "device"
            else for (shared in points) if (index(point "/", shared "/") == 1) kind = "local"
            if (kind == "") next
            points[point]
            if (!boot_time) while ((getline line <"/proc/stat") > 0) if (sub(/^btime /, "", line)) print "boot_time " (boot_time = line)
            print "mount " kind "\t" point "\t" (kind == "device" ? $3 : decode($(i + 2))) "\t" decode($4)
        }'
}

is_container() { [ -e /.dockerenv ] || [ -e /run/.containerenv ] || [ -e /run/systemd/container ]; }

# get_host_id: sets $host_name and $host_id. Clones share a host name, and containers a boot id.
get_host_id() {
    { read -r host_name </proc/sys/kernel/hostname && read -r _boot_id </proc/sys/kernel/random/boot_id; } 2>/dev/null ||
        { host_name=$(uname -n) && _boot_id=$(boot_id); }
    host_id=$host_name.$_boot_id
}
