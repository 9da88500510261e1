# shellcheck shell=sh
# What gpurig has under a prefix, found by looking. It needs no journal.

# probe_leftovers PREFIX FOLDER...: "KIND KILOBYTES PATH" lines. The folders are other places of toolkits.
probe_leftovers() {
    prefix=$1
    for folder in "$@" "$prefix/envs" "$prefix/lib/gpurig" "$prefix/var/gpurig/wheels"; do
        for tree in "$folder"/*; do
            [ ! -L "$tree" ] || continue
            if is_managed_tree "$tree"; then
                sized tree "$tree"
            elif has_manifest "$tree" .gpurig-cudnn && is_toolkit_name "$tree"; then
                echo "cudnn 0 $tree"
            fi
        done
        for tree in "$folder"/.*.gpurig-old-*; do
            case ${tree##*.gpurig-old-} in
            cudnn-*[!0-9]*) ;;
            cudnn-*) [ ! -d "$tree/.gpurig-cudnn" ] || sized old "$tree" ;;
            *[!0-9]*) ;;
            *) sized old "$tree" ;;
            esac
        done
        for tree in "$folder"/.*.gpurig-stage "$folder"/.*.gpurig-cudnn "$folder"/.*.gpurig-switch; do sized scrap "$tree"; done
        for tree in "$folder"/.*.gpurig-trash-*; do
            if [ -d "$tree" ] && [ -z "$(find "$tree" -xdev ! -type d -print -quit)" ]; then sized scrap "$tree"; fi
        done
    done
    size=$(folder_size "$prefix/var/gpurig/cache")
    [ -z "$size" ] || printf 'cache %s %s\n' "$size" "$prefix/var/gpurig/cache"
    for tree in "$prefix"/var/gpurig/build/*; do
        case $tree in *.gpurig-backup-*) continue ;; esac
        [ ! -d "$tree" ] || holds_work "$tree" || sized cache "$tree"
    done
    for file in "$prefix"/etc/gpurig/profile.* "$prefix"/share/modulefiles/cuda/*.lua; do
        if grep -qs 'Written by gpurig' "$file"; then echo "file 0 $file"; fi
    done
}

is_toolkit_name() { case ${1##*/} in [cC][uU][dD][aA]-*[!0-9.]*) false ;; [cC][uU][dD][aA]-*) ;; *) false ;; esac }

# holds_work BUILD_DIRECTORY: whether it has a source tree that is or was in develop mode, a mount point or open files.
holds_work() {
    for _path in "$1/develop" "$1"/*.gpurig-backup-*; do [ ! -d "$_path" ] || return 0; done
    [ -n "$(list_mount_points "$1")" ] || holds_only_busy_files "$1"
}

# list_cache_files DIRECTORY: the downloads in it, which are named by their SHA-256.
list_cache_files() {
    for _file in "$1"/[0-9a-f]*; do
        _hash=${_file##*/} && _hash=${_hash%.part}
        case ${#_hash}:$_hash in 64:*[!0-9a-f]*) ;; 64:*) [ ! -f "$_file" ] || printf '%s\n' "$_file" ;; esac
    done
}

# folder_size DIRECTORY: in KiB. Of a download cache only the downloads count, and nothing is printed without any.
folder_size() {
    case $1 in
    */gpurig/cache) list_cache_files "$1" | xargs -d '\n' -r du -k | awk '{ total += $1 } END { if (NR) print total }' ;;
    *) du -skx "$1" 2>/dev/null | cut -f 1 ;;
    esac
}

sized() { ! is_real_directory "$2" || printf '%s %s %s\n' "$1" "$(folder_size "$2")" "$2"; }

# clear_leftover KIND PATH PREFIX
clear_leftover() {
    backups=$3/var/gpurig/backups
    case $1 in
    tree)
        with_toolkit "$2" "$backups" uninstall_cudnn
        with_tree "$2" "$backups" uninstall_tree "$2"
        for link in "$3/cuda" "$3/bin/bazel"; do
            case $(readlink "$link") in "$2" | "$2"/*) [ -e "$link" ] || rm -f "$link" ;; esac
        done
        ;;
    cudnn) with_toolkit "$2" "$backups" uninstall_cudnn ;;
    old | scrap)
        name=${2##*/.} && name=${name%.gpurig-trash-*}
        with_tree "${2%/*}/${name%.gpurig-*}" "$backups" delete_sibling "$2"
        ;;
    file) with_brief_lock "$2" remove_generated_file "$2" ;;
    *) clear_cache "$2" ;;
    esac
    prune "$2" "$3"
}

uninstall_cudnn() { ! has_manifest "$final" .gpurig-cudnn || { cudnn_workspace; cudnn_switch ''; }; }

# delete_sibling PATH: one of the hidden directories beside the tree $final.
delete_sibling() {
    case ${1##*.gpurig-} in
    old-cudnn-*) delete_kept_cudnn "$1" ;;
    old-*) delete_version "$1" "$final" ;;
    *) discard_workspace "$1" ;;
    esac
}

# remove_generated_file PATH: no journal says whether a user has edited it, so it is backed up.
remove_generated_file() { ! exists "$1" || { back_up "$1" "$backups"; rm "$1"; }; }

clear_cache() {
    case $1 in
    */gpurig/cache) with_cache_lock "$1" delete_cache_files "$1"; rmdir "$1" 2>/dev/null || : ;;
    *) with_lock "$1" discard "$1" ;;
    esac
}

delete_cache_files() { list_cache_files "$1" | xargs -d '\n' -r rm -f; }

# A file's ctime moves when another link to it goes, and after a restore from backup.
restamp_all() { for tree; do [ ! -d "$tree" ] || with_lock "$tree" restamp "$tree"; done; }
