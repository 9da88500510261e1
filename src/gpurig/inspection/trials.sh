# shellcheck shell=sh
# shellcheck disable=SC2016

# Enters a new folder that goes when the script ends. Hardened hosts let nothing run from /tmp.
enter_scratch() {
    if [ -w "$HOME" ]; then scratch=$HOME; else scratch=/tmp; fi
    scratch=$(mktemp -d "$scratch/.gpurig-verify-XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" || return
}

# try_compiled FILE SOURCE LIBRARIES GPUS SECONDS COMPILER...: compiles, then runs once for each of the GPUs.
try_compiled() {
    enter_scratch
    printf %s "$2" >"$1"
    libraries=$3 gpus=$4 seconds=$5 && shift 5
    compiled=$(limited 120 "$@")
    printf '%s\n' "$compiled"
    case $compiled in *'gpurig-exit 0') ;; *) return 0 ;; esac
    for gpu in $gpus; do
        printf '\001'
        limited "$seconds" env CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES="$gpu" \
            LD_LIBRARY_PATH="$libraries" DYLD_LIBRARY_PATH="$libraries" ./program
    done
}

# try_python SOURCE COMMAND...: in an empty folder, since one named torch would hide the package.
try_python() {
    enter_scratch
    printf %s "$1" >numerics.py
    shift
    limited 280 env "$@"
}

# Prints what the user's own shell sets up when they log in at a terminal.
try_login() {
    shell=$(getent passwd "$me") || :
    shell=${shell##*:}
    shell=${shell:-/bin/sh}
    printf 'shell %s\n' "$shell"
    cd "$HOME" 2>/dev/null || :
    show='echo; echo gpurig-environment; /usr/bin/env'
    set -- env -i HOME="$HOME" USER="$me" LOGNAME="$me" SHELL="$shell" TERM=dumb PATH=/usr/local/bin:/usr/bin:/bin
    case $shell in
    */nologin | */false) return 0 ;;
    # csh is a login shell only if -l is its one option.
    *csh) seen=$(limited 20 "$@" sh -c 'echo "$1" | "$0" -l' "$shell" "$show") ;;
    *)
        seen=$(limited 20 "$@" "$shell" -l -i -c "$show")
        # At a terminal, some users' files hand over to tmux or to another shell.
        case $seen in *gpurig-environment*) ;; *) seen=$(limited 20 "$@" "$shell" -l -c "$show") ;; esac
        ;;
    esac
    # The other variables may hold secrets.
    printf '%s\n' "$seen" |
        awk '/^gpurig-environment$/ { on = 1 } on && /^(LD_LIBRARY_PATH|PATH|CUDA_(HOME|VISIBLE_DEVICES))=/ { print "has " $0 }'
}
