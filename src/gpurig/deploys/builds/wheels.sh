# shellcheck shell=sh

# record_wheels START: ends the record with the files that are in $stage.
record_wheels() {
    for file in "$stage"/*; do
        printf 'file %s %s %s\n' "$(sha256_of "$file")" "$(stat -c %s "$file")" "${file##*/}"
    done >"$work/files"
    grep -q '\.whl$' "$work/files" || die "the build ended without a wheel."
    { printf '%s\n' "$1" && cat "$work/files"; } >"$stage/record"
}

# take_wheels RECORD [FILE NAME]...: files that were built elsewhere move from the cache to $stage.
take_wheels() {
    mkdir "$stage"
    printf '%s\n' "$1" >"$stage/record"
    shift
    while [ "$#" -gt 0 ]; do
        mv "$1" "$stage/$2"
        shift 2
    done
}

# void_if_gone RECORD FOLDER
void_if_gone() { [ -d "$2" ] || rm -f "$1"; }

# install_with_wheels PATH HEADER BACKUPS RECIPE FOLDER...: install_tree, for an environment. Two builds of one
# version differ only in their content, so its receipt names the wheels in these folders by hash.
install_with_wheels() {
    hashes=$(shift 4 && for folder; do
        [ ! -f "$folder/record" ] || sed -n 's/^file \([0-9a-f]*\) .*\.whl$/wheel \1/p' "$folder/record"
    done)
    install_tree "$1" "$2${hashes:+$newline$hashes}" "$3" "$4"
}
