# shellcheck shell=sh
# Before an apply changes a path, it notes how to undo that in BACKUPS/undo/GENERATION/NUMBER. The entry's file
# `what` has four lines: "gpurig-undo 1", the kind of change, the path, and the nearest part of it that existed.

# journal KIND PATH BACKUPS: sets $noted to a new entry, which counts once `journal_commit` has run.
journal() {
    noted=
    [ -n "${generation-}" ] || return 0
    locate "$3"
    _journal=$path/undo/$generation _number=1000
    if [ -n "${shared_run-}" ] && [ "$path" != /var/lib/gpurig/backups ] && [ ! -d "$_journal" ]; then
        privately mkdir -p "$path/undo/shared-$shared_run"
        link_shared_journal "$path"
    fi
    [ -d "$_journal" ] || privately mkdir -p "$_journal"
    # Several hosts can share the journal, so mkdir decides who gets a number.
    until [ ! -e "$_journal/$_number" ] && mkdir -m 700 "$_journal/$_number" 2>/dev/null; do
        [ -e "$_journal/$_number" ] || { mkdir -m 700 "$_journal/$_number" || exit; break; }
        _number=$((_number + 1))
    done
    noted=$_journal/$_number
    if [ "$2" = "${locked_path-}" ]; then nearest=$existing_parent; else locate "${2%/*}"; fi
    _what="gpurig-undo 1$newline$1$newline$2$newline$nearest"
}

# link_shared_journal BACKUPS: hosts that share storage in one run, $shared_run, share its journal. Whichever of them
# has made a change, each can then undo it.
link_shared_journal() {
    locate "$1"
    [ -n "${generation-}" ] && [ -d "$path/undo/shared-$shared_run" ] || return 0
    exists "$path/undo/$generation" || ln -sn "shared-$shared_run" "$path/undo/$generation" 2>/dev/null || [ -d "$path/undo/$generation" ]
}

# One short write is whole or absent, and an empty file counts as none.
journal_commit() { [ -z "$noted" ] || printf '%s\n' "$_what" >"$noted/what"; }

# journal_replacing PATH: what is there is about to give way to $staged.
journal_replacing() {
    [ -n "$noted" ] || return 0
    if [ -L "$1" ] || [ -f "$1" ]; then cp -pP "$1" "$noted/before"; fi
    cp -P "$staged" "$noted/after"
    journal_commit
}

# journal_say NAME TEXT
journal_say() { [ -z "${noted-}" ] || printf '%s\n' "$2" >"$noted/$1"; }

# attic_of PATH [PART]: where the version before is kept. It is beside the path, so that a rename reaches it.
attic_of() { printf '%s\n' "${1%/*}/.${1##*/}.gpurig-old${2-}"; }
