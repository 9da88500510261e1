# shellcheck shell=sh
# shellcheck disable=SC3013

libdir=lib64 shared_suffix='.so*'

# cudnn_version INCLUDE: the version in cuDNN's headers. From 8 it has a file of its own.
cudnn_version() {
    if [ -f "$1/cudnn_version.h" ]; then header=$1/cudnn_version.h; else header=$1/cudnn.h; fi
    [ ! -f "$header" ] || awk '
        $1 == "#define" && $2 ~ /^CUDNN_(MAJOR|MINOR|PATCHLEVEL)$/ { v[$2] = $3 + 0; n++ }
        END { if (n) print v["CUDNN_MAJOR"] "." v["CUDNN_MINOR"] "." v["CUDNN_PATCHLEVEL"] }' "$header" 2>/dev/null || :
}

# nvcc_version TOOLKIT: nothing, unless its nvcc runs. Root does not run one that another account controls.
nvcc_version() {
    [ -e "$1/bin/nvcc" ] || return 0
    find_foreign_controller "$1/bin/nvcc"
    if [ -n "$controller" ]; then _runner=nobody; else _runner=$me; fi
    become "$_runner" "$1/bin/nvcc" -V 2>/dev/null | sed -n 's/.*release \([0-9]*\.[0-9]*\).*/\1/p'
}

probe_toolkit() {
    if is_managed_tree "$1" || [ -d "${1%/*}/.${1##*/}.gpurig-switch" ]; then
        printf 'managed\nversion %s\n' "${1##*-}"
        receipt_start "$1/.gpurig/receipt"
    else
        printf 'version %s\n' "$(nvcc_version "$1")"
    fi
    printf 'cudnn %s\n' "$(cudnn_version "$1/include")"
}

probe_toolkits() {
    for toolkit in "$1/$2"-[0-9]*; do
        [ -d "$toolkit" ] || continue
        printf '\ntoolkit %s\n' "${toolkit##*-}"
        if [ "$toolkit" -ef "$1/cuda" ]; then echo default; fi
        probe_toolkit "$toolkit"
    done
}

# is_cudnn_file PATH: run in a toolkit. Whether a cuDNN release has this name, or gpurig has installed it as part of one.
# cudnn_frontend.h, for one, is another project's.
is_cudnn_file() {
    _stem=${1##*/}
    case $_stem in *.h | *.a) _stem=${_stem%.?} ;; *.so* | *.dylib) _stem=${_stem%%.*} ;; esac
    _stem=${_stem%_v[0-9]} && _stem=${_stem%_static} && _stem=${_stem%_infer} && _stem=${_stem%_train}
    case ${_stem#lib} in
    cudnn | cudnn_adv | cudnn_backend | cudnn_cnn | cudnn_graph | cudnn_heuristic | cudnn_ops | cudnn_version | cudnn_engines_*) ;;
    *) grep -qsF "$tab$1$tab" .gpurig-cudnn/receipt ;;
    esac
}

# with_cudnn_files COMMAND...: run in a toolkit. Runs the command with the files of any cuDNN, if there are some.
with_cudnn_files() {
    _argument_count=$#
    for _file in ./include/cudnn*.h "./$libdir"/libcudnn*; do
        if exists "$_file" && is_cudnn_file "$_file"; then set -- "$@" "$_file"; fi
    done
    [ "$#" = "$_argument_count" ] || "$@"
}

cudnn_files() { with_cudnn_files printf '%s\n'; }

describe_files() { find "$@" -maxdepth 0 -printf "$entry" 2>/dev/null || :; }

describe_cudnn() { with_cudnn_files describe_files; }

probe_cudnn() {
    [ -d "$1" ] || return 0
    cd "$1" || return
    printf 'version ' && cudnn_version include && echo
    describe_cudnn
    [ -f .gpurig-cudnn/receipt ] || return 0
    while IFS= read -r line; do
        case $line in *"$tab"*) line=${line%"$tab"*} && printf 'listed %s\n' "${line##*"$tab"}" ;; esac
    done <.gpurig-cudnn/receipt
}

# probe_toolkit_packages MANAGER SUFFIX
probe_toolkit_packages() {
    # shellcheck disable=SC2046
    "$1_damage" $("$1_listing" | awk -v suffix="$2" '$1 ~ suffix "$" && $1 ~ /^(cuda|lib(cu|n))/ && $3 == "whole" { print $1 }')
}
