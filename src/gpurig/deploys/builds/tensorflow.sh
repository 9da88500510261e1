# shellcheck shell=sh

# tensorflow_configure FILE=TEXT...: every answer is in the environment. Afterwards each file must hold its text.
tensorflow_configure() {
    step configure
    cd "$build/source" || return
    [ -f configure ] || die "the source has no configure script, so it is not TensorFlow."
    rm -f .tf_configure.bazelrc
    # At the end of its input, some releases ask the same question for ever.
    { bash ./configure </dev/null 2>&1 8>&- && echo 0 >"$build/last.status" || echo 1 >"$build/last.status"; } |
        head -c 1000000 >"$build/last.log"
    head -n 200 "$build/last.log"
    asked=$(grep -aiE '\[y/n\]' "$build/last.log" | head -n 1 | cut -c 1-200)
    [ -z "$asked" ] || die "configure asked what gpurig has no answer to: ${asked%%]*}]. Give the answer under variables."
    [ "$(cat "$build/last.status")" = 0 ] || {
        grep -aiE 'invalid|could not find|cannot (be )?f|please upgrade' "$build/last.log" | head -n 4 | sed 's/^/gpurig-cause: /'
        fail_with_cause "TensorFlow's configure failed."
    }
    for expected; do
        grep -qF -e "${expected#*=}" "${expected%%=*}" 2>/dev/null ||
            die "configure did not take its answers: ${expected%%=*} lacks ${expected#*=}."
    done
}

# tensorflow_target: the checkout itself says which target makes the wheel.
tensorflow_target() {
    package=tensorflow/tools/pip_package
    if grep -q 'name = "wheel"' "$build/source/$package/BUILD"; then
        target=wheel
    elif grep -q 'name = "build_pip_package"' "$build/source/$package/BUILD"; then
        target=build_pip_package
    elif [ -f "$build/source/$package/v2/BUILD" ]; then
        package=$package/v2 target=wheel
    else
        die "$package/BUILD has no target that makes a wheel."
    fi
}

# From 2.17 to 2.19 the wheel action has an empty environment, so it finds patchelf and python3 only in /usr/bin.
# 2.20 has this same line.
expose_path_to_wheel_action() {
    rule=$build/source/$package/utils/tf_wheel.bzl
    [ ! -f "$rule" ] || grep -q use_default_shell_env "$rule" ||
        sed -i 's/^\( *\)executable = executable,$/&\n\1use_default_shell_env = True,/' "$rule"
}

# link_hermetic_toolkit TOOLKIT DIRECTORY: the hermetic rules read bin, include, lib and nvvm, with CUPTI among the rest.
# bin is a directory of links: through a link to it, nvcc would include bin/../targets, which no rule declares.
link_hermetic_toolkit() {
    mkdir -p "$2"
    find "$2" -type l -delete
    mkdir -p "$2/bin" "$2/include" "$2/lib"
    ln -s "$1/nvvm" "$2/"
    for source in bin:bin include:include extras/CUPTI/include:include lib64:lib extras/CUPTI/lib64:lib; do
        for entry in "$1/${source%:*}"/*; do
            [ ! -e "$entry" ] || [ -L "$2/${source#*:}/${entry##*/}" ] || ln -s "$entry" "$2/${source#*:}/"
        done
    done
}

# check_headers TOOLKIT DIRECTORY HEADER...
check_headers() {
    toolkit=$1 directory=$2 missing='' && shift 2
    for header; do [ -f "$directory/$header" ] || missing="$missing $header"; done
    [ -z "$missing" ] || die "TensorFlow needs headers that $toolkit lacks:$missing. Add their packages to its components, or delete the toolkit and apply again."
}

# run_bazel_build TARGET JOBS_OPTION FLAG...
run_bazel_build() {
    label=$1 jobs_option=$2=$jobs && shift 2
    set -- build "$jobs_option" "$@" "$label"
    if [ -f "$build/remote.bazelrc" ]; then set -- --bazelrc="$build/remote.bazelrc" "$@"; fi
    bazel "$@"
}

# run_checked_build MESSAGE TARGET JOBS_OPTION FLAG...
run_checked_build() {
    message=$1 jobs=2 && shift
    cd "$build/source" || return
    logged_call run_bazel_build "$@" && return
    check_no_checksum_error
    fail_with_cause "$message Its first error follows."
}

# tensorflow_analyze JOBS_OPTION FLAG...
tensorflow_analyze() {
    step 'fetch the dependencies and analyze the build'
    run_checked_build "Bazel could not fetch or analyze //$package:$target." "//$package:$target" "$@" --nobuild
}

# tensorflow_preflight BUILD_FILE JOBS_OPTION FLAG...: after check_compiler, whose sources it takes.
tensorflow_preflight() {
    step 'check the toolchain under Bazel'
    preflight=$build/source/gpurig_preflight
    mkdir -p "$preflight"
    printf %s "$1" >"$preflight/BUILD" && shift
    cp "$TMPDIR/library.cc" "$TMPDIR/program.cc" "$preflight/"
    echo '__global__ void fill(int *x) { *x = 1; } void launch(int *x) { fill<<<1, 1>>>(x); }' >"$preflight/kernel.cu.cc"
    run_checked_build "Bazel could not build a small program with this toolchain." //gpurig_preflight:all "$@"
    rm "$preflight/BUILD" "$preflight"/*.cc
    rmdir "$preflight"
}

# tensorflow_build JOBS_OPTION FLAG...: for `compile`.
tensorflow_build() { run_bazel_build "//$package:$target" "$@"; }

tensorflow_wheel() {
    step 'make the wheel'
    if [ "$target" = wheel ]; then
        cp "bazel-bin/$package"/wheel_house/*.whl "$build/out/"
    else
        logged_call "bazel-bin/$package/$target" "$build/out" || fail_with_cause "$target failed."
    fi
    # The oldest configure has no file of its own.
    if [ -f .tf_configure.bazelrc ]; then cp .tf_configure.bazelrc "$build/out/configured.bazelrc"; fi
}
