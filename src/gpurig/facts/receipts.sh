# shellcheck shell=sh
# shellcheck disable=SC2016
# A receipt lists what gpurig put under a folder. Format 1, one record to a line:
#   gpurig-receipt 1 / key HASH / label TEXT / lock HASH, if one was obeyed / file SHA256 SIZE NAME, for each download /
#   the entries / end
# An entry's fields, between tabs: type, mode, owner, size, ctime, link target, path, CRC.

receipt_paths() { awk -F '\t' 'NF == 8 { print $7 }' "$1"; }

receipt_header() { [ ! -f "$1" ] || sed -n "1d; /$tab/q; p" "$1"; }

# receipt_start RECEIPT: its format, key and label.
receipt_start() {
    [ -r "$1" ] || return 0
    for _ in format key label; do IFS= read -r _line && printf '%s\n' "$_line"; done <"$1" || :
}

entry='%y\t%m\t%U\t%s\t%C@\t%l\t%p\n'

# The first seven fields for all of the current folder, in one quick walk. Python rewrites its caches at will.
describe_tree() { find . -xdev \( -name __pycache__ -o -name '*.pyc' \) -prune -o -printf "$entry" 2>/dev/null || :; }

# describe_listed RECEIPT
describe_listed() {
    case $1 in *.gpurig/receipt) describe_tree ;; *) describe_cudnn ;; esac
}

# Paths in, "CRC SIZE PATH" out.
checksum_paths() { xargs -d '\n' -r cksum 2>/dev/null || :; }

# Descriptions in, their differences from the receipt $receipt out. A folder is mostly walked in the order in which
# it was listed, so the two are read in step, and only what is out of step is kept for the end. With
# $content_only exported, modes and owners are ignored.
compare='
    function advance() { while ((more = (getline line <ENVIRON["receipt"]) > 0) && !index(last = line, "\t")) continue }
    function judge(now) {
        split(now, is, "\t")
        if (is[1] != was[1] || is[6] "" != was[6] "") print "altered " was[7]
        else if (!ENVIRON["content_only"] && (is[2] != was[2] || is[3] != was[3])) print "altered " was[7]
        else if (is[1] == "f" && is[4] != was[4]) print "altered " was[7]
        else if (is[1] == "f" && is[5] "" != was[5] "") print "touched " was[8] " " was[4] " " was[7]
    }
    BEGIN { advance() }
    more && index(line, $0 "\t") == 1 { advance(); next }
    more && split(line, was, "\t") == 8 && was[7] == $7 { judge($0); advance(); next }
    { ahead[$7] = $0 }
    END {
        for (; more; advance()) if (split(line, was, "\t") == 8) { if (was[7] in ahead) judge(ahead[was[7]]); else print "missing " was[7] }
        if (last != "end") print "cut short"
    }'

# receipt_drift ROOT RECEIPT: prints "missing PATH" or "altered PATH" for each entry that differs, and "cut short" for
# a receipt that is. Any write moves a file's ctime, and nothing sets it back, so only files whose ctime moved are read.
receipt_drift() { as_listed "$1" "$2" || read_touched "$1"; }

# as_listed ROOT RECEIPT: whether no file need be read. Sets $differing.
as_listed() {
    differing=$(cd "$1" && describe_listed "$2" | receipt=$2 awk -F '\t' "$compare") || die "$2 could not be compared."
    [ -z "$differing" ]
}

read_touched() {
    { printf '%s\n' "$differing" | sed -n 's/^touched [0-9]* [0-9]* //p' | (cd "$1" && checksum_paths); printf '%s\n' "$differing"; } |
        awk '/^[0-9]/ { sums[$0]; next }
            !/^touched / { print; next }
            !(substr($0, 9) in sums) { sub(/^touched [0-9]* [0-9]* /, ""); print "altered " $0 }'
}

# is_managed_tree PATH: whether its receipt was written for this path. A copied or renamed tree is its user's.
# shellcheck disable=SC3013
is_managed_tree() {
    [ -d "$1/.gpurig" ] || return 1
    if IFS= read -r _recorded 2>/dev/null <"$1/.gpurig/path"; then
        [ "${_recorded##*/}" = "${1##*/}" ] && [ "${_recorded%/*}/" -ef "${1%/*}/" ]
        return
    fi
    # Release 0.2 did not record the path, but its label implies the name.
    _label=
    { read -r _ && read -r _ && read -r _ _label; } 2>/dev/null <"$1/.gpurig/receipt" || :
    _name=${1##*/} _version=${_label#* }
    _version=${_version%% *}
    case $_label in
    'CUDA '*) _minor=${_version#*.} && [ "${_name#[cC][uU][dD][aA]-}" = "${_version%%.*}.${_minor%%.*}" ] ;;
    'Python '*' environment '*)
        _environment=${_label#* environment }
        _stem=lib/gpurig/build-python-${_environment%-build}
        case $1 in */"$_environment" | */"$_stem" | */"$_stem"-pytorch | */"$_stem"-torchvision) ;; *) false ;; esac
        ;;
    'Python '* | 'Bazel '* | 'gcc '* | 'Clang '*) [ "${_name#*-}" = "$_version" ] ;;
    'pip and uv '*) [ "$_name" = env-installers ] ;;
    *' built from source') case $1 in */var/gpurig/wheels/*) ;; *) false ;; esac ;;
    # Without a receipt, only a name that gpurig gives can be a damaged tree of its own.
    *) case $_name in [cC][uU][dD][aA]-*[!0-9.]*) false ;; esac ;;
    esac
}

# has_manifest ROOT FOLDER: whether ROOT/FOLDER marks ROOT as gpurig's.
# shellcheck disable=SC3013
has_manifest() {
    if [ "$2" = .gpurig ]; then is_managed_tree "$1"; return; fi
    [ -d "$1/$2" ] || return 1
    if IFS= read -r _recorded 2>/dev/null <"$1/$2/path"; then [ "$_recorded" -ef "$1" ]; else [ ! -d "$1/.gpurig" ] || is_managed_tree "$1"; fi
}

# probe_receipt ROOT FOLDER: the receipt is ROOT/FOLDER/receipt, and the folder marks ROOT as ours.
probe_receipt() {
    [ -e "$1" ] || [ -L "$1" ] || return 0
    echo present
    if [ "$2" = .gpurig ] && [ -d "${1%/*}/.${1##*/}.gpurig-switch" ]; then printf 'ours\ninterrupted\n' && return; fi
    has_manifest "$1" "$2" || return 0
    echo ours
    [ -f "$1/$2/receipt" ] || return 0
    [ -r "$1/$2/receipt" ] || die "$1/$2/receipt cannot be read."
    receipt_start "$1/$2/receipt"
    as_listed "$1" "$1/$2/receipt" || read_touched "$1" | awk 'NR <= 3 || /^cut short$/; END { print "drifted " NR }'
}

probe_pins() {
    receipt_header "$1/$2/receipt"
    [ ! -f "$1/$2/environment" ] || sed -n '/^pin /p' "$1/$2/environment"
}
