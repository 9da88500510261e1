# shellcheck shell=sh

now() { date -u +%Y%m%dT%H%M%SZ; }

# back_up FILE FOLDER: keeps a private copy of a file that is about to be replaced. Sets $backup_path.
back_up() {
    get_unused_name "$2/$(now)-$$$1"
    backup_path=$unused_name
    privately mkdir -p "${backup_path%/*}"
    cp -RpP "$1" "$backup_path"
}

# move_aside PATH: the same for a whole folder, which may be too large to copy.
move_aside() {
    require_no_mounts "$1" rename
    get_unused_name "$1.gpurig-backup-$(now)"
    aside=$unused_name
    journal_say aside "$aside"
    mv -T "$1" "$aside"
    report_move "$1" "$aside"
}

# make_way PATH BACKUPS
make_way() {
    if [ -d "$1" ] && [ ! -L "$1" ]; then
        move_aside "$1"
    elif [ -e "$1" ] || [ -L "$1" ]; then
        back_up "$1" "$2"
    fi
}

# staged PATH: sets $staged to a new file beside the path, removed if the script ends early.
staged() {
    # The caller holds the path's lock, so one name does, and the next run deletes what a killed one has left.
    staged=${1%/*}/.${1##*/}.gpurig-new
    remove_files "$staged"
    set -C && umask 077
    : >"$staged"
    set +C && umask 022
    trap 'remove_files "$staged"' EXIT
}

# put_file PATH MODE TEXT BACKUPS
put_file() { with_brief_lock "$1" write_file "$@"; }

write_file() {
    staged "$1"
    # The shell's own printf does not say why it could not write.
    printf %s "$3" >"$staged" || { ! is_full "${1%/*}/" || die 'No space left on device'; false; }
    chmod "$2" "$staged"
    publish_staged "$1" "$4"
}

# put_link PATH TARGET BACKUPS
put_link() {
    [ -e "$2" ] || die "$2 does not exist."
    with_brief_lock "$1" write_link "$@"
}

write_link() {
    staged "$1"
    ln -sf "$2" "$staged"
    publish_staged "$1" "$3"
}

# publish_staged PATH BACKUPS: does nothing if a host that shares the path has written the same already.
publish_staged() {
    if exists "$1" && is_duplicate "$1" "$staged" && [ "$(stat -c '%a %U' "$1")" = "$(stat -c '%a %U' "$staged")" ]; then return; fi
    journal file "$1" "$2"
    journal_replacing "$1"
    make_way "$1" "$2"
    mv -fT "$staged" "$1"
}

# put_record PATH TEXT: replaces one of gpurig's own records, with no backup and no journal entry.
put_record() { with_brief_lock "$1" write_record_file "$@"; }

write_record_file() {
    staged "$1"
    printf '%s\n' "$2" >"$staged"
    chmod 644 "$staged"
    mv -fT "$staged" "$1"
}

# take_attributes FROM TO
take_attributes() { chown --reference="$1" "$2" && cp --attributes-only --preserve=all "$1" "$2"; }

# edit_file PATH OLD_BASE64 NEW_BASE64 BACKUPS: changes the content of someone else's file, and no more.
edit_file() {
    locate "$4"
    backups=$path
    file=$(readlink -m "$1")
    with_brief_lock "$file" replace_content "$2" "$3"
}

# replace_content OLD_BASE64 NEW_BASE64: of $file. Exits with 75 if another writer has changed it to something else.
replace_content() {
    current=$([ ! -e "$file" ] || base64 <"$file" | tr -d '\n')
    if [ -e "$file" ] && [ "$current" = "$2" ]; then return; fi
    [ "$current" = "$1" ] || (die "it changed after the plan was made. Apply again.") || exit 75
    journal edit "$file" "$backups"
    [ ! -e "$file" ] || [ -w "$file" ] || die "$file is read-only. Make it writable, or add the lines from the plan by hand."
    staged "$file"
    printf %s "$2" | base64 -d >"$staged"
    journal_replacing "$file"
    if [ ! -e "$file" ]; then
        chmod 644 "$staged"
    else
        back_up "$file" "$backups"
        # A rename would cut hard links, or give the file to whoever writes it.
        if [ "$(stat -c %h "$file")" != 1 ] || ! take_attributes "$file" "$staged" 2>/dev/null; then
            # It is cut to length afterwards, so that no reader, and no kill, finds it empty.
            cat "$staged" 1<>"$file"
            dd if=/dev/null of="$file" bs=1 seek="$(stat -c %s "$staged")" 2>/dev/null
            return
        fi
        touch "$staged"
    fi
    mv -fT "$staged" "$file"
}
