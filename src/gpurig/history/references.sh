# shellcheck shell=sh

# probe_references PREFIX MAC_TOOLKITS: "installed PATH" for each toolkit, environment and private tree, "link
# PATH<tab>TARGET" and "file PATH" for what can refer to one, and "cached PATH" for a missing library of the prefix
# that the loader's cache lists.
probe_references() {
    for tree in "$1"/cuda "$1"/cuda-* "$2"/CUDA-* "$1"/lib/gpurig/* "$1"/envs/*; do
        for marker in .gpurig bin/nvcc lib64/libcudart.so bin/python; do
            if [ -e "$tree/$marker" ]; then printf 'installed %s\n' "$tree" && break; fi
        done
    done
    for link in "$1"/cuda "$1"/bin/bazel "$1"/bin/bazel-* "$1"/cuda-*/nvvm/bin/gcc "$1"/cuda-*/nvvm/bin/g++; do
        if [ -L "$link" ]; then printf 'link %s\t%s\n' "$link" "$(readlink "$link")"; fi
    done
    for file in "$1"/share/modulefiles/cuda/*.lua; do [ ! -f "$file" ] || printf 'file %s\n' "$file"; done
    ldconfig -p 2>/dev/null | stem="=> $1/cuda-" awk '(start = index($0, ENVIRON["stem"])) { print substr($0, start + 3) }' |
        while IFS= read -r library; do [ -e "$library" ] || printf 'cached %s\n' "$library"; done
}
