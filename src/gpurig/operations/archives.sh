# shellcheck shell=sh

# archive_kind FILE: by its first bytes, whatever its name.
archive_kind() {
    _start=
    for _byte in $(od -An -tx1 -N6 "$1"); do _start=$_start$_byte; done
    case $_start in
    1f8b*) echo gzip ;;
    fd377a585a00) echo xz ;;
    425a68*) echo bzip2 ;;
    28b52ffd*) echo zstd ;;
    504b0304*) echo unzip ;;
    7f454c46*) echo program ;;
    2321*) echo script ;;
    *) if [ "$(od -An -c -j257 -N5 "$1" 2>/dev/null | tr -d ' \n')" = ustar ]; then echo tar; else echo unknown; fi ;;
    esac
}

need() { has "$1" || die "the command $1 is missing. Install it on the host."; }

# unpack FILE NAME FOLDER: unpacks into a new folder, and refuses anything that reaches outside it.
unpack() {
    extract "$@"
    check_members "$3" "$2"
}

extract() {
    step "unpack $2"
    kind=$(archive_kind "$1")
    need_space "$3" "$(stat -c %s "$1")"
    mkdir "$3"
    case $kind in
    unzip) need unzip && said=$(unzip -q "$1" -d "$3" 2>&1) ;;
    gzip | xz | bzip2 | zstd | tar) need "$kind" && said=$(tar -x --no-same-owner --no-same-permissions -f "$1" -C "$3" 2>&1) ;;
    *) die "$2 is not a tar or zip archive. A download that needs a login often saves the login page." ;;
    esac && unpacked=yes || unpacked=
    [ -z "$said" ] || printf '%s\n' "$said" | head -n 10
    case $said in
    *"No space left"* | *"quota exceeded"*) die "No space left on device" ;;
    *"contains '..'"* | *"Removing leading"* | *"stripped absolute"* | *'skipped "../"'*)
        die "$2 has a member that escapes its folder, so it was refused." ;;
    esac
    [ -n "$unpacked" ] || { check_members "$3" "$2" && die "$2 is truncated or damaged. Get the file again."; }
    chmod -R u+rwX,ug-s "$3"
}

resolve_paths() { xargs -d '\n' -r readlink -m; }

# check_members FOLDER NAME
check_members() {
    # Only these links can lead out. Any other does so only by way of one of them.
    [ -n "$(find "$1" \( ! -type f ! -type d ! -type l -o -name "*[$tab$newline]*" -o -lname '/*' -o -lname '*..*' \) -print -quit)" ] || return 0
    [ -z "$(find "$1" \( ! -type f ! -type d ! -type l -o -name "*[$tab$newline]*" \) -print -quit)" ] ||
        die "$2 holds a device, or a name with a control character, so it was refused."
    outside=$(find "$1" -type l | resolve_paths | inside=$(readlink -m "$1")/ awk 'index($0 "/", ENVIRON["inside"]) != 1')
    [ -z "$outside" ] || die "$2 has a link that escapes its folder, to ${outside%%"$newline"*}, so it was refused."
}

# unpack_top FILE NAME FOLDER: the same, for an archive whose content may sit under one top folder.
unpack_top() {
    extract "$1" "$2" "$3.top"
    top=$(find "$3.top" -mindepth 1 -maxdepth 1 \( -name '._*' -delete -o -print \))
    case $top in *"$newline"*) top= ;; esac
    [ -d "$top" ] && [ ! -L "$top" ] || top=$3.top
    mv -T "$top" "$3"
    rm -rf "$3.top"
    check_members "$3" "$2"
}

# merge FOLDER INTO: moves the content of one folder into another.
merge() {
    mkdir -p "$2"
    cp -alf "$1/." "$2/"
    rm -rf "$1"
}
