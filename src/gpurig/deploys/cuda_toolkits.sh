# shellcheck shell=sh

# cuda_layout ARCH: gives $stage the layout of NVIDIA's own installer, which builds and nvcc.profile expect.
cuda_layout() (
    case $1 in aarch64) target=targets/sbsa-linux ;; *) target=targets/$1-linux ;; esac
    cd "$stage" || exit
    mkdir -p bin "$target/include" "$target/lib" extras/CUPTI
    for folder in include lib; do
        # conda's lib holds links into the target, beside files of its own.
        if [ -d "$folder" ]; then
            find "$folder" -type l -lname '*targets/*' -delete
            merge "$folder" "$target/$folder"
        fi
        ln -s "$target/$folder" "$folder"
    done
    if [ -d lib64 ]; then merge lib64 "$target/lib"; fi
    ln -s "$target/lib" lib64
    [ -e extras/CUPTI/lib64 ] || ln -s ../../lib64 extras/CUPTI/lib64
    [ -e extras/CUPTI/include ] || ln -s ../../include extras/CUPTI/include
    ldconfig -n lib64
)

# From 2.41, glibc declares functions that CUDA declares too, but as not throwing, and nvcc then compiles nothing.
cuda_agree_with_glibc() {
    for header in "$stage"/include/crt/math_functions.h "$stage"/include/crt/math_functions.hpp; do
        [ ! -f "$header" ] ||
            sed -i --follow-symlinks -E '/^(extern|__func__)/s/( (sinpi|cospi|rsqrt)f?\([a-z ]+\))([;)])/\1 noexcept (true)\3/' "$header"
    done
}

# cuda_is VERSION NAME
cuda_is() {
    found=$(nvcc_version "$stage")
    [ -n "$found" ] || die "$2 has no bin/nvcc that runs on this machine."
    [ "$found" = "$1" ] || die "$2 holds CUDA $found, but the stack says $1."
}

# cuda_part FILE NAME: unpacks one of NVIDIA's redistributable archives, with its licence set apart.
cuda_part() {
    part=$work/part-${1##*/}
    unpack_top "$1" "$2" "$part"
    if [ -f "$part/LICENSE" ]; then
        mkdir -p "$part/share/licenses"
        mv "$part/LICENSE" "$part/share/licenses/${2%%-*}"
    fi
}

cuda_merge_parts() {
    for part in "$work"/part-*; do merge "$part" "$stage"; done
}

# cuda_from_runfile FILE NAME VERSION WITHOUT_CUDNN [SAMPLES]: the toolkit alone. The installer never runs as root, because it
# would then repoint /usr/local/cuda and write outside the folder that it was given.
cuda_from_runfile() {
    step "run $2"
    need_space "$work" "$(($(stat -c %s "$1") * 2))"
    runner=$me scratch=$work/installer log=/tmp/cuda-installer.log
    mkdir "$stage" "$scratch"
    if [ "$me" = root ]; then
        runner=nobody
        chown nobody "$stage" "$scratch"
        become nobody test -r "$1" -a -w "$stage" || die "a runfile runs as the user nobody, who cannot reach ${final%/*}. Choose another prefix."
    fi
    cd "$scratch" || return
    case $3 in
    [789].* | 10.0)
        # From 5.26, Perl no longer finds the installer's module in the current folder.
        become "$runner" sh "$1" --tar mxf ./InstallUtils.pm >/dev/null 2>&1 || :
        destination=--toolkitpath=$stage
        ;;
    *)
        # The installer crashes on a log that it cannot write, and the log's place is fixed.
        [ ! -e "$log" ] || mv -f "$log" "$log.$(now)" || die "$log belongs to another user and would crash NVIDIA's installer. Have it removed."
        destination=--installpath=$stage
        ;;
    esac
    become "$runner" env -u DISPLAY -u SUDO_USER HOME="$scratch" TMPDIR="$scratch" PERL5LIB="$scratch" \
        sh "$1" --silent --toolkit --override --tmpdir="$scratch" "$destination" ${5:+--samples --samplespath="$scratch"} ||
        { tail -n 20 "$log" 2>/dev/null; die "NVIDIA's installer $2 failed."; }
    [ "$runner" = "$me" ] || { chown -hR "$me:" "$stage" && chmod -R ug-s "$stage"; }
    # What it wrote of its own place must name the place that it is about to get.
    find "$stage" -type l -lname '/*' | while read -r link; do
        target=$(readlink "$link")
        case $target in "$stage"/*) ln -sfnr "$target" "$link" ;; esac
    done
    added=$(printf %s "${stage#"${final%/*}"}" | sed 's#[^/]*$##')
    grep -rlIZF "$stage" "$stage" | xargs -0 -r sed -i "s#$added#/#g"
}

# cuda_from_archive FILE NAME VERSION WITHOUT_CUDNN [SAMPLES]
cuda_from_archive() {
    if [ "$(archive_kind "$1")" = script ]; then cuda_from_runfile "$@"; else unpack_top "$1" "$2" "$stage"; fi
    cuda_is "$3" "$2"
    [ -e "$stage/$libdir" ] || [ ! -d "$stage/lib" ] || ln -s lib "$stage/lib64"
    # The stack's own cuDNN goes in afterwards, under a receipt of its own.
    [ -z "$4" ] || (cd "$stage" && with_cudnn_files rm -f)
    [ ! -d "$stage/lib64" ] || (cd "$stage/lib64" && ldconfig -n .)
}

# cuda_from_packages MANAGER PACKAGE...
cuda_from_packages() {
    manager=$1 && shift
    "${manager}_refresh"
    outcome=$("${manager}_simulate" "$*" '') || die "$manager cannot install $*; its reason follows."
    unplanned=$(printf '%s\n' "$outcome" | awk '$1 == "remove" || $2 ~ /^(cuda-drivers|nvidia-(open|driver|dkms|kernel)|kmod-nvidia)/ { printf "%s%s %s", (n++ ? ", " : ""), $1, $2 }')
    [ -z "$unplanned" ] || die "this would also $unplanned, which the plan did not say. Nothing was changed. Choose other components, or another source."
    "${manager}_add" "$@"
}
