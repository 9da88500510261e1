# shellcheck shell=sh
# shellcheck disable=SC2016
# Device numbers do not reveal a bind mount of the same file system, so mount points come from the mount table.

# The table's escapes are octal. Tabs and newlines become \001, as in `list_entries`.
awk_decode_mount_path='
    function decode(text,    parts, count, i) {
        gsub(/\\040/, " ", text); gsub(/\\01[12]/, "\001", text)
        count = split(text, parts, /\\134/); text = parts[1]
        for (i = 2; i <= count; i++) text = text "\\" parts[i]
        return text
    }'

# read_mount_table AWK_PROGRAM: runs the program on lines in the format of /proc/self/mountinfo.
read_mount_table() { awk "$awk_decode_mount_path$1" /proc/self/mountinfo; }

# list_mount_points DIRECTORY: prints "." if it is a mount point, and "./PATH" for each one below it.
list_mount_points() (
    [ ! -L "$1" ] && cd -P -- "$1" 2>/dev/null || exit 0
    export directory="$PWD"
    read_mount_table '
        BEGIN { root = ENVIRON["directory"]; gsub(/[\t\n]/, "\001", root) }
        index((path = decode($5)) "/", root "/") == 1 && !seen[path]++ { print "." substr(path, length(root) + 1) }'
)

# require_no_mounts DIRECTORY ACTION
require_no_mounts() {
    _mounts=$(list_mount_points "$1")
    _mounts=${_mounts%%"$newline"*}
    [ -z "$_mounts" ] || die "cannot $2 $1, because $1${_mounts#.} is a mount point. Unmount it, and run the command again."
}
