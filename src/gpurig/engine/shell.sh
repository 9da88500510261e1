# shellcheck shell=sh
# What every request relies on. $library holds the text of all loaded functions, $me the shell's user.

tab='	'
newline='
'

# A predictable environment, whatever the user's start-up files did.
settle() {
    PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin
    export PATH LC_ALL=C
    unset LD_LIBRARY_PATH PYTHONPATH PYTHONHOME CDPATH TAR_OPTIONS GREP_OPTIONS JAVA_HOME
    umask 022
    cd / || exit
    ! has bsd_tools || bsd_tools
}

die() {
    printf 'gpurig-error: %s\n' "$*" >&2
    exit 1
}

# Says what a long change is busy with.
step() { printf 'gpurig-step: %s\n' "$*"; }

has() { command -v "$1" >/dev/null 2>&1; }

# Starting a program costs more than most of them then do, so these look before they start one.
exists() { [ -e "$1" ] || [ -L "$1" ]; }
make_folder() { [ -d "${1:-/}" ] || mkdir -p "$1"; }
remove_files() { for _file; do ! exists "$_file" || { rm -f "$@"; return; }; done; }

# privately COMMAND...: what it creates is for this user alone.
privately() {
    umask 077
    "$@" || { umask 022 && return 1; }
    umask 022
}

# attempt COMMAND...: sets $attempted to its exit status. As the condition of an `if`, it would run on after errors.
attempt() {
    set +e
    (set -e; "$@")
    attempted=$?
    set -e
}

# answer MARK SCRIPT: runs the script, then prints the mark and its exit status, which is also in $answered.
answer() {
    (set -eu; eval "$2")
    answered=$?
    printf '\n%s %s\n' "$1" "$answered"
}

# answer_together MARK SCRIPT...: runs them side by side, and answers in their order. The pipe carries nothing: it
# closes when the first has answered.
answer_together() {
    [ "$#" != 2 ] || { answer "$@"; return; }
    answer "$1" "$2" 4>&1 >&3 2>&3 | {
        _mark=$1 && shift 2
        _rest=$(answer_together "$_mark" "$@" </dev/null 2>&1)
        read -r _
        printf '%s\n' "$_rest"
    }
} 3>&1

# at_once SCRIPT: its output leaves in one piece. Each write would otherwise be an SSH packet of its own.
# If it is killed, the shell ends: the controller would otherwise wait for marks that never come.
at_once() {
    _said=$(eval "$1" </dev/null 2>&1 9>&-)
    # On the left of an ||, bash would ignore `set -e` in all that the script runs.
    # shellcheck disable=SC2181
    [ "$?" = 0 ] || exit
    printf '%s\n' "$_said"
}

# become USER COMMAND...
become() {
    if [ "$1" = "$me" ]; then
        shift && "$@"
    elif has runuser; then
        _user=$1 && shift && runuser -u "$_user" -- "$@"
    else
        _user=$1 && shift && sudo -n -H -u "$_user" -- "$@"
    fi
}

# standalone SCRIPT: prints a program that loads the library and runs the script. Its argument is who runs it.
standalone() {
    # This is how the shell itself can be made to quote a text.
    # shellcheck disable=SC2139
    alias library="$library" && alias library
    # shellcheck disable=SC2016
    printf '%s\n{\n%s\n} </dev/null\n' 'me=$1; eval "$library"; settle' "$1"
}

# as_user USER SCRIPT: the script travels on a pipe, so nothing in it shows in the process list.
as_user() {
    if [ "$1" = "$me" ]; then (eval "$2"); else standalone "$2" | become "$1" sh -s "$1"; fi
}

# receive USER START SIZE FILE: adds the next SIZE bytes of the shell's own input to a file of START bytes.
receive() {
    # shellcheck disable=SC2016
    head -c "$3" | become "$1" sh -c '{ [ "$2" != 0 ] || { mkdir -p "${1%/*}" && true >"$1"; }; } && cat >>"$1" ||
        { cat >/dev/null; rm -f "$1"; exit 1; }' sh "$4" "$2" && [ -n "$(become "$1" find "$4" -size "$(($2 + $3))c")" ]
} 9>&-

# take_lock FILE HOLDER: holds the host's lock for as long as this shell lives. A shell can outlive a
# cut connection by hours, so requests renew the lock, and one not renewed for two minutes is taken.
take_lock() {
    lock_file=$1
    make_folder "${1%/*}" && true >>"$lock_file" || return 1
    exec 9>>"$lock_file"
    if ! flock -w 2 9; then
        { read -r _pid && read -r _holder; } <"$lock_file"
        if [ -z "$(find "$lock_file" -mmin +2)" ] || ! { kill "$_pid" && flock -w 5 9; }; then
            exec 9>&-
            printf '%s\n' "$_holder"
            return 75
        fi
    fi
    printf '%s\n%s since %s\n' "$$" "$2" "$(date -u '+%Y-%m-%d %H:%M:%S UTC')" >"$lock_file"
}
