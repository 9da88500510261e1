# shellcheck shell=sh
# Undoes the entries of operations/journal.sh. Each way of undoing can be repeated, and copes with a change that
# was noted and never made. With $removing set, an older version of ours is not put back.

# read_entry FOLDER
read_entry() {
    { read -r format && read -r kind && IFS= read -r changed && IFS= read -r existed; } <"$1/what"
    [ "$format" = 'gpurig-undo 1' ] || die "$1 was written by a newer gpurig. Upgrade."
    kept=$(cat "$1/kept" 2>/dev/null) || :
}

# probe_journal BACKUPS GENERATION...: "KIND<tab>what was there<tab>PATH" for each entry, oldest first.
probe_journal() {
    locate "$1" && shift
    for each; do
        for file in "$path/undo/$each"/*/what; do
            [ -s "$file" ] || continue
            read_entry "${file%/*}"
            before=nothing
            if [ -e "${file%/*}/before" ] || [ -L "${file%/*}/before" ] || [ -f "${file%/*}/aside" ]; then before=theirs; fi
            if [ -f "${file%/*}/header" ]; then before=lost && ! can_restore "${file%/*}" || before=ours; elif [ -n "$kept" ]; then before=theirs; fi
            case $kind in *packages) changed=$(list_owned_packages "${file%/*}" "${changed#/}" | tr '\n' ' ') ;; esac
            printf '%s\t%s\t%s\n' "$kind" "$before" "$changed"
        done
    done
}

# can_restore ENTRY: whether the version before is on the host. An interrupted run may not have moved it to $kept yet.
can_restore() {
    [ -d "$kept" ] || [ -d "${changed%/*}/.${changed##*/}.gpurig-switch" ] ||
        { [ "$kind" = tree ] && [ "$(receipt_header "$changed/.gpurig/receipt")" = "$(cat "$1/header")" ]; }
}

# undo_journal REMOVING BACKUPS GENERATION...: the generations come newest first.
undo_journal() {
    removing=$1 && locate "$2" && shift 2
    backups=$path
    no_cancel
    [ ! -d "$backups/undo" ] || with_lock "$backups/undo" undo_generations "$@"
}

undo_generations() {
    for each; do
        printf '%s\n' "$backups/undo/$each"/*/what | sort -r | while IFS= read -r file; do
            [ -s "$file" ] || continue
            read_entry "${file%/*}"
            # The driver before may need what came with the driver after.
            case $removing:$kind in :driver-*) continue ;; esac
            # $deferred lists the paths that another prefix still uses. Their entries stay in the journal.
            case $newline${deferred-}$newline in *"$newline$changed$newline"*) continue ;; esac
            step "undo $changed"
            ("undo_${kind#driver-}" "${file%/*}" "$changed") </dev/null
            prune "$changed" "$existed"
            rm -r "${file%/*}"
        done
        if [ -L "$backups/undo/$each" ]; then
            rmdir "$backups/undo/$(readlink "$backups/undo/$each")" 2>/dev/null || :
            [ -e "$backups/undo/$each" ] || rm "$backups/undo/$each"
        else
            rmdir "$backups/undo/$each" 2>/dev/null || :
        fi
    done
}

# prune PATH EXISTED: removes the folders that were made for the path, as far as they are empty.
prune() {
    folder=${1%/*}
    while [ "${#folder}" -gt "${#2}" ] && { [ ! -e "$folder" ] || rmdir "$folder" 2>/dev/null; }; do folder=${folder%/*}; done
}

# put_back_aside ENTRY PATH: only into a place that is free.
put_back_aside() {
    aside=$(cat "$1/aside" 2>/dev/null) || return 0
    if [ -e "$2" ] || [ -L "$2" ] || { [ ! -e "$aside" ] && [ ! -L "$aside" ]; }; then return 0; fi
    mv -T "$aside" "$2"
}

undo_file() { with_brief_lock "$2" restore_file "$@"; }

restore_file() {
    if is_real_directory "$2"; then return; fi
    if exists "$2" && ! is_duplicate "$2" "$1/after"; then
        if is_duplicate "$2" "$1/before"; then return; fi
        # What a user has put in place of gpurig's link or file is unmanaged. Only a rollback needs its path.
        if { [ -n "$removing" ] || ! exists "$1/before"; } && { [ -L "$2" ] || [ -L "$1/after" ] || ! grep -qs gpurig "$2"; }; then return; fi
        back_up "$2" "$backups"
        report_move "$2" "$backup_path"
    fi
    if [ -e "$1/before" ] || [ -L "$1/before" ]; then
        mkdir -p "${2%/*}"
        staged "$2"
        rm "$staged" && cp -pP "$1/before" "$staged" && mv -fT "$staged" "$2"
    else
        rm -f "$2"
        put_back_aside "$@"
    fi
}

# block_lines FILE: the numbers of the lines that begin and end gpurig's block, if it has just one.
block_lines() {
    [ ! -f "$1" ] || awk '/# >>> gpurig >>>\r?$/ { first = NR; n++ } /^# <<< gpurig <<<\r?$/ { last = NR; n++ }
        END { if (n == 2 && first && first < last) print first, last }' "$1"
}

# swap_block FILE OTHER: the file gets the other's block, or none. Its remaining bytes stay.
swap_block() {
    span=$(block_lines "$1") other=$(block_lines "$2")
    [ -n "$span" ] || return 0
    content=$({
        [ "${span% *}" = 1 ] || head -n "$((${span% *} - 1))" "$1"
        [ -z "$other" ] || sed -n "${other% *},${other#* }p" "$2"
        tail -n "+$((${span#* } + 1))" "$1"
    } | encoded)
    edit_file "$1" "$(encoded "$1")" "$content" "$backups"
}

# A file that its user has changed since keeps those changes.
undo_edit() {
    [ -f "$2" ] || return 0
    if ! cmp -s "$2" "$1/after"; then
        swap_block "$2" "$1/before"
    elif [ -f "$1/before" ]; then
        edit_file "$2" "$(encoded "$2")" "$(encoded "$1/before")" "$backups"
    else
        rm "$2"
    fi
}

undo_tree() { with_tree "$2" "$backups" restore_tree "$@"; }

restore_tree() {
    header=$(cat "$1/header" 2>/dev/null) || :
    if [ -z "$kept" ] || [ -n "$removing" ]; then
        [ -z "$kept" ] || delete_version "$kept" "$2"
        uninstall_tree "$2"
        put_back_aside "$@"
    elif [ -d "$kept" ]; then
        if [ "$(receipt_header "$kept/.gpurig/receipt")" = "$header" ] &&
            { ! is_managed_tree "$2" || [ "$(receipt_header "$2/.gpurig/receipt")" != "$header" ]; }; then
            evacuate_version "$kept" "$2"
            publish_version "$kept" "$2"
        fi
        delete_version "$kept" "$2"
        [ ! -d "$2" ] || restamp "$2"
    fi
}

undo_cudnn() { with_toolkit "$2" "$backups" restore_cudnn "$1"; }

restore_cudnn() {
    header=$(cat "$1/header" 2>/dev/null) || :
    has_manifest "$final" .gpurig-cudnn || { [ -z "$header" ] || delete_kept_cudnn "$kept"; return; }
    cudnn_workspace
    if [ -z "$kept" ] || { [ -n "$removing" ] && [ -n "$header" ]; }; then
        cudnn_switch ''
    elif [ -d "$kept" ] && ! intact "$final" .gpurig-cudnn "$header"; then
        (cd "$kept" && cudnn_files | cudnn_link_into "$new")
        cudnn_switch "$header"
    fi
    if [ -d "$kept" ]; then
        # Release 0.2 also moved other projects' files there, such as cudnn_frontend.h.
        (cd "$kept" && live=$final && list_staged_cudnn | while IFS= read -r file; do is_cudnn_file "$file" || restore_entry "$file"; done)
        delete_kept_cudnn "$kept"
    fi
    restamp "$final"
}

# Those that something else has come to need stay, and so do kernels.
undo_packages() {
    manager=${2#/}
    driver_rows "$manager" | cut -d ' ' -f 1 >"$1/driver"
    package_names "$manager" >"$1/there"
    configured=$([ ! -f "$1/transactions" ] || read_transactions "$1" | sed -n 's/ config-files$//p')
    # shellcheck disable=SC2046
    set -- $(list_owned_packages "$1" "$manager" | grep -xFf "$1/there" | except "$1/driver" | grep -vE '^(linux-(image|modules)-|kernel(-core|-modules.*)?$)' || :)
    [ "$#" = 0 ] || "${manager}_drop" "$configured" "$@"
}

undo_holds() {
    # shellcheck disable=SC2046
    set -- "${2#/}" $(driver_set "${2#/}" | except "$1/held")
    manager=$1 && shift
    [ "$#" = 0 ] || "${manager}_release" "$@"
}
