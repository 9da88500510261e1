# shellcheck shell=sh
# shellcheck disable=SC2016

# write_receipt FILE HEADER: the entries come on standard input, relative to the current folder.
write_receipt() {
    {
        printf 'gpurig-receipt 1\n%s\n' "$2"
        receipt=${1#./} awk -F '\t' 'BEGIN { entries = "./" ENVIRON["receipt"] ".entries"; printf "" >entries }
            index($7, "./" ENVIRON["receipt"]) != 1 { print >entries; if ($1 == "f") print $7 }
            END { close(entries) }' | checksum_paths |
            awk -F '\t' '!entries { crc[substr($0, match($0, / \.\//) + 1)] = substr($0, 1, index($0, " ") - 1); next }
                { print $0 "\t" crc[$7] }' - entries=1 "$1.entries"
        echo end
    } >"$1.new"
    rm "$1.entries"
    mv "$1.new" "$1"
}

receipt_holds() { [ -f "$2" ] && { as_listed "$1" "$2" || [ -z "$(read_touched "$1")" ]; }; }

# intact ROOT FOLDER HEADER: an earlier run's job, or another host, may have finished since this one looked.
intact() {
    [ -f "$1/$2/receipt" ] && has_manifest "$1" "$2" && [ "$(receipt_header "$1/$2/receipt")" = "$3" ] && receipt_holds "$1" "$1/$2/receipt"
}

# record_tree_path DIRECTORY PATH: binds the receipt in DIRECTORY to PATH. See `is_managed_tree`.
record_tree_path() { [ -s "$1/.gpurig/path" ] || [ ! -d "$1/.gpurig" ] || printf '%s\n' "$2" >"$1/.gpurig/path"; }

# workspace FOLDER [SUBFOLDER]: sets $work to an empty folder that is removed when the script ends.
workspace() {
    work=$1
    discard_workspace "$work"
    mkdir -p "$work/${2-}"
    trap leave_workspace EXIT
}

# discard_workspace DIRECTORY: release 0.2 passed installed trees through it, so a killed run may have left one.
discard_workspace() {
    _name=${1##*/.}
    for _version in "$1"/new/* "$1/gone" "$1/newer" "$1/twin"; do
        [ ! -f "$_version/.gpurig/receipt" ] || [ -z "${backups-}" ] || delete_version "$_version" "${1%/*}/${_name%.gpurig-*}"
    done
    discard "$1"
}

# A full disk takes the error message with it, so say it again once there is room.
leave_workspace() {
    status=$?
    full=
    if [ "$status" != 0 ] && is_full "$work"; then full=yes; fi
    cd / && discard "$work"
    [ -z "$full" ] || echo 'No space left on device'
    exit "$status"
}

# except FILE: the lines of standard input that the file lacks. BSD's grep would take an empty file to match all.
except() { awk '!input { listed[$0]; next } !($0 in listed)' "$1" input=1 -; }

# Linking moves a file's ctime. Without new stamps, every later run would read those files in full.
restamp() (
    cd "$1" || exit
    for receipt in ./.gpurig/receipt ./.gpurig-cudnn/receipt; do
        if receipt_holds . "$receipt"; then restamp_unread "$receipt"; fi
    done
)

# restamp_unread RECEIPT: run in a tree whose files are known to be as the receipt says.
restamp_unread() {
    describe_listed "$1" | awk -F '\t' -v OFS='\t' '!receipt { ctime[$7] = $5; next } NF == 8 && $7 in ctime { $5 = ctime[$7] } 1' - receipt=1 "$1" >"$1.new"
    mv "$1.new" "$1"
}

# with_tree PATH BACKUPS COMMAND...: runs the command under the tree's lock, after completing any interrupted change.
with_tree() { with_lock "$1" recover_and_run "$@"; }

recover_and_run() {
    final=$1 backups=$2 && shift 2
    finish_switch "$final"
    # The version under this name is on its way in or out, and is never one to roll back to.
    scrap=$(attic_of "$final")-0
    [ ! -e "$scrap" ] || delete_version "$scrap" "$final"
    "$@"
}

# install_tree PATH HEADER BACKUPS RECIPE: the recipe fills $stage with what belongs at $final.
install_tree() { with_tree "$1" "$3" build_and_publish_tree "$2" "$4"; }

# build_and_publish_tree HEADER RECIPE
build_and_publish_tree() {
    if intact "$final" .gpurig "$1"; then return; fi
    managed='' earlier=''
    if is_managed_tree "$final" && [ ! -L "$final" ]; then managed=yes earlier=$(receipt_header "$final/.gpurig/receipt"); fi
    # A repair is nothing to go back from.
    if [ -n "$managed" ] && [ "${earlier:-$1}" = "$1" ]; then noted=; else journal tree "$final" "$backups"; fi
    workspace "${final%/*}/.${final##*/}.gpurig-stage" new
    stage=$work/new/${final##*/}
    (unset noted generation && eval "$2")
    step 'write the receipt'
    for each in "$stage/.gpurig/receipt" "$stage/.gpurig/path" "$stage"/.gpurig-*; do discard "$each"; done
    chmod -R a+rX,go-w "$stage"
    mkdir -p "$stage/.gpurig"
    record_tree_path "$stage" "$final"
    (cd "$stage" && describe_tree | write_receipt .gpurig/receipt "$1")
    sync -f "$stage" 2>/dev/null || sync
    version=$scrap
    if [ -n "$managed" ] && [ -n "$noted" ]; then
        kept=${scrap%0}$generation
        journal_say header "$earlier"
        journal_say kept "$kept"
        [ -e "$kept" ] || version=$kept
    elif [ -n "$managed" ] && [ "$(tail -n 1 "$final/.gpurig/receipt" 2>/dev/null)" != end ]; then
        # The new receipt stands in for the damaged one, so that intact files are not backed up.
        cp "$stage/.gpurig/receipt" "$final/.gpurig/receipt"
    fi
    journal_commit
    if ! exists "$final"; then mv -T "$stage" "$final"; return; fi
    mv -T "$stage" "$version"
    attempt publish_version "$version" "$final"
    if [ "$attempted" != 0 ]; then
        [ -d "${final%/*}/.${final##*/}.gpurig-switch" ] || [ "$(receipt_header "$version/.gpurig/receipt")" != "$1" ] || delete_version "$version" "$final"
        return "$attempted"
    fi
    if [ "$version" = "$scrap" ]; then
        delete_version "$scrap" "$final"
    else
        evacuate_version "$version" "$final"
        # One previous version is kept.
        for each in "${scrap%0}"[0-9]*; do [ "$each" = "$version" ] || delete_version "$each" "$final"; done
    fi
    restamp "$final"
}
