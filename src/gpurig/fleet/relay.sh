# shellcheck shell=sh

# relay_prepare FOLDER CERTIFICATE APT_SETTINGS EXACT: for a bundle, the package manager's own caches must not be
# used. What is in them would be missing from the bundle, or be newer than what it has.
relay_prepare() {
    rm -rf "$1" && mkdir -p "$1/archives/partial"
    printf %s "$2" >"$1/ca.pem"
    (umask 077 && printf %s "$3" >"$1/apt.conf")
    [ -z "$4" ] || touch "$1/forget"
}
