# shellcheck shell=sh
# shellcheck disable=SC2016,SC2030,SC2031
# Swaps an installed tree with another version beside it. Unmanaged entries never move, so a tree that has some is
# switched in place, as is one on a file system without RENAME_EXCHANGE. That takes several renames. They are first
# written to .NAME.gpurig-switch/plan, and whichever command comes next completes them.

# exchange A B: swaps two paths atomically, or fails.
exchange() {
    case $(uname -sm) in 'Linux x86_64') number=316 ;; 'Linux aarch64') number=276 ;; *) return 1 ;; esac
    perl -e 'exit !!syscall(0 + shift, -100, $ARGV[0], -100, $ARGV[1], 2)' "$number" "$1" "$2" 2>/dev/null && return
    # If it was killed, it may have done its work first.
    [ "$?" -lt 128 ] || die "the exchange of $1 and $2 was interrupted. Run the command again."
    return 1
}

# list_working_directories DIRECTORY: "cwd ./PATH" for each one in it that is some process's working directory.
list_working_directories() {
    find /proc/[0-9]*/cwd -maxdepth 0 -printf '%l\n' 2>/dev/null | root=$(cd -P "$1" && pwd) awk '
        index($0 "/", ENVIRON["root"] "/") == 1 { print "cwd ." substr($0, length(ENVIRON["root"]) + 1) }'
}

# link_entry PATH DIRECTORY: gives a file below the current directory the same path in DIRECTORY.
link_entry() { { [ ! -L "$1" ] && ln "$1" "$2/$1" 2>/dev/null; } || cp -pP "$1" "$2/$1"; }

# link_companions NEW_VERSION: run in the installed tree. Prints those that give way to a file of the new version.
link_companions() {
    list_companions | while IFS= read -r file; do
        exists "$file" || continue
        if exists "$1/$file"; then
            is_duplicate "$file" "$1/$file" || printf '%s\n' "$file" | resolve_parents
        else
            # The hooks of one Python are of no use to another.
            case $file in */site-packages/*) [ -d "$1/${file%/*}" ] || continue ;; esac
            make_folder "$1/${file%/*}"
            link_entry "$file" "$1"
        fi
    done
}

# Input: the new version's entries, the "cwd" lines, then the installed tree's classified entries.
# A directory stays if it holds something unmanaged. The other children of such a directory are swapped whole.
awk_plan_switch=$awk_parent'
    function pin(path) { for (; !(path in pinned); path = parent(path)) pinned[path] }
    function add(action, path,    key) {
        key = action SUBSEP parent(path)
        names[key] = names[key] (count[key]++ % 500 ? "" : action "\t" parent(path)) "\t./" substr(path, length(parent(path)) + 2)
        if (count[key] % 500 == 0) names[key] = names[key] "\n"
    }
    function emit(action, path) { if ((action, path) in names) print names[action, path] }
    sub(/^cwd /, "") { pin($0); next }
    $0 == "end" { complete = 1; next }
    !index($0, "\t") {
        path = substr($0, length($1 $2 $3) + 4); new_paths[++new_count] = path
        new_type[path] = $1
        if ($1 == "d") { new_mode[path] = $2; new_owner[path] = $3 }
        next
    }
    {
        split($0, field, "\t"); path = field[5]
        if (field[1] == "nested" && !(path in new_type)) next
        paths[++path_count] = path; class[path] = field[1]; type[path] = field[2]
        if (field[2] == "d") { mode[path] = field[3]; owner[path] = field[4] }
        if (field[1] ~ /^(unmanaged|nested|mount)$/) pin(path)
        if (field[1] == "mount") for (above = path; !(above in mount_below); above = parent(above)) mount_below[above] = path
    }
    END {
        if (!complete) exit 1
        pin("./.gpurig")
        for (i = 1; i <= path_count; i++) {
            path = paths[i]
            if (path != "." && !(parent(path) in stays)) continue
            managed = class[path] !~ /^(unmanaged|nested|mount|busy)$/
            if (!managed && !(path in new_type)) continue
            mergeable = type[path] == "d" && class[path] != "mount" && (!(path in new_type) || new_type[path] == "d")
            # A private directory must not become public, nor change its owner.
            if (!managed || path == "." && ENVIRON["adopting"]) mergeable = mergeable && owner[path] == new_owner[path] && mode[path] ~ /[57]$/
            if (mergeable && path in pinned) { stays[path]; directories[++directory_count] = path }
            else if (path in mount_below) { print "mount\t" mount_below[path]; exit }
            else if (ENVIRON["adopting"] && class[path] != "auxiliary") { print "conflict\t" path; exit }
            else add("out", path)
        }
        for (i = 2; i <= new_count; i++) if (parent(new_paths[i]) in stays && !(new_paths[i] in stays)) add("in", new_paths[i])
        # The receipt goes last.
        for (last = 0; last <= 1; last++) for (i = directory_count; i; i--) {
            if (((path = directories[i]) == "./.gpurig") != last) continue
            if (class[path] == "directory" || ("out", path) in names) print "mkdir\t" path
            emit("out", path); emit("in", path)
            if (path in new_mode && new_mode[path] != mode[path]) print "chmod\t" path "\t00" new_mode[path]
            if (path in new_mode && new_owner[path] != owner[path]) print "chown\t" path "\t" new_owner[path]
        }
        print "end"
    }'

# plan_switch VERSION LIVE: with $entries and $working_directories set, sets $plan.
plan_switch() {
    plan=$({ (cd "$1" && list_entries '') && printf '%s\n' ${working_directories:+"$working_directories"} "$entries"; } |
        adopting=${adopting-} awk "$awk_plan_switch")
    case $plan in
    "mount$tab"*) die "$2${plan#*"$tab".} is a mount point, and the new version has files there. Unmount it, and run the command again." ;;
    "conflict$tab"* | *"${newline}end") ;;
    *) die "cannot list the entries of $2." ;;
    esac
}

# switch_in_place VERSION LIVE: carries out $plan.
switch_in_place() {
    no_cancel
    pending=${2%/*}/.${2##*/}.gpurig-switch
    mkdir -p "$pending/old"
    printf '%s\n' "${1##*/}" "$plan" >"$pending/plan.new"
    mv -T "$pending/plan.new" "$pending/plan"
    finish_switch "$2"
}

# finish_switch LIVE: runs the lines of a plan that have no mark of completion. Each line can be repeated.
finish_switch() (
    live=$1 pending=${1%/*}/.${1##*/}.gpurig-switch
    [ -d "$pending" ] || exit 0
    trap '' HUP INT TERM
    if [ -f "$pending/plan" ] && [ -d "$pending/old" ]; then
        {
            IFS= read -r version
            version=${live%/*}/$version index=0
            while IFS= read -r line; do
                index=$((index + 1))
                if [ -z "$line" ] || [ "$line" = end ] || [ -e "$pending/done-$index" ]; then continue; fi
                run_switch_line "$line" </dev/null
                true >"$pending/done-$index"
            done
        } <"$pending/plan"
        cd / || exit
        [ ! -d "$version" ] || find "$version" -xdev -depth -type d -exec rmdir {} + 2>/dev/null || keep_remainder "$version" "$live"
        mv -T "$pending/old" "$version"
    fi
    discard "$pending"
)

# run_switch_line LINE: an action, a directory and the action's arguments, between tabs.
run_switch_line() {
    set -f && _separators=$IFS IFS=$tab
    # shellcheck disable=SC2086
    set -- $1
    set +f && IFS=$_separators
    action=$1 directory=$2 && shift 2
    case $action in
    mkdir) make_folder "$pending/old/$directory" ;;
    chmod | chown) "$action" "$1" "$live/$directory" ;;
    out) move_existing "$live/$directory" "$pending/old/$directory" "$@" ;;
    in)
        make_folder "$live/$directory"
        for name; do
            # A running program has created this path again since it was moved out.
            if exists "$live/$directory/$name" && exists "$version/$directory/$name"; then
                (cd "$live" && live=$version && restore_entry "$directory/${name#./}")
            fi
        done
        move_existing "$version/$directory" "$live/$directory" "$@"
        ;;
    esac
}

# move_existing FROM_DIRECTORY TO_DIRECTORY NAME...
move_existing() {
    [ -d "$1" ] || return 0
    cd "$1" || return
    _target=$2 && shift 2
    _missing=
    for _name; do exists "$_name" || _missing=yes; done
    [ -z "$_missing" ] || for _name; do
        shift
        ! exists "$_name" || set -- "$@" "$_name"
    done
    [ "$#" = 0 ] || mv -f "$@" "$_target/"
}

# inspect_tree LIVE: sets $entries and $working_directories. Succeeds if the tree can be replaced as a whole.
inspect_tree() {
    working_directories=$(list_working_directories "$1")
    entries=$(cd "$1" && classify_entries) || die "cannot list the entries of $1."
    [ -z "$working_directories" ] && ! has_entries unmanaged mount
}

# publish_version VERSION LIVE: installs VERSION, a directory beside LIVE. It then holds the previous version, if any.
publish_version() {
    cd / || return
    if is_real_directory "$2" && is_managed_tree "$2"; then
        record_tree_path "$2" "$2"
        superseded=$(cd "$2" && link_companions "$1" && list_superseded_packages "$1")
        if [ -n "$superseded" ]; then printf '%s\n' "$superseded" >"$2/.gpurig/superseded"; else remove_files "$2/.gpurig/superseded"; fi
        if inspect_tree "$2" && exchange "$1" "$2"; then return; fi
        plan_switch "$1" "$2"
        switch_in_place "$1" "$2"
        return
    fi
    if is_real_directory "$2" && [ ! -e "$2/.gpurig" ]; then
        # Such as the files that `remove` left. Unless it conflicts with the new version, the two are merged.
        inspect_tree "$2" || :
        adopting=yes && plan_switch "$1" "$2" && adopting=
        case $plan in "conflict$tab"*) ;; *) switch_in_place "$1" "$2"; delete_version "$1" "$2"; return ;; esac
    fi
    ! exists "$2" || move_aside "$2"
    mv -T "$1" "$2"
}
