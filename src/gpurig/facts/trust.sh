# shellcheck shell=sh
# Root trusts a path only if no other account can change any directory or symbolic link that leads to it.

# resolve_components PATH: sets $resolved_path, and $components, each existing path that the lookup passes, one per line.
resolve_components() {
    _remaining=$1/ resolved_path='' components=/ _hop_count=0
    while [ -n "$_remaining" ]; do
        _part=${_remaining%%/*} _remaining=${_remaining#*/}
        case $_part in '' | .) continue ;; ..) resolved_path=${resolved_path%/*} && continue ;; esac
        ! exists "$resolved_path/$_part" || components=$components$newline$resolved_path/$_part
        if [ -L "$resolved_path/$_part" ] && [ "$((_hop_count += 1))" -le 40 ]; then
            _target=$(readlink "$resolved_path/$_part")
            case $_target in /*) resolved_path= ;; esac
            _remaining=$_target/$_remaining
        else
            resolved_path=$resolved_path/$_part
        fi
    done
}

# is_administrative_group NAME: Debian's staff, which could write /usr/local until release 10, counts while it is empty.
is_administrative_group() {
    case $1 in
    root | wheel | admin | sudo) ;;
    staff) case $(getent group staff 2>/dev/null) in staff:*:) ;; *) false ;; esac ;;
    *) false ;;
    esac
}

# list_foreign_controllers PATHS: for each of these lines that root does not control alone, prints "user NAME PATH",
# "group NAME PATH" or "others - PATH". A sticky directory protects its entries. ls, unlike stat, shows ACLs.
# shellcheck disable=SC2086
list_foreign_controllers() {
    _listing=$(set -f && IFS=$newline && QUOTING_STYLE=literal ls -ld $1) || die "cannot read the owners of ${1##*"$newline"}."
    while [ -n "$_listing" ]; do
        _line=${_listing%%"$newline"*}
        _listing=${_listing#"$_line"} && _listing=${_listing#"$newline"}
        _component=/${_line#* /}
        set -- ${_line%% /*}
        case $1 in l*) _component=${_component%% -> *} ;; esac
        case $3:$1 in
        root:l* | root:d????????[tT]*) ;;
        root:????????w*) printf 'others - %s\n' "$_component" ;;
        root:?????w*+) printf 'others - %s\n' "$_component" ;;
        root:?????w*) is_administrative_group "$4" || printf 'group %s %s\n' "$4" "$_component" ;;
        root:*) ;;
        *) printf 'user %s %s\n' "$3" "$_component" ;;
        esac
    done
}

# find_foreign_controller PATH: sets $controller to a line of `list_foreign_controllers`, if that keeps root from
# writing to PATH or running it. `Controller.blocks_root` has the same exceptions, and gives their reasons.
find_foreign_controller() {
    controller=
    [ "$me" = root ] || return 0
    resolve_components "$1"
    _controllers=$(list_foreign_controllers "$components")$newline
    while [ -n "$_controllers" ]; do
        _line=${_controllers%%"$newline"*} _controllers=${_controllers#*"$newline"}
        _name=${_line#* } && _name=${_name%% *}
        case $_line in '' | "user ${SUDO_USER-} "*) continue ;; user*) case $_name in *[!0-9]*) ;; *) continue ;; esac ;; esac
        case ${HOME-}/ in "/${_line#* /}"/*) continue ;; esac
        controller=$_line
        return
    done
}

# require_root_control PATH: fails if this shell is root's and another account can redirect writes to PATH.
require_root_control() {
    find_foreign_controller "$1"
    [ -z "$controller" ] ||
        die "root does not write to $1, because /${controller#* /} is not root's alone (${controller%% /*}). Make root its only writer."
}
