# shellcheck shell=sh

cuda_names='libcuda|libcudart|libcudnn[a-z_]*|libcublas|libcublasLt|libcufft|libcurand|libcusolver|libcusparse|libcupti|libnvrtc|libnvJitLink|libnvToolsExt|libnccl|libnvidia-ml'

# The CUDA libraries in the loader's cache, best first, and the folders that it is told to search.
probe_cache() {
    ldconfig -p 2>/dev/null | sed -nE "/^$tab($cuda_names)\\.so.*(64|AArch)[^/]*=>/s/^$tab([^ ]*) .* => /cached \\1 /p"
    cat /etc/ld.so.conf /etc/ld.so.conf.d/*.conf 2>/dev/null | sed -n 's#^[[:space:]]*/#folder /#p'
}

probe_libraries() {
    cd "$1" 2>/dev/null || return 0
    printf 'real %s\n' "$(pwd -P)"
    set --
    for name in $(printf '%s\n' libcu*.so* libn[vc]*.so* | grep -xE "($cuda_names)\\.so[.0-9]*"); do
        if [ -L "$name" ]; then printf 'link %s\n' "$name"; fi
        if [ -e "$name" ]; then set -- "$@" "$name"; else printf 'dangling %s %s\n' "$name" "$(readlink "$name")"; fi
    done
    [ "$#" != 0 ] || return 0
    stat -L -c 'entry %n %s %a' "$@"
    readlink -f "$@" | while IFS= read -r real; do printf 'is %s\n' "$real"; done
    sonames . | while read -r name _; do printf 'soname %s\n' "$name"; done
}
