# shellcheck shell=sh
# shellcheck disable=SC2231

# cudnn_gather: takes the headers and libraries out of $stage, whatever its layout, into $new.
cudnn_gather() {
    header=$(find "$stage" -name cudnn.h -print -quit)
    shared=$(find "$stage" -type f -name "libcudnn$shared_suffix" -print -quit)
    [ -n "$header" ] && [ -n "$shared" ] || die "$1 holds no cudnn.h and libcudnn, so it is not cuDNN for this system."
    cp -L "${header%/*}"/cudnn*.h "$new/include/"
    # Some archives hold copies where links belong. The longest name is the library itself.
    for file in "${shared%/*}"/libcudnn*$shared_suffix; do
        [ ! -L "$file" ] || continue
        for longer in "$file".*; do [ ! -f "$longer" ] || [ -L "$longer" ] || continue 2; done
        ln "$file" "$new/$libdir/"
    done
    for file in "${shared%/*}"/libcudnn*.a; do
        if [ -L "$file" ]; then ln -s "$(basename "$(readlink "$file")")" "$new/$libdir/${file##*/}"; fi
        if [ ! -L "$file" ] && [ -f "$file" ]; then ln "$file" "$new/$libdir/"; fi
    done
}

# Run in a folder of libraries: makes libX.so -> SONAME -> file.
link_chains() {
    sonames . | while IFS=$tab read -r soname file; do
        [ "$soname" = "$file" ] || ln -sf "$file" "$soname"
        [ -e "${soname%%.so*}.so" ] || ln -s "$soname" "${soname%%.so*}.so"
    done
}

soname_of() { echo "$1.so.$2"; }

# install_cudnn TOOLKIT HEADER BACKUPS VERSION NAME RECIPE: the recipe unpacks cuDNN into $stage.
install_cudnn() { with_toolkit "$1" "$3" build_and_publish_cudnn "$@"; }

# with_toolkit TOOLKIT BACKUPS COMMAND...: `with_tree` for a toolkit whose path may be a symbolic link.
# $final is the resolved path, and $toolkit_path the given one.
with_toolkit() {
    toolkit_path=$1 _resolved=$1 && shift
    [ ! -L "$toolkit_path" ] || _resolved=$(readlink -f "$toolkit_path")
    with_tree "$_resolved" "$@"
}

build_and_publish_cudnn() {
    receipt=.gpurig-cudnn/receipt
    if intact "$final" .gpurig-cudnn "$2" && (cd "$final" && [ "$(cudnn_files)" = "$(receipt_paths "$receipt")" ]); then return; fi
    [ -d "$final/include" ] && [ -d "$final/$libdir" ] || die "$final is not a CUDA toolkit: it has no include and $libdir."
    cudnn_workspace
    stage=$work/unpacked
    (eval "$6")
    cudnn_gather "$5"
    found=$(cudnn_version "$new/include")
    case $found. in "$4".*) ;; *) die "$5 holds cuDNN ${found:-of no known version}, but the stack says $4." ;; esac
    (cd "$new/$libdir" && link_chains)
    [ -e "$new/$libdir/$(soname_of libcudnn "${found%%.*}")" ] || die "$5 holds no library for this machine whose SONAME is $(soname_of libcudnn "${found%%.*}")."
    chmod -R a+rX,go-w "$new"
    discard "$stage"
    sync -f "$new" 2>/dev/null || sync

    step 'put cuDNN in place'
    cd "$final" || return
    earlier=
    if has_manifest "$final" .gpurig-cudnn; then earlier=$(receipt_header "$receipt"); fi
    [ "$earlier" = "$2" ] || cudnn_journal
    cudnn_switch "$2"
}

# Sets $new, an empty cuDNN.
cudnn_workspace() {
    receipt=.gpurig-cudnn/receipt
    workspace "${final%/*}/.${final##*/}.gpurig-cudnn" new/include
    new=$work/new
    mkdir "$new/$libdir"
}

# list_staged_cudnn: run in a directory that holds nothing but a cuDNN.
list_staged_cudnn() { for _file in ./include/cudnn*.h "./$libdir"/libcudnn*; do ! exists "$_file" || printf '%s\n' "$_file"; done; }

# cudnn_link_into DIRECTORY: reads paths from stdin.
cudnn_link_into() {
    mkdir -p "$1/include" "$1/$libdir"
    while IFS= read -r file; do link_entry "$file" "$1"; done
}

# cudnn_journal: run in the toolkit. Keeps the cuDNN that is there.
cudnn_journal() {
    journal cudnn "$toolkit_path" "$backups"
    attic=$(attic_of "$final" -cudnn)
    if [ -n "$noted" ] && [ -n "$(cudnn_files)" ] && [ ! -e "$attic-$generation" ]; then
        cudnn_files | cudnn_link_into "$work/old"
        [ -z "$earlier" ] || { mkdir "$work/old/.gpurig-cudnn" && cp "$receipt" "$work/old/$receipt" && journal_say header "$earlier"; }
        # One previous version of gpurig's is kept. Someone else's stays until it is restored.
        for each in "$attic"-[0-9]*; do [ ! -d "$each/.gpurig-cudnn" ] || delete_kept_cudnn "$each"; done
        mv -T "$work/old" "$attic-$generation"
        journal_say kept "$attic-$generation"
    fi
    journal_commit
}

# delete_kept_cudnn DIRECTORY: deletes what `cudnn_journal` has put there.
delete_kept_cudnn() {
    is_real_directory "$1" || return 0
    if [ -z "$(list_mount_points "$1")" ]; then
        (cd "$1" && { list_staged_cudnn && echo .gpurig-cudnn/receipt; } | xargs -d '\n' -r rm -f)
        rmdir "$1/include" "$1/$libdir" "$1/.gpurig-cudnn" "$1" 2>/dev/null || :
    fi
    if [ ! -d "$1" ]; then return; elif holds_only_busy_files "$1"; then postpone_deletion "$1"; else keep_remainder "$1" "$final"; fi
}

# cudnn_switch HEADER: the toolkit's cuDNN becomes that in $new. Without a header, it is not ours.
cudnn_switch() {
    wanted=$(cd "$new" && list_staged_cudnn)
    cd "$final" || return
    cudnn_require_no_mounts
    for each in include "$libdir" .gpurig-cudnn; do require_root_control "$final/$each"; done
    cudnn_back_up_replaced
    cd / || return
    # A toolkit that holds only gpurig's files changes in one step, as a twin of hard links.
    if is_managed_tree "$final" && receipt_holds "$final" "$final/.gpurig/receipt" && inspect_tree "$final" &&
        mkdir "$work/a" "$work/b" && exchange "$work/a" "$work/b" &&
        record_tree_path "$final" "$final" && cp -alx "$final" "$work/twin" 2>/dev/null; then
        (cd "$work/twin" && cudnn_place "$1")
        mv -T "$work/twin" "$scrap"
        exchange "$scrap" "$final" || die "cannot exchange $final with its new version."
        (cd "$scrap" && restamp_unread .gpurig/receipt && printf '%s\n' "$replaced" | xargs -d '\n' -r rm -f)
        delete_version "$scrap" "$final"
        cd "$final" || return
        for each in .gpurig/receipt "$receipt"; do [ ! -f "$each" ] || restamp_unread "$each"; done
    else
        trap '' HUP INT TERM
        cd "$final" && cudnn_place "$1"
    fi
}

# Run in the toolkit. A disk that is mounted over a directory of gpurig's own toolkit is not gpurig's to write to.
cudnn_require_no_mounts() {
    is_managed_tree "$final" || return 0
    list_mount_points . | while IFS= read -r mount_point; do
        case $newline$(printf '%s\n' ./include/. "./$libdir/." | resolve_parents) in
        *"$newline$mount_point/"*) [ "$mount_point" = . ] || require_no_mounts "$final${mount_point#.}" 'change cuDNN in' ;;
        esac
    done
}

# Run in the toolkit. Sets $replaced, the files that give way to $wanted, and backs up those that gpurig did not write.
cudnn_back_up_replaced() {
    : >"$work/listed"
    : >"$work/drifted"
    if [ -f "$receipt" ] && has_manifest "$final" .gpurig-cudnn; then
        receipt_paths "$receipt" >"$work/listed"
        (export content_only=yes && receipt_drift . "$receipt") | cut -d ' ' -f 2- >"$work/drifted"
    fi
    except "$work/drifted" <"$work/listed" >"$work/unmodified"
    # Two cuDNNs cannot share a toolkit, so another one goes too, unless none takes its place.
    replaced=$({ cat "$work/listed"; [ -z "$wanted" ] || { cudnn_files && printf '%s\n' "$wanted"; }; } | sort -u)
    printf '%s\n' "$replaced" | except "$work/unmodified" | while IFS= read -r file; do
        if is_real_directory "$file"; then
            live=$final && require_no_mounts "$final${file#.}" move && move_to_backups "$file"
        elif exists "$file"; then
            back_up "$final/${file#./}" "$backups"
            report_move "$final/${file#./}" "$backup_path"
        fi
    done
}

# The files go first, under names that nothing uses yet. Then a few renames switch to them.
cudnn_place() {
    mkdir -p .gpurig-cudnn
    move_entries "$new/$libdir" "$libdir"
    move_entries "$new/include" include
    printf '%s\n' "$replaced" | while IFS= read -r file; do
        case $newline$wanted$newline in *"$newline$file$newline"*) ;; *) remove_files "$file" ;; esac
    done
    if [ -n "$1" ]; then
        printf '%s\n' "$final" >"$work/path"
        mv -f "$work/path" .gpurig-cudnn/path
        # shellcheck disable=SC2086
        (set -f && IFS=$newline && describe_files $wanted) | write_receipt "$receipt" "$1"
    else
        rm -f "$receipt" "$receipt.new" "$receipt.entries" .gpurig-cudnn/path
        rmdir .gpurig-cudnn 2>/dev/null || keep_remainder "$PWD/.gpurig-cudnn" "$final"
    fi
}

# move_entries FOLDER INTO: the files, and then the links.
move_entries() {
    from=$1 into=$2 && shift 2
    for file in "$from"/*; do
        if [ -L "$file" ]; then set -- "$@" "$file"; elif [ -f "$file" ]; then set -- "$file" "$@"; fi
    done
    [ "$#" = 0 ] || mv -f "$@" "$into/"
}
