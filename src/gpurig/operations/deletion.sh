# shellcheck shell=sh
# shellcheck disable=SC3013
# Deletes trees by their receipts. A tree's other entries return to its installed path, $live, or else go to $backups.

# discard PATH: deletes a scratch directory that only gpurig writes to. One that holds a mount point is renamed.
discard() {
    exists "$1" || return 0
    _mounts=$(list_mount_points "$1") || return
    if [ -n "$_mounts" ]; then keep_remainder "$1" "$1"; return; fi
    rm -rf "$1" 2>/dev/null && return
    if holds_only_busy_files "$1"; then postpone_deletion "$1"; else chmod -R u+w "$1" && rm -rf "$1"; fi
}

# holds_only_busy_files DIRECTORY: NFS and FUSE rename a deleted file while it is open, and delete it when it is closed.
holds_only_busy_files() {
    [ -n "$(find "$1" -xdev ! -type d -print -quit)" ] &&
        [ -z "$(find "$1" -xdev ! -type d ! -name '.nfs[0-9a-f]*' ! -name '.fuse_hidden[0-9a-f]*' -print -quit)" ]
}

# postpone_deletion DIRECTORY: frees its name. `gc` deletes it once its files are closed.
postpone_deletion() {
    case $1 in *.gpurig-trash-*) return ;; esac
    get_unused_name "$1.gpurig-trash-$$"
    mv -T "$1" "$unused_name"
}

# keep_remainder DIRECTORY ORIGIN: gives what cannot be deleted or moved a name that no command deletes.
keep_remainder() {
    get_unused_name "$2.gpurig-backup-$(now)"
    mv -T "$1" "$unused_name" || die "cannot delete $1. If it is a mount point, unmount it."
    report_move "$1" "$unused_name"
}

# get_unused_name PATH: sets $unused_name.
get_unused_name() {
    unused_name=$1 _suffix=1
    while exists "$unused_name"; do unused_name=$1-$((_suffix += 1)); done
}

# report_move FROM TO: the controller turns these lines of a job's log into a finding.
report_move() { printf 'gpurig-moved: %s to %s\n' "$1" "$2" | tr -d '\000-\011\013-\037' >&2; }

# move_to_backups PATH...: the paths are in one directory, below the current one.
move_to_backups() {
    [ -n "${_backup_root-}" ] || { locate "$backups" && get_unused_name "$path/$(now)-$$" && _backup_root=$unused_name; }
    _directory=${1%/*}
    _directory=$_backup_root$live${_directory#.}
    privately mkdir -p "$_directory"
    mv -n "$@" "$_directory/"
    if [ "$#" = 1 ]; then report_move "$live${1#.}" "$_directory"; else report_move "$live${1#.} and $(($# - 1)) more" "$_directory"; fi
}

# move_listed_to_backups: reads paths from stdin.
move_listed_to_backups() {
    set --
    while IFS= read -r _listed; do
        exists "$_listed" || continue
        if [ "$#" != 0 ] && { [ "${1%/*}" != "${_listed%/*}" ] || [ "$#" = 500 ]; }; then move_to_backups "$@"; set --; fi
        set -- "$@" "$_listed"
    done
    [ "$#" = 0 ] || move_to_backups "$@"
}

# is_duplicate PATH OTHER
is_duplicate() {
    if [ -L "$1" ] || [ -L "$2" ]; then
        [ "$(readlink "$1")" = "$(readlink "$2")" ]
    else
        [ "$1" -ef "$2" ] || { [ -f "$1" ] && [ -f "$2" ] && cmp -s "$1" "$2"; }
    fi
}

is_real_directory() { [ -d "$1" ] && [ ! -L "$1" ]; }

# restore_entry PATH: moves an unmanaged entry from the current directory to the same path in $live.
# With $outdated set, the entry may be a copy of one that its owner has since edited or deleted, so it is backed up.
restore_entry() {
    exists "$1" || return 0
    if is_real_directory "$1" && [ -n "$(list_mount_points "$1")" ]; then return; fi
    if [ -z "${outdated-}" ] && ! exists "$live/$1" && make_folder "$live/${1%/*}" 2>/dev/null; then
        mv -nT "$1" "$live/$1" 2>/dev/null || :
        exists "$1" || return 0
    fi
    if is_real_directory "$1" && is_real_directory "$live/$1"; then
        for _child in "$1"/* "$1"/.[!.]* "$1"/..?*; do restore_entry "$_child"; done
        rmdir "$1" 2>/dev/null || :
    elif is_duplicate "$1" "$live/$1"; then
        rm -f "$1"
    else
        move_to_backups "$1"
    fi
}

# restore_unmanaged_entries: run in a version that is not installed, with $entries set.
restore_unmanaged_entries() {
    has_entries unmanaged || return 0
    # Release 0.2 wrote no .gpurig/path, and kept a copy of each unmanaged file in the previous version.
    [ -f .gpurig/path ] || outdated=yes
    _escape=$(printf '\001')
    select_entries unmanaged | while IFS= read -r _entry; do
        case $_entry in
        *"$_escape"*)
            for _entry in "${_entry%/*}"/* "${_entry%/*}"/.*; do
                case ${_entry##*/} in *["$tab$newline$_escape"]*) restore_entry "$_entry" ;; esac
            done
            ;;
        *) restore_entry "$_entry" ;;
        esac
    done
}

back_up_modified_entries() { ! has_entries modified || select_entries modified | move_listed_to_backups; }

delete_entries() { ! has_entries "$1" || select_entries "$1" | xargs -d '\n' -r rm -f; }

# delete_empty_directories CLASS
delete_empty_directories() { ! has_entries "$1" || select_entries "$1" | xargs -d '\n' -r rmdir 2>/dev/null || :; }

# evacuate_version DIRECTORY LIVE: leaves only gpurig's unmodified files in a previous version of LIVE.
evacuate_version() (
    cd "$1" || exit
    live=$2
    entries=$(classify_entries modified)
    restore_unmanaged_entries
    back_up_modified_entries
    ! has_entries companion || select_entries companion | while IFS= read -r file; do
        ! exists "$live/$file" || printf '%s\n' "$file"
    done | xargs -d '\n' -r rm -f
    delete_empty_directories auxiliary
    remove_files .gpurig/superseded
    record_tree_path . "$live"
)

# delete_managed_entries: run in a tree, with $entries set. The receipt stays, so that this can be repeated.
delete_managed_entries() {
    printf '%s\n' "$entries" | awk -F '\t' '$1 == "directory" && $3 !~ /7..$/ { print $5 }' | xargs -d '\n' -r chmod u+rwx
    back_up_modified_entries
    delete_entries companion
    delete_entries file
    delete_empty_directories auxiliary
    delete_empty_directories directory
}

# delete_manifest DIRECTORY: succeeds if nothing else was left in the directory.
delete_manifest() {
    rm -f "$1/.gpurig/superseded" "$1/.gpurig/receipt.new" "$1/.gpurig/path" "$1/.gpurig/receipt"
    rmdir "$1/.gpurig" 2>/dev/null || :
    rmdir "$1" 2>/dev/null
}

# delete_version DIRECTORY LIVE: deletes a version of LIVE that is not installed.
delete_version() (
    is_real_directory "$1" || exit 0
    cd "$1" || exit
    live=$2
    # The second pass takes what a process with an open directory has created during the first.
    for _ in first second; do
        entries=$(classify_entries modified)
        case $entries in "mount$tab"*) require_no_mounts "$1" delete ;; esac
        restore_unmanaged_entries
        delete_managed_entries
        [ -n "$(find . -xdev -mindepth 1 ! -path ./.gpurig ! -path './.gpurig/*' -print -quit)" ] || break
    done
    cd / || exit
    delete_manifest "$1" && exit
    if holds_only_busy_files "$1"; then postpone_deletion "$1"; else keep_remainder "$1" "$live"; fi
)

# uninstall_tree PATH: what is unmanaged stays where it is.
uninstall_tree() (
    is_managed_tree "$1" && [ ! -L "$1" ] || exit 0
    live=$1 scrap=$(attic_of "$1")-0
    cd "$1" || exit
    entries=$(classify_entries modified)
    case $entries in "mount$tab"*) require_no_mounts "$1" remove ;; esac
    if has_entries unmanaged mount; then
        delete_managed_entries
        cd / && delete_manifest "$live" || :
    else
        record_tree_path . "$live"
        cd / && mv -T "$live" "$scrap"
        delete_version "$scrap" "$live"
    fi
)
