load("@local_config_cuda//cuda:build_defs.bzl", "nvcc")

# Work that an interrupted build must not do again.
genrule(
    name = "early",
    outs = ["early.h"],
    cmd = "[ ! -x /opt/hook ] || /opt/hook early; touch $@",
)

# Bazel writes down that an action is done only when a later one ends, three seconds or more after the last time.
genrule(
    name = "middle",
    srcs = [":early"],
    outs = ["middle.h"],
    cmd = "[ ! -x /opt/hook ] || /opt/hook middle; touch $@",
)

# A test counts, stalls or kills the compiler with /opt/hook.
nvcc(
    name = "kernels",
    srcs = ["kernels.cu"],
    out = "_kernels.so",
    after = [":middle"],
    hook = "[ ! -x /opt/hook ] || /opt/hook kernels || exit",
    options = ["-shared", "-lcudnn"],
)

sh_binary(
    name = "build_pip_package",
    srcs = ["build_pip_package.sh"],
    data = ["_kernels.so"],
)
