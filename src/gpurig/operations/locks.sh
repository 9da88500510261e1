# shellcheck shell=sh
# Locks that live on the file system they protect. flock is local to each host on many network mounts, and mkdir is
# atomic on all of them. The lock of PATH is the directory .NAME.gpurig-lock beside it. It holds one empty file,
# named HOST.BOOT_ID.PID, whose mtime the holder refreshes. Waiters time it with their own clock.

# Longer than the 60 seconds for which an NFS client caches attributes by default.
lock_timeout_seconds=150

# with_lock PATH COMMAND...: runs the command in a subshell while it holds the lock of PATH. It is reentrant.
# $existing_parent is the nearest ancestor of PATH that existed before. Every writer comes through here, so this
# is also where root checks that it controls the path.
with_lock() (
    lock_directory=${1%/*}/.${1##*/}.gpurig-lock locked_path=$1
    shift
    case ${held_locks-} in *"$newline$lock_directory$newline"*) "$@"; exit ;; esac
    held_locks=${held_locks-}$newline$lock_directory$newline
    locate "${locked_path%/*}"
    existing_parent=$nearest
    require_root_control "${locked_path%/*}"
    get_host_id
    lock_token=$lock_directory/$host_id.$$
    acquire_lock
    heartbeat_pid=
    if [ -z "${is_brief-}" ]; then
        # shellcheck disable=SC2016
        sh -c 'while sleep 10 && kill -0 "$1"; do touch -c "$2"; done' sh "$$" "$lock_token" </dev/null >/dev/null 2>&1 7>&- 8>&- 9>&- &
        heartbeat_pid=$!
    fi
    trap release_lock EXIT
    trap 'exit 143' TERM
    ("$@")
)

# with_brief_lock PATH COMMAND...: the same without refreshing the lock, for a command that takes no time.
with_brief_lock() (
    is_brief=yes
    with_lock "$@"
)

# with_cache_lock CACHE COMMAND...: this lock is inside the cache. An NFS client forgets which names a directory lacks
# when it changes that directory, so it then sees the files that other hosts have added.
with_cache_lock() {
    _cache=$1 && shift
    with_lock "$_cache/downloads" "$@"
}

acquire_lock() {
    _last_state='' _unchanged_since='' _delay=0.05 _failures=0
    until make_folder "${lock_directory%/*}" 2>/dev/null && mkdir "$lock_directory" 2>/dev/null && true >"$lock_token"; do
        if [ -d "$lock_directory" ]; then
            _failures=0
            break_stale_lock
        elif [ "$((_failures += 1))" -ge 20 ]; then
            # No holder explains the failure, so mkdir runs once more to report it.
            { make_folder "${lock_directory%/*}" && mkdir "$lock_directory"; } || die "cannot create the lock of $locked_path as $me."
            rmdir "$lock_directory"
        fi
        sleep "$_delay"
    done
}

# Only one waiter can delete the holder's file, and rmdir fails once the next holder has created its own.
break_stale_lock() {
    for _holder in "$lock_directory"/*; do :; done
    _state=$_holder$(stat -c %Y "$_holder" 2>/dev/null) || :
    _now=$(date +%s)
    [ "$_state" = "$_last_state" ] || _last_state=$_state _unchanged_since=$_now
    _idle_seconds=$((_now - _unchanged_since))
    if [ "$_idle_seconds" -ge 2 ] && [ "$_delay" != 1 ]; then
        _delay=1 _name=${_holder##*/}
        step "wait for ${_name%%.*}, which holds the lock of $locked_path"
    fi
    if [ ! -e "$_holder" ]; then
        [ "$_idle_seconds" -lt 10 ] || rmdir "$lock_directory" 2>/dev/null ||
            [ "$_idle_seconds" -lt "$lock_timeout_seconds" ] || die "cannot remove the stale lock $lock_directory. Delete it."
    elif [ "$_idle_seconds" -ge "$lock_timeout_seconds" ] || is_dead_local_holder "${_holder##*/}"; then
        if rm "$_holder" 2>/dev/null; then
            rmdir "$lock_directory" 2>/dev/null || :
        elif [ "$_idle_seconds" -gt "$((lock_timeout_seconds + 5))" ]; then
            die "cannot remove the stale lock $lock_directory. Delete it."
        fi
    fi
}

# is_dead_local_holder HOST_ID.PID
is_dead_local_holder() {
    [ "${1%.*}" = "$host_id" ] || return 1
    case $(kill -0 "${1##*.}" 2>&1) in *'No such process'*) ;; *) return 1 ;; esac
}

release_lock() {
    _status=$?
    # Unless it waits, bash reports the kill in the middle of the command's output.
    [ -z "$heartbeat_pid" ] || { kill -9 "$heartbeat_pid" && wait "$heartbeat_pid"; } 2>/dev/null || :
    if rm "$lock_token" 2>/dev/null; then rmdir "$lock_directory" 2>/dev/null || :; fi
    exit "$_status"
}
