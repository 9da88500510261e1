# shellcheck shell=sh
# shellcheck disable=SC2016

# bazel_command TEXT: the `bazel` that configure and the build find.
bazel_command() {
    printf %s "$1" >"$build/bin/bazel"
    chmod +x "$build/bin/bazel"
    trap bazel_leave EXIT
}

# Bazel's server writes its options to its logs.
bazel_leave() {
    status=$?
    rm -f "$build/remote.bazelrc"
    for server in "$build"/output/*/server/server.pid.txt; do
        [ ! -f "$server" ] || (cd "$build/source" && bazel shutdown >/dev/null 2>&1 8>&-) || :
    done
    rm -f "$build"/output/*/java.log* "$build"/output/*/command*.profile.gz
    exit "$status"
}

# bazel_remote TEXT MODE: credentials reach Bazel in a file of its user's. The mode is that of its output.
bazel_remote() {
    rm -f "$build/remote.bazelrc"
    (umask 077 && printf '%s\n' "$1" >"$build/remote.bazelrc")
    mkdir -p "$build/output"
    chmod "$2" "$build/output"
}

# bazel_dependency FILE SHA256 NAME REPOSITORIES: Bazel looks for it by hash in its cache, and by name in the
# distdir. In both places it checks the file against the hash that the source names.
bazel_dependency() {
    mkdir -p "$4/content_addressable/sha256/$2" "$4/distdir"
    cmp -s "$1" "$4/content_addressable/sha256/$2/file" || cp "$1" "$4/content_addressable/sha256/$2/file"
    ln -f "$4/content_addressable/sha256/$2/file" "$4/distdir/$3"
}

# bazel_is_wanted VERSION
bazel_is_wanted() {
    pinned=$(head -n 1 "$build/source/.bazelversion" 2>/dev/null | tr -d ' \t\r')
    case $pinned in [0-9]*.*.*[0-9])
        [ "$pinned" = "$1" ] ||
            die "the source's .bazelversion asks for Bazel $pinned, not $1. Give that as bazel in the build's table."
        ;;
    esac
}

# bazel_offer_jdk FOLDER: the JDK is still in $stage, which the shell of the build's user does not know.
bazel_offer_jdk() {
    mkdir -p "${1%/*}"
    ln -sfn "$stage" "$1.jdk"
}

bazel_use_jdk() {
    jdk=$(cd "$build.jdk" && pwd -P)
    JAVA_HOME=$jdk/lib/jvm PATH=$jdk/bin:$PATH
    [ -d "$JAVA_HOME" ] || JAVA_HOME=$jdk
    export JAVA_HOME
}

# bazel_is_dist NAME
bazel_is_dist() {
    [ -f "$build/source/compile.sh" ] || die "$1 has no compile.sh, so it is not Bazel's source."
    [ -d "$build/source/derived" ] ||
        die "$1 lacks the generated files in derived/. Bazel bootstraps only from its -dist.zip, not from a checkout."
}

# bazel_take_built FOLDER
bazel_take_built() {
    mv "$stage/bazel-real" "$stage/bin/bazel-real"
    chmod +x "$stage/bin/bazel-real"
    rm "$1.jdk"
    discard "$1"
}

# bazel_compile_itself: for `compile`, in Bazel's dist archive.
bazel_compile_itself() {
    EXTRA_BAZEL_ARGS="$EXTRA_BAZEL_ARGS --color=no --curses=no --jobs=$jobs" bash ./compile.sh && cp output/bazel "$build/out/bazel-real"
}
