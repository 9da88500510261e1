# shellcheck shell=sh

# conda_install CACHE MICROMAMBA_SHA256 [SHA256 SUBDIR/FILE]...: links already solved and checked
# packages into $stage, as if it were at $final. The user's own conda set-up is neither read nor written.
conda_install() {
    step 'link the conda packages'
    cache=$1 mamba=$work/mamba
    mkdir -p "$mamba"
    gzip -dc <"$cache/$2" >"$mamba/micromamba"
    chmod +x "$mamba/micromamba"
    shift 2
    # micromamba wants URLs that end in the package's name, and a plain path is the easiest URL.
    links=$(mktemp -d /tmp/gpurig-XXXXXX)
    trap 'rm -rf "$links"' EXIT
    echo @EXPLICIT >"$mamba/packages.txt"
    while [ "$#" -gt 0 ]; do
        mkdir -p "$links/${2%/*}"
        ln -s "$cache/$1" "$links/$2"
        printf 'file://%s\n' "$links/$2" >>"$mamba/packages.txt"
        shift 2
    done
    env -i PATH="$PATH" HOME="$mamba" "$mamba/micromamba" create --yes --quiet --no-rc --offline \
        --root-prefix "$mamba/root" --prefix "$stage" --relocate-prefix "$final" --file "$mamba/packages.txt"
    rm -rf "$mamba" "$links"
}
