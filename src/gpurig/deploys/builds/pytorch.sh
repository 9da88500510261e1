# shellcheck shell=sh

is_python_project() {
    [ -f "$build/source/setup.py" ] || [ -f "$build/source/pyproject.toml" ] ||
        die "the source has neither setup.py nor pyproject.toml, so it is not $1."
}

# python_build ARGUMENT...: for `compile`.
python_build() { MAX_JOBS=$jobs CMAKE_BUILD_PARALLEL_LEVEL=$jobs python "$@"; }

# Without a toolkit that it likes, PyTorch's CMake only warns, and builds for the CPU.
pytorch_configure() {
    step configure
    cd "$build/source" || return
    logged_call python setup.py build --cmake-only || fail_with_cause "PyTorch's CMake failed."
    grep -qiE '^USE_CUDA:[A-Z]*=(ON|1|TRUE)' build/CMakeCache.txt || die "PyTorch's CMake left CUDA off; the log says why."
}

pytorch_has_cuda() {
    unzip -p "$build"/out/*.whl torch/version.py | grep -qE '^cuda.* = .[0-9]' ||
        die "PyTorch came out without CUDA; the log says why."
}
