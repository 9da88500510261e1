# shellcheck shell=sh
# shellcheck disable=SC2016,SC2046,SC2086
# dnf.sh has the same functions under its own prefix. Lists of names are split on spaces on purpose.

# Runs a command, again and again for up to half an hour while someone else holds a package lock.
apt_patiently() {
    tries=0
    until said=$(DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 "$@" 2>&1 8>&-); do
        tries=$((tries + 1))
        case $tries:$said in
        900:*) ;;
        *"Could not get lock"* | *"locked by another process"*) step 'wait for the package lock' && sleep 2 && continue ;;
        esac
        printf '%s\n' "$said"
        return 1
    done
    printf '%s\n' "$said"
}

# apt_get ARGUMENT...: obeys $apt_pins, and lets maintainer scripts find the compiler in $compilers.
apt_get() {
    # Before apt 1.1, one option stood for both.
    case $(apt-get -v) in 'apt 0.'* | 'apt 1.0'*) allowed=--force-yes ;; *) allowed='--allow-change-held-packages --allow-downgrades' ;; esac
    # apt runs both hooks while it holds the dpkg lock. See operations/packages.sh.
    [ -z "${GPURIG_PACKAGE_LOG-}" ] || set -- \
        -o 'DPkg::Pre-Invoke::={ echo begin && dpkg-query -W -f "before \${binary:Package} \${Status}\n"; } >>"$GPURIG_PACKAGE_LOG"' \
        -o 'DPkg::Post-Invoke::={ dpkg-query -W -f "after \${binary:Package} \${Status}\n" && echo end; } >>"$GPURIG_PACKAGE_LOG"' "$@"
    apt_patiently apt-get ${GPURIG_RELAY:+-c $GPURIG_RELAY/apt.conf} -q -y --no-install-recommends $allowed -o Dpkg::Options::=--force-confold \
        ${apt_pins:+-o Dir::Etc::Preferences=$apt_pins} ${compilers:+-o DPkg::Path=$compilers:/usr/sbin:/usr/bin:/sbin:/bin} "$@"
}

apt_refresh() {
    step 'read the package lists'
    # One dead third-party source must not stop us; a package that it hides is reported below.
    if relay_forgets; then apt-get clean && find /var/lib/apt/lists -type f ! -name lock -delete; fi
    apt_get update || :
    if [ -n "$(dpkg --audit)$(ls /var/lib/dpkg/updates)" ]; then
        apt_patiently dpkg --force-confold --configure -a || :
    fi
}

apt_offers() { apt-cache policy "$1" | grep -q '^ *Candidate: [^(]'; }

dpkg_version() { dpkg-query -W -f '${Status} ${Version}' "$1" 2>/dev/null | sed -n 's/.* ok installed //p'; }

# apt_add PACKAGE[=VERSION]...: never removes a package. One that is installed is put back at the version it has.
apt_add() {
    wanted=
    for asked; do
        name=${asked%%=*}
        case $asked in *=*) version=${asked#*=} ;; *) version=$(dpkg_version "$name") ;; esac
        [ -n "$version" ] || apt_offers "$name" || die "apt has no package $name. Check the name, the host's sources and its network."
        wanted="$wanted $name${version:+=$version}"
    done
    held=$(apt-mark showhold)
    step "download $*"
    apt_get --no-remove --reinstall --download-only install $wanted || die "apt could not install $*."
    no_cancel
    step "install $*"
    attempt noting_packages apt apt_get --no-remove --reinstall install $wanted
    failed=$attempted
    # Installing a held package releases it.
    [ -z "$held" ] || apt_hold $held >/dev/null
    [ "$failed" = 0 ] || die "apt could not install $*."
}

apt_install() {
    apt_refresh
    apt_add "$@"
}

# apt_drop KEEP_CONFIGURATION PACKAGE...: dpkg refuses each one that something else needs, and removes the rest.
# Those on the lines of KEEP_CONFIGURATION had left configuration or data before gpurig came, and are not purged.
apt_drop() {
    configured=${1:-/} && shift
    purged=$(printf '%s\n' "$@" | grep -vxF -e "$configured" || :)
    apt_patiently dpkg --remove "$@" || :
    [ -z "$purged" ] || apt_patiently dpkg --purge $purged || :
    for name; do [ -z "$(dpkg_version "$name")" ] || echo "$name install"; done | dpkg --set-selections
}

apt_hold() { apt_patiently apt-mark hold "$@"; }

apt_release() { apt_patiently apt-mark unhold "$@"; }

# apt_versions PACKAGE: "VERSION FULL_VERSION SOURCE", newest first. NVIDIA's repositories are the flat ones.
apt_versions() {
    apt-cache madison "$1" | awk '$NF == "Packages" {
        version = $3; sub(/^[0-9]+:/, "", version); sub(/[-+~].*/, "", version); print version, $3, (NF < 8 ? "repo" : "distro") }'
}

# apt_exactly PACKAGE FULL_VERSION
apt_exactly() { printf '%s=%s\n' "$1" "$2"; }

# apt_prefer SOURCE VERSION MODULES FOLDER: makes apt take all of a driver at that version, until the job ends.
apt_prefer() {
    apt_pins=$4/preferences
    names='*nvidia* libcuda1* libcudadebugger1 cuda-drivers* libnvcuvid* libnvoptix* libnvsdm* libxnvctrl*'
    {
        [ "$1" = repo ] || printf 'Package: %s\nPin: release l=NVIDIA CUDA\nPin-Priority: -1\n\n' "$names"
        [ "$1" != repo ] || printf 'Package: %s\nPin: version %s-*ubuntu0.*\nPin-Priority: -1\n\n' "$names" "$2"
        printf 'Package: %s\nPin: version %s-*\nPin-Priority: 1001\n\n' "$names" "$2"
        cat /etc/apt/preferences 2>/dev/null || :
    } >"$apt_pins"
}

# apt_simulate INSTALL REMOVE: "install NAME" and "remove NAME" for all that this would do.
apt_simulate() {
    outcome=$(apt_transact "$1" "$2" --simulate) || { printf '%s\n' "$outcome" >&2 && return 1; }
    printf '%s\n' "$outcome" | sed -n 's/^Inst \([^ ]*\).*/install \1/p; s/^Remv \([^ ]*\).*/remove \1/p'
}

apt_download() { apt_transact "$1" "$2" --download-only; }

# apt_transact INSTALL REMOVE [OPTION]
apt_transact() { apt_get ${3-} install $1 $(for name in $2; do echo "$name-"; done); }

# apt_keep PACKAGE...: copies of the installed packages, in the current folder.
apt_keep() {
    for name; do
        # Archives drop a version as soon as it has a successor.
        apt_get download -o APT::Sandbox::User=root "$name=$(dpkg-query -W -f '${Version}' "$name")" >/dev/null || {
            has dpkg-repack || (apt_add dpkg-repack)
            dpkg-repack "$name"
        } || return
    done
}

# apt_put_back FOLDER PACKAGE...: takes those packages out, and installs what apt_keep left in the folder.
apt_put_back() {
    folder=$1 && shift
    [ "$#" = 0 ] || apt_patiently dpkg --remove --force-depends --force-remove-reinstreq --force-hold "$@" || :
    set --
    for file in "$folder"/*.deb; do
        [ -f "$file" ] || continue
        name=$(dpkg-deb -W --showformat '${Package}:${Architecture}' "$file")
        [ "$(dpkg_version "${name%:all}")" = "$(dpkg-deb -f "$file" Version)" ] || set -- "$@" "$file"
    done
    # A package can need another to be configured before it is even unpacked, hence a second try.
    [ "$#" = 0 ] || apt_patiently dpkg --force-confold --install "$@" || apt_patiently dpkg --force-confold --skip-same-version --install "$@" || :
    apt_patiently dpkg --force-confold --configure -a
}

# apt_trust FILE KEYRING: the file is a key in ASCII armour, or NVIDIA's keyring package.
apt_trust() {
    journal file "$2" /var/lib/gpurig/backups
    mkdir -p "${2%/*}"
    staged "$2"
    case $(head -c 7 "$1") in
    '!<arch>') dpkg-deb --fsys-tarfile "$1" | tar -xO --wildcards '*/keyrings/*.gpg' ;;
    *) sed '1,/^[[:space:]]*$/d; /^[=-]/d' "$1" | tr -d '\r' | base64 -d ;;
    esac >"$staged" && [ -s "$staged" ] || die "the download for $2 holds no key. Check the mirror."
    chmod 644 "$staged"
    journal_replacing "$2"
    mv -f "$staged" "$2"
}
