# shellcheck shell=sh

# locate PATH: sets $path, with ~/ expanded, and $nearest, the closest part of it that exists.
locate() {
    case $1 in \~/*) path=${HOME%/}/${1#??} ;; *) path=$1 ;; esac
    nearest=$path
    while [ -n "$nearest" ] && [ ! -e "$nearest" ]; do nearest=${nearest%/*}; done
    nearest=${nearest:-/}
}

# measure_space FOLDER: sets $free, in KiB. It is the column before the percentage.
measure_space() {
    _columns=$(df -Pk "$1")
    _columns=${_columns%%"% "*}
    for _column in ${_columns% *}; do free=$_column; done
}

# probe_paths [PATH MOST_BYTES]...: a block for each. Then, for those that are files, their details and all their content.
# shellcheck disable=SC2086
probe_paths() {
    files='' wanted=
    while [ "$#" != 0 ]; do
        locate "$1"
        printf 'asked %s %s\npath %s\n' "$2" "$1" "$path"
        if [ -L "$path" ]; then printf 'link ' && readlink "$path"; fi
        if [ -d "$path" ]; then
            echo kind folder
        elif [ -f "$path" ] && [ "$2" != 0 ] && [ ! -r "$path" ]; then
            echo refused Permission denied
        elif [ -f "$path" ]; then
            echo kind file
            files=$files$path$newline wanted="$wanted$2 $path$newline"
        elif [ -e "$path" ]; then
            echo kind other
        elif [ -d "$nearest" ] && [ ! -x "$nearest" ]; then
            printf 'refused %s cannot be entered\n' "$nearest"
        fi
        echo && shift 2
    done
    [ -n "$files" ] || return 0
    set -f && IFS=$newline
    details=$(stat -L -c '%a %U %s' $files)
    set -- $details
    printf 'stat %s\n' "$@"
    for each in $wanted; do
        [ "${1##* }" -gt "${each%% *}" ] || set -- "$@" "${each#* }"
        shift
    done
    echo content
    [ "$#" = 0 ] || cat "$@" 2>/dev/null | base64
}

probe_writable() {
    locate "$1"
    if [ -w "$nearest" ]; then echo yes; fi
}

probe_same() {
    # shellcheck disable=SC3013
    if [ "$1" -ef "$2" ]; then echo yes; fi
}
