# shellcheck shell=sh
# shellcheck disable=SC3013

# first_time PATH: whether this file or folder, under any name, has not been asked about before.
first_time() {
    real=$(readlink -f "$1")
    case ${seen-} in *"$newline$real$newline"*) return 1 ;; esac
    seen=${seen-}$newline$real$newline
}

# The gcc that this toolkit's nvcc would start: it looks in its own folders first.
host_compiler() (
    PATH=$1/nvvm/bin:$1/bin:$PATH
    compiler=$(command -v "${NVCC_CCBIN:-gcc}") && printf 'compiler %s %s\n' "$("$compiler" -dumpversion 2>/dev/null)" "$compiler"
)

probe_install() {
    printf '\ntoolkit %s\nreal %s\n' "$1" "$(readlink -m "$1")"
    probe_toolkit "$1"
    [ -f "$1/bin/nvcc" ] && printf 'nvcc %s\n' "$(nvcc_version "$1")" || :
    if [ "$1" -ef "${1%/*}/cuda" ]; then echo default; fi
    for folder in lib64 lib; do
        if [ "$1" != /usr ] && [ -d "$1/$folder" ]; then printf 'libraries %s\n' "$1/$folder"; fi
    done
    for marker in "$1"/bin/cuda-uninstaller "$1"/bin/uninstall_cuda_*; do
        if [ -f "$marker" ]; then echo runfile; fi
    done
    if [ -d "$1/compat" ]; then echo compat; fi
    sed -n 's/^#define CUDA_VERSION  *\([0-9]*\).*/header \1/p' "$1/include/cuda.h" 2>/dev/null || :
    cat "$1/include/crt/host_config.h" "$1/include/host_config.h" 2>/dev/null |
        sed -n 's/^#if __GNUC__ > \([0-9]*\) *$/max_gcc \1/p'
    host_compiler "$1" || :
}

# Describing a toolkit runs its nvcc, which root must not do for just anyone.
install_as_owner() {
    owner=$me
    if [ "$me" = root ] && [ -e "$1/bin/nvcc" ]; then
        owner=$(stat -L -c %U "$1/bin/nvcc")
        getent passwd "$owner" >/dev/null || owner=nobody
    fi
    as_user "$owner" "probe_install '$(printf %s "$1" | sed "s/'/'\\\\''/g")'"
}

holds_toolkit() {
    case $1 in *.gpurig-backup-* | */extras/CUPTI) return 1 ;; esac
    [ ! -f "$1/bin/nvcc" ] || return 0
    for library in "$1"/lib64/libcudart.* "$1"/lib/libcudart.*; do [ ! -e "$library" ] || return 0; done
    return 1
}

# probe_installs FOLDER...: toolkits in the usual places, in these folders, and those that these folders are.
probe_installs() {
    for parent in /usr/local /opt /opt/* /Developer/NVIDIA "$HOME" "$HOME"/*/cuda "$@"; do
        # Other folders of a home may hold a million files, so only those with a `cuda` in them are listed.
        case $parent in "$HOME"/*/cuda) parent=${parent%/cuda} ;; esac
        for toolkit in "$parent"/cuda[-_]* "$parent"/CUDA-* "$parent/cuda"; do
            if [ "${toolkit##*/}" = cuda ] && [ -e "$toolkit" ]; then printf '\nlink %s\n' "$toolkit"; fi
            if [ -L "$toolkit" ] && [ ! -e "$toolkit" ]; then
                printf '\ndangling %s\ntarget %s\n' "$toolkit" "$(readlink "$toolkit")"
            elif [ -d "$toolkit" ] && holds_toolkit "$toolkit" && first_time "$toolkit"; then
                if [ -L "$toolkit" ] && [ "${toolkit##*/}" = cuda ]; then toolkit_path=$real; else toolkit_path=$toolkit; fi
                install_as_owner "$toolkit_path"
                if [ "${toolkit##*/}" = cuda ]; then echo default; fi
            fi
        done
    done
    for toolkit; do
        # A conda environment's nvcc is that environment's business.
        if [ -f "$toolkit/include/cuda.h" ] && [ ! -d "$toolkit/conda-meta" ] && holds_toolkit "$toolkit" && first_time "$toolkit"; then
            install_as_owner "$real"
        fi
    done
    # Where distributions' packages put cuDNN's headers.
    printf '\nsystem_cudnn %s\n' "$(cudnn_version /usr/include)"
}

# probe_which COMMAND PATH: the file that a shell with that PATH would run, with all links followed.
probe_which() {
    found=$(PATH=$2 && command -v "$1") || return 0
    readlink -f "$found"
}

# probe_in_place_of COMMAND FILE PATH
probe_in_place_of() {
    found=$(PATH=$3 && command -v "$1") || { echo "no $1" && return; }
    [ "$found" -ef "$2" ] || readlink -f "$found"
}
