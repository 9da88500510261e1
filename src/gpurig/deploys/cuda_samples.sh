# shellcheck shell=sh

# samples_fetch VERSION URL LOGIN: not every CUDA has a tag, so it takes the newest that is not newer.
samples_fetch() {
    git init -q "$stage"
    cd "$stage" || return
    TMPDIR=$work
    tag=$(git_as "$3" ls-remote --tags --refs "$2" | sed 's#.*/##' | awk -v wanted="$1" '
        function rank(version) { sub(/^v/, "", version); split(version, part, "."); return part[1] * 100 + part[2] }
        /^v?[0-9]+\.[0-9]+$/ && rank($0) <= rank(wanted) && rank($0) > best { best = rank($0); tag = $0 } END { print tag }')
    [ -n "$tag" ] || die "this toolkit has no samples, and their repository gave none for CUDA $1. Check the network, or set a mirror."
    git_as "$3" fetch -q --depth 1 "$2" "refs/tags/$tag"
    git checkout -q FETCH_HEAD
    rm -rf .git
}

# samples_install FOLDER TOOLKIT VERSION URL LOGIN: a folder that is there already is only built in.
samples_install() { with_lock "$1" samples_build "$@"; }

samples_build() {
    # A host that shares this home may have built them since the plan.
    [ ! -x "$1/bin/deviceQuery" ] || return 0
    if [ ! -d "$1" ]; then
        step 'fetch the samples'
        workspace "${1%/*}/.${1##*/}.gpurig-stage"
        stage=$work/samples
        if [ -f "$2/samples/Makefile" ]; then cp -RL "$2/samples" "$stage"; else (samples_fetch "$3" "$4" "$5"); fi
        chmod -R u+w "$stage"
        mv -T "$stage" "$1"
    fi
    cd "$1" || return
    common=$(find . -name helper_cuda.h | head -n 1)
    mkdir -p bin
    # Their own build files changed three times, and one nvcc line does for all.
    for name in vectorAdd bandwidthTest deviceQuery; do
        file=$(find . -path "*/$name/$name.c*" | head -n 1)
        step "build $name"
        [ -z "$file" ] || "$2/bin/nvcc" -I "${common%/*}" -o "bin/$name" "$file" || die "nvcc could not build $name."
    done
    [ -x bin/deviceQuery ] || die "$1 holds no deviceQuery. Move it away."
}
