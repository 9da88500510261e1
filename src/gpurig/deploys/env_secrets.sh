# shellcheck shell=sh

# replace_line START LINE: copies standard input, with LINE in place of each line that begins with START.
replace_line() { start=$1 line=$2 awk '{ print index($0, ENVIRON["start"]) == 1 ? ENVIRON["line"] : $0 }'; }

# edit_listed_file PATH COMMAND...: run in an installed tree. Replaces the file by what COMMAND makes of it, and
# updates its receipt entry unless the file had been altered, which must still count as drift.
edit_listed_file() {
    _file=$1 && shift
    _crc=$(cksum <"$_file")
    "$@" <"$_file" >.gpurig/edited
    chmod "$(stat -c %a "$_file")" .gpurig/edited
    mv .gpurig/edited "$_file"
    _entry="$(find "$_file" -printf "$entry")$tab$(cksum <"$_file" | cut -d ' ' -f 1)"
    file=$_file crc=${_crc%% *} new=$_entry awk -F '\t' '
        { print NF == 8 && $7 == ENVIRON["file"] && $8 == ENVIRON["crc"] ? ENVIRON["new"] : $0 }' .gpurig/receipt >.gpurig/receipt.new
    mv .gpurig/receipt.new .gpurig/receipt
}
