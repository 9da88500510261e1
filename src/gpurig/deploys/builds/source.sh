# shellcheck shell=sh

# Whatever was done to the old source is to be done again. One that was used in develop mode holds someone's work.
new_source() {
    if [ -d "$build/develop" ] && [ -d "$build/source" ]; then move_aside "$build/source"; fi
    for old in source source.top develop; do discard "$build/$old"; done
    # Bazel goes by content, so what it has made of the old source may well serve.
    for note in "$build"/*.done; do [ "$note" = "$build/toolchain.done" ] || rm -f "$note"; done
}

# git_as LOGIN ARGUMENT...: the login is an address with its password. git would give that to its helpers on their
# command lines, so it waits in a file.
git_as() (
    export GIT_TERMINAL_PROMPT=0 GPURIG_LOGIN="$TMPDIR/login"
    if [ -z "$1" ]; then shift && exec git "$@"; fi
    trap 'rm -f "$GPURIG_LOGIN"' EXIT
    (umask 077 && printf '%s\n' "$1" >"$GPURIG_LOGIN")
    shift
    # shellcheck disable=SC2016
    git -c credential.helper= -c 'credential.helper=store --file "$GPURIG_LOGIN"' "$@"
)

# source_from_git LOGIN URL REF
source_from_git() {
    new_source
    step "fetch $3"
    git init -q "$build/source"
    cd "$build/source" || return
    # It holds the repository's URL, whose path may be a token.
    chmod 700 .git
    git remote add origin "$2"
    git_as "$1" fetch -q --depth 1 origin "$3" || die "git could not fetch $3. Check the version, or name another repository."
    git checkout -q FETCH_HEAD
}

# source_submodules LOGIN: those that have arrived stay if the link fails.
source_submodules() {
    step 'fetch the submodules'
    cd "$build/source" || return
    git_as "$1" submodule -q update --init --recursive --force || die "git could not fetch the submodules. Apply again to go on."
}

# source_from_archive FILE NAME
source_from_archive() {
    new_source
    unpack_top "$1" "$2" "$build/source"
}

# source_patch FILE NAME
source_patch() {
    step "apply $2"
    cd "$build/source" || return
    patch -p1 -f --dry-run -i "$1" || die "the patch $2 does not apply to this source."
    patch -p1 -f -s -i "$1"
}
