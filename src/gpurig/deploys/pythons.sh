# shellcheck shell=sh

# onhost_file NAME TEXT
onhost_file() {
    mkdir -p "$work/onhost"
    printf %s "$2" >"$work/onhost/$1"
}

# python_env TOOLS REQUEST
python_env() {
    cd "$work" || return
    printf %s "$2" | LC_ALL=C.UTF-8 PYTHONNOUSERSITE=1 "$1/bin/python" -m onhost.build_env "$work" "$stage" "$final"
}
