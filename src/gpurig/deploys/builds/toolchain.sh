# shellcheck shell=sh
# conda-forge names its tools TRIPLE-ar and so on. Bazel and CMake look for the plain names.

# link_tools TRIPLE NAME...: $stage/tools goes on the build's PATH, without the other programs of $stage/bin.
link_tools() {
    triple=$1 && shift
    mkdir "$stage/tools"
    for name; do
        [ -e "$stage/bin/$name" ] || [ ! -e "$stage/bin/$triple-$name" ] || ln -s "$triple-$name" "$stage/bin/$name"
        [ ! -e "$stage/bin/$name" ] || ln -s "../bin/$name" "$stage/tools/$name"
    done
}

# complete_toolchain TRIPLE
complete_toolchain() {
    link_tools "$1" ar as c++ cc cpp g++ gcc gcov ld ld.bfd ld.gold ld.lld nm objcopy objdump ranlib readelf strip
    # Python.h includes crypt.h up to Python 3.8, and the sysroot has none.
    [ -e "$stage/$1/sysroot/usr/include/crypt.h" ] || cp "$stage/include/crypt.h" "$stage/$1/sysroot/usr/include/"
    # The build's own tools must load the libstdc++ that they were linked against. gcc's specs do this already.
    for configuration in "$stage/bin/$1"*.cfg; do
        [ ! -f "$configuration" ] || printf '\n"-Wl,-rpath,%s"\n' "$final/lib" >>"$configuration"
    done
}

# complete_named_compiler TRIPLE [NAME COMMAND]...: the compiler keeps its own assembler and linker.
complete_named_compiler() {
    link_tools "$1" ar ld.lld nm objcopy objdump ranlib readelf strip
    mkdir "$stage/wrappers" "$stage/fallback-include"
    cp "$stage/include/crypt.h" "$stage/fallback-include/"
    shift
    while [ "$#" -gt 0 ]; do
        printf '#!/bin/sh\nexec %s -idirafter %s "$@"\n' "$(quote_word "$2")" "$(quote_word "$final/fallback-include")" >"$stage/wrappers/$1"
        chmod +x "$stage/wrappers/$1"
        shift 2
    done
}

quote_word() { printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"; }

# check_compiler CXX FLAG...: compiles, archives, links and runs a program.
check_compiler() (
    step 'check the compiler'
    cd "$TMPDIR" || exit
    printf '#include <%s>\n' condition_variable string >library.cc
    # This function got a new symbol version in the libstdc++ of gcc 12.
    echo 'void wait_for(std::condition_variable &c, std::unique_lock<std::mutex> &l) { c.wait(l); }' >>library.cc
    echo 'int get_answer() { return std::string(42, 32).size(); }' >>library.cc
    echo 'int get_answer(); int main() { return get_answer() != 42; }' >program.cc
    logged_call "$@" -fPIC -c library.cc -o library.o || fail_with_cause "$1 cannot compile a C++ program."
    logged_call ar rcs library.a library.o || fail_with_cause "ar cannot create a static library. Install binutils."
    logged_call "$@" program.cc library.a -o program || fail_with_cause "$1 cannot link a C++ program."
    logged_call ./program || fail_with_cause "a program that $1 compiled does not run on this host."
)

# check_python_extension CXX FLAG...: after check_compiler, whose library it links.
check_python_extension() (
    cd "$TMPDIR" || exit
    echo '#include <Python.h>' >extension.cc
    echo 'int get_answer(); extern "C" PyObject *call() { return PyLong_FromLong(get_answer()); }' >>extension.cc
    include=$(python -c 'import sysconfig; print(sysconfig.get_paths()["include"])')
    logged_call "$@" -fPIC -shared -I"$include" extension.cc library.a -o extension.so ||
        fail_with_cause "$1 cannot compile a Python extension against $include."
    logged_call python -c 'import ctypes; f = ctypes.PyDLL("./extension.so").call; f.restype = ctypes.py_object; assert f() == 42' ||
        fail_with_cause "the build's Python cannot load an extension that $1 compiled."
)

check_wheel_packaging() (
    mkdir "$TMPDIR/package" && cd "$TMPDIR/package" || exit
    echo 'import setuptools; setuptools.setup(name="check", version="1")' >setup.py
    logged_call python setup.py -q bdist_wheel || fail_with_cause "the build's Python cannot package a wheel."
)

# After check_python_extension, whose library it edits.
check_patchelf() {
    logged_call patchelf --set-rpath /check "$TMPDIR/extension.so" || fail_with_cause "patchelf, which packages the wheel, does not run."
}

# check_nvcc TOOLKIT CXX HEADERS FLAG...: compiles and links a kernel.
check_nvcc() {
    step 'check the toolkit'
    nvcc=$1/bin/nvcc host_compiler=$(command -v "$2")
    for header in $3; do printf '#include <%s>\n' "$header"; done >"$TMPDIR/check.cu"
    echo '__global__ void fill(int *x) { *x = 1; }' >>"$TMPDIR/check.cu"
    shift 3
    logged_call "$nvcc" -ccbin "$host_compiler" "$@" -Xcompiler -fPIC -shared "$TMPDIR/check.cu" -o "$TMPDIR/check.so" ||
        fail_with_cause "$nvcc cannot compile a kernel with $host_compiler. Check the toolkit's components, or name another compiler."
}

# process_wheel PYTHON PROGRAM ARGUMENT...: runs source text of onhost/ on the built wheel.
process_wheel() {
    python=$1 program=$2 && shift 2
    printf %s "$program" | "$python" - "$build"/out/*.whl "$@"
}
