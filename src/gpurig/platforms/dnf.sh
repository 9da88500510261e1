# shellcheck shell=sh
# shellcheck disable=SC2046,SC2086
# The functions of apt.sh, for dnf. It waits for its own locks.

dnf_run() { dnf -y --setopt=install_weak_deps=False --setopt=exit_on_lock=False ${GPURIG_RELAY:+--setopt=sslcacert=$GPURIG_RELAY/ca.pem --setopt=timeout=3600} ${dnf_options-} "$@" 8>&-; }

# dnf_parse_transaction: "new NAME", "change NAME" or "remove NAME" for each row of the table that dnf prints.
dnf_parse_transaction() {
    awk '
        /^[^ ]/ { action = /^Removing( dependent.*)?:/ ? "remove" : /^Installing( [a-z ]*)?:/ ? "new" : /^(Upgrading|Downgrading)( [a-z ]*)?:/ ? "change" : "" }
        action && /^ [^ ]/ { print action, $1 }'
}

# dnf_run_logged ARGUMENT...: `dnf_run`, which also reports its transaction. See operations/packages.sh.
dnf_run_logged() {
    [ -n "${GPURIG_PACKAGE_LOG-}" ] || { dnf_run "$@"; return; }
    _before=$(rpm -qa --qf 'before %{NAME} installed\n') _status=0
    _output=$(dnf_run "$@" 2>&1) || _status=$?
    printf '%s\n' "$_output"
    # rpm runs a transaction only if, under its lock, none of the new packages is installed yet.
    case $_output in *"${newline}Running transaction$newline"*)
        printf '%s\n' begin "$_before" "$(printf '%s\n' "$_output" | dnf_parse_transaction | sed -n 's/^new \(.*\)/after \1 installed/p')" end >>"$GPURIG_PACKAGE_LOG"
        ;;
    esac
    return "$_status"
}

dnf_refresh() {
    step 'read the package lists'
    # One dead third-party repository must not stop us; a package that it hides is reported below.
    dnf_options='--setopt=*.skip_if_unavailable=True'
    if relay_forgets; then dnf_run -q clean all; fi
    dnf_run -q makecache --refresh || :
}

dnf_offers() { [ -n "$(dnf_run -q repoquery "$1" 2>/dev/null)" ]; }

# DKMS is in EPEL. Rocky and Alma have a package that enables it.
dnf_find_dkms() {
    rpm -q dkms >/dev/null || dnf_offers dkms || { dnf_offers epel-release && (dnf_add epel-release); } ||
        die "DKMS comes from EPEL, which is not enabled here. Enable it, and apply again."
}

dnf_add() {
    no_cancel
    step "install $*"
    again=
    for name; do
        if [ "$name" = dkms ]; then dnf_find_dkms; fi
        if rpm -q "$name" >/dev/null; then again="$again $name"; fi
    done
    attempt noting_packages dnf dnf_run_logged install "$@"
    [ "$attempted" = 0 ] || die "dnf could not install $*. Check the names, the host's repositories and its network."
    [ -z "$again" ] || dnf_run reinstall $again || die "dnf could not install$again again."
}

dnf_install() {
    dnf_refresh
    dnf_add "$@"
}

# dnf_drop KEEP_CONFIGURATION PACKAGE...: rpm refuses each one that something else needs, and always keeps edited files.
dnf_drop() {
    shift
    rpm --erase "$@" 2>/dev/null && return
    more=yes
    while [ -n "$more" ]; do
        more=
        for name; do if rpm --erase "$name" 2>/dev/null; then more=yes; fi; done
    done
}

dnf_hold() {
    [ -f "${versionlocks%.list}.conf" ] || dnf_add python3-dnf-plugin-versionlock
    dnf_release "$@"
    rpm -q --qf '%{NAME}-%{EPOCHNUM}:%{VERSION}-%{RELEASE}.*\n' "$@" >>"$versionlocks"
}

dnf_release() {
    [ ! -f "$versionlocks" ] || for name; do sed -i "/^$name-[0-9]*:/d" "$versionlocks"; done
}

dnf_versions() {
    dnf_run -q repoquery --disableplugin=versionlock --disable-modular-filtering --qf '%{version} %{version}-%{release} repo' "$1" | sort -rV
}

dnf_exactly() { printf '%s-%s\n' "$1" "$2"; }

# Before RHEL 10, each branch and flavour is a module stream, and only the enabled one can be seen.
dnf_prefer() {
    dnf_options="$dnf_options --disableplugin=versionlock"
    case $3 in open) stream=${2%%.*}-open ;; *) stream=${2%%.*}-dkms ;; esac
    streams=$(dnf_run -q module list --all nvidia-driver 2>/dev/null | awk '$1 == "nvidia-driver" { print $2 }')
    [ -n "$streams" ] || return 0
    # The newest branch has a stream without its number.
    printf '%s\n' "$streams" | grep -qxF "$stream" || case $3 in open) stream=open-dkms ;; *) stream=latest-dkms ;; esac
    dnf_stream=$stream dnf_options="$dnf_options --setopt=*.module_hotfixes=True"
}

dnf_simulate() {
    outcome=$(dnf_run --assumeno --allowerasing ${1:+install} ${1:-remove $2} 2>&1) || :
    case $outcome in *'Transaction Summary'* | *'Nothing to do'*) ;; *) printf '%s\n' "$outcome" >&2 && return 1 ;; esac
    printf '%s\n' "$outcome" | dnf_parse_transaction | sed -E 's/^(new|change) /install /'
}

dnf_download() { [ -z "$1" ] || dnf_run --downloadonly --allowerasing install $1; }

dnf_transact() {
    [ -z "$1" ] || dnf_run_logged --allowerasing install $1 || return
    left=$(for name in $2; do ! rpm -q "$name" >/dev/null || echo "$name"; done)
    [ -z "$left" ] || dnf_run --noautoremove remove $left || return
    [ -z "${dnf_stream-}" ] || { dnf_run module reset nvidia-driver && dnf_run module enable "nvidia-driver:$dnf_stream"; }
}

dnf_keep() {
    cp /etc/dnf/modules.d/nvidia-driver.module . 2>/dev/null || :
    dnf_run --disableplugin=versionlock '--setopt=*.module_hotfixes=True' download $(rpm -q "$@")
}

dnf_put_back() {
    folder=$1 && shift
    [ "$#" = 0 ] || rpm --erase --nodeps --allmatches "$@" || :
    rm -f /etc/dnf/modules.d/nvidia-driver.module
    [ ! -f "$folder/nvidia-driver.module" ] || cp "$folder/nvidia-driver.module" /etc/dnf/modules.d/
    set -- "$folder"/*.rpm
    [ ! -f "$1" ] || rpm --upgrade --oldpackage --replacepkgs "$@"
}
