# shellcheck shell=sh

probe_docker() {
    has dockerd || [ -f /etc/docker/daemon.json ] || return 0
    for runtime in nvidia-container-runtime nvidia-container-runtime-hook; do
        if has "$runtime"; then echo toolkit; fi
    done
    printf 'settings %s\n' "$(encoded /etc/docker/daemon.json)"
}
