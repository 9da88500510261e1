# shellcheck shell=sh

# probe_bazel FILE: without a home, neither Bazel nor Bazelisk can unpack or download anything.
probe_bazel() {
    case $1 in *bazelisk*) return 0 ;; esac
    limited 10 env -i PATH="$PATH" HOME=/dev/null "$1" --version
}

# probe_checkouts FOLDER...: TensorFlow's source, in the user's home or these folders.
probe_checkouts() {
    for checkout in "$HOME"/* "$HOME"/*/tensorflow /opt/tensorflow* /usr/local/src/tensorflow* "$@"; do
        [ -f "$checkout/WORKSPACE" ] && [ -d "$checkout/tensorflow" ] && first_time "$checkout" || continue
        printf 'checkout %s\n' "$checkout"
        sed -n '1s/^/bazel /p' "$checkout/.bazelversion" 2>/dev/null || :
        echo
        awk '$1 == "#define" && $2 ~ /^TF_(MAJOR|MINOR)_VERSION$/ { print $2, $3 }' \
            "$checkout/tensorflow/core/public/version.h" 2>/dev/null || :
    done
    if cat /etc/bazel.bazelrc "$HOME/.bazelrc" 2>/dev/null | grep -qE '^[^#]*--(jobs|local_(ram_)?resources)'; then echo limited; fi
}
