# shellcheck shell=sh

service_enable() {
    systemctl --quiet unmask --runtime "$1"
    systemctl daemon-reload
    systemctl --quiet enable "$1"
}

# service_start NAME [restart]
service_start() {
    systemctl daemon-reload
    systemctl "${2:-start}" "$1" || { journalctl --no-pager -n 12 -u "$1"; die "systemd could not start it."; }
}

# It waits a moment, so that the answer to this request leaves first.
reboot_soon() {
    set -- sh -c 'sleep 1; shutdown -r now'
    if [ -d /run/systemd/system ]; then systemd-run --quiet "$@"; else setsid "$@" </dev/null >/dev/null 2>&1 & fi
}
