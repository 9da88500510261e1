# shellcheck shell=sh

# bazel_from_file FILE NAME: the file is Bazel itself, as ELF or Mach-O, or its installer, which is also a zip archive.
bazel_from_file() {
    mkdir -p "$stage/bin"
    case $(archive_kind "$1") in
    program) cp "$1" "$stage/bin/bazel-real" ;;
    script)
        need unzip
        # unzip exits with 1 to say that a script comes before the archive.
        unzip -q -j "$1" bazel-real -d "$stage/bin" 2>/dev/null || [ "$?" = 1 ] || die "$2 is not a whole Bazel installer."
        ;;
    *)
        [ "$(od -An -tx1 -N4 "$1" | tr -d ' \n')" = cffaedfe ] || die "$2 is neither a Bazel binary nor a Bazel installer."
        cp "$1" "$stage/bin/bazel-real"
        ;;
    esac
    chmod +x "$stage/bin/bazel-real"
}

# conda-forge ships Bazel's install base unpacked. Bazel calls it corrupt unless its files' times
# lie at least nine years ahead.
bazel_settle_install_base() {
    [ ! -d "$stage/share/bazel/install" ] || find "$stage/share/bazel/install" -type f -exec touch -t 209901010000 {} +
}

# bazel_launcher TEXT VERSION: with a version, checks that this is what runs.
bazel_launcher() {
    printf %s "$1" >"$stage/bazel"
    chmod +x "$stage/bazel"
    [ -n "$2" ] || return 0
    found=$("$stage/bazel" --version 2>&1) || die "Bazel does not run on this machine: $found"
    case "$found " in "bazel $2"[!0-9]*) ;; *) die "the file is $found, but the stack says $2." ;; esac
}
