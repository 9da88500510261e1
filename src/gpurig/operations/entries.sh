# shellcheck shell=sh
# shellcheck disable=SC2016
# Decides who owns each entry of an installed tree. All functions run in the tree, and paths start with "./".

awk_parent='function parent(path) { sub(/\/[^\/]*$/, "", path); return path }'

# find_entries FIND_ARGUMENT...: "TYPE MODE UID PATH" and a NUL for each entry that the arguments select.
find_entries() { find . -xdev "$@" -printf '%y %m %U %p\0' 2>/dev/null || [ "$?" -lt 128 ]; }

# list_entries MOUNT_POINTS: one line of `find_entries` for each entry, parents first, without entering a mount point.
# Tabs and newlines in names become \001. No receipt lists such a name. The last line of a complete list is "end".
list_entries() {
    _patterns=$1
    set -- -path none
    [ -z "$_patterns" ] || _patterns=$(printf '%s\n' "$_patterns" | tr '\001[]*\134' '[?*]')$newline
    while [ -n "$_patterns" ]; do
        [ "${_patterns%%"$newline"*}" = . ] || set -- "$@" -o -path "${_patterns%%"$newline"*}"
        _patterns=${_patterns#*"$newline"}
    done
    { find_entries \( \( "$@" \) -prune -o -name '*' \) && printf 'end\000'; } | tr '\t\n\000' '\001\001\n'
}

# list_companions: the files that gpurig writes into a tree after it has installed the tree.
list_companions() {
    [ ! -f .gpurig-cudnn/receipt ] || { printf './.gpurig-cudnn/%s\n' receipt path && receipt_paths .gpurig-cudnn/receipt; }
    for _file in ./nvvm/bin/gcc ./nvvm/bin/g++; do [ ! -L "$_file" ] || printf '%s\n' "$_file"; done
    [ -f .gpurig/environment ] || return 0
    for _file in ./bin/activate ./lib/python*/site-packages/_gpurig_cuda.py ./lib/python*/site-packages/_gpurig_cuda.pth; do
        [ ! -f "$_file" ] || printf '%s\n' "$_file"
    done
}

# resolve_parents: copies paths from stdin to stdout, with the symbolic links among their directories resolved.
resolve_parents() {
    cd -P . || return
    _root=$PWD
    while IFS= read -r _file; do
        cd -P "$_root/${_file%/*}" 2>/dev/null || continue
        case $PWD/ in "$_root"/*) printf '.%s/%s\n' "${PWD#"$_root"}" "${_file##*/}" ;; esac
    done
}

# list_superseded_packages NEW_VERSION: the files of each Python distribution that a user installed, if NEW_VERSION
# has the same project or another Python. One project must not be installed twice.
list_superseded_packages() {
    [ -f .gpurig/environment ] || return 0
    {
        (cd "$1" && printf 'new %s\n' ./lib/python*/site-packages ./lib/python*/site-packages/*-info)
        printf 'old %s\n' ./lib/python*/site-packages/*.dist-info/RECORD ./lib/python*/site-packages/*.egg-info/installed-files.txt
    } | awk "$awk_parent"'
        function project(info,    name) {
            name = tolower(substr(info, length(parent(info)) + 2)); sub(/-.*/, "", name); gsub(/[._]+/, "_", name)
            return parent(info) "/" name
        }
        function normalize(path,    parts, count, i, result) {
            count = split(path, parts, "/"); result = "."
            for (i = 2; i <= count; i++) {
                if (parts[i] == "..") { if (result == ".") return ""; result = parent(result) }
                else if (parts[i] != "." && parts[i] != "") result = result "/" parts[i]
            }
            return result
        }
        BEGIN { while ((getline line <".gpurig/receipt") > 0) if (split(line, field, "\t") == 8) listed[field[7]] }
        { path = substr($0, 5) }
        $1 == "new" { provided[path ~ /-info$/ ? project(path) : path]; next }
        !(path in listed) && (project(info = parent(path)) in provided || !(parent(info) in provided)) {
            while ((getline line <path) > 0) {
                sub(/\r$/, "", line)
                if (path ~ /RECORD$/) sub(/,[^,]*,[^,]*$/, "", line)
                gsub(/^"|"$/, "", line)
                file = normalize((path ~ /RECORD$/ ? parent(info) : info) "/" line)
                if (line !~ /^\// && file != "" && !(file in listed)) print file
            }
            if (close(path) == 0 && path !~ /\*/) print path
        }'
}

# Lines of "mount PATH", "companion PATH" and "modified PATH" come before the entries.
awk_classify=$awk_parent'
    function add(set, path) { set[path]; while (index(path = parent(path), "/")) auxiliary[path] }
    function get_source(path) {
        if (path ~ /\/__pycache__\/[^\/]*\.(pyc|pyo|nbi|nbc)$/) {
            sub(/\/__pycache__\//, "/", path)
            if (sub(/\.(cpython|pypy)[^\/]*$/, "", path) || sub(/\.[^\/]*\.nb[ic]$/, "", path)) return path ".py"
        }
        return sub(/\.py[co]$/, ".py", path) ? path : ""
    }
    function classify(type, path,    source) {
        if (path in mount) return "mount"
        if (path == ".") return "directory"
        if (!(parent(path) in entered)) return "nested"
        if (path ~ /\/\.(nfs|fuse_hidden)[0-9a-f]+$/ && path ~ /[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]$/) return "busy"
        if (type == "d") {
            if (path in listed && listed[path] == "d" || path == "./.gpurig") return "directory"
            return path in auxiliary || path ~ /\/__pycache__$/ ? "auxiliary" : "unmanaged"
        }
        if (path ~ /^\.\/\.gpurig\/(receipt|receipt\.new|path|superseded)$/) return "manifest"
        if (path in modified) return "modified"
        if (path in listed) return listed[path] == type ? "file" : "unmanaged"
        if (path in companion) return "companion"
        if (type != "f" || index(path, "\001") || (source = get_source(path)) == "") return "unmanaged"
        return source in listed || source in modified || source ~ /\/_gpurig_cuda\.py$/ ? "file" : "unmanaged"
    }
    BEGIN {
        while ((getline line <ENVIRON["receipt"]) > 0) if (split(line, field, "\t") == 8) listed[field[7]] = field[1]
        while ((getline line <".gpurig/superseded") > 0) add(modified, line)
    }
    sub(/^mount /, "") { mount[$0]; next }
    sub(/^companion /, "") { add(companion, $0); next }
    sub(/^modified /, "") { modified[$0]; next }
    length($1) == 1 {
        path = substr($0, length($1 $2 $3) + 4); class = classify($1, path)
        if (class == "directory" || class == "auxiliary" || path == ".") entered[path]
        print class "\t" $1 "\t" $2 "\t" $3 "\t" path
    }'

# classify_entries [LIST_MODIFIED]: CLASS, type, mode, uid and path, between tabs, for each entry. The classes:
#   directory, file   the receipt lists it; a file can also be the bytecode of a listed source file
#   manifest          the receipt, and gpurig's notes beside it
#   companion         see `list_companions`
#   modified          superseded, or with LIST_MODIFIED a listed file whose content differs
#   auxiliary         an unlisted directory that holds bytecode, companions or superseded files
#   busy              a deleted file that NFS or FUSE keeps under another name while it is open
#   mount             a mount point
#   unmanaged         anything else, and what is below it is nested
classify_entries() {
    _mounts=$(list_mount_points .) || return
    {
        [ -z "$_mounts" ] || printf '%s\n' "$_mounts" | sed 's/^/mount /'
        _companions=$(list_companions)
        [ -z "$_companions" ] || printf '%s\n' "$_companions" | resolve_parents | sed 's/^/companion /'
        if [ -n "${1-}" ] && [ -f .gpurig/receipt ]; then
            _drift=$(export content_only=yes && receipt_drift . .gpurig/receipt) || exit
            [ -z "$_drift" ] || printf '%s\n' "$_drift" | sed -n 's/^altered /modified /p'
        fi
        list_entries "$_mounts"
    } | receipt=.gpurig/receipt awk '$0 == "end" { complete = 1; next }'"$awk_classify"' END { exit !complete }'
}

# has_entries CLASS...: whether $entries, the output of `classify_entries`, has one of these classes.
has_entries() {
    for _class; do case $newline$entries in *"$newline$_class$tab"*) return 0 ;; esac; done
    return 1
}

# select_entries CLASS: the paths in $entries that have this class, children first.
select_entries() {
    printf '%s\n' "$entries" | awk -F '\t' -v class="$1" '$1 == class { paths[++count] = $5 } END { while (count) print paths[count--] }'
}
