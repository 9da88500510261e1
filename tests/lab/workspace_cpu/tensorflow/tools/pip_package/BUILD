load("@local_config//:version.bzl", "VERSION")
load(":utils/tf_wheel.bzl", "tf_wheel")

cc_library(
    name = "library",
    srcs = ["library.cc"],
    linkstatic = 1,
)

cc_binary(
    name = "_extension.so",
    srcs = ["extension.cc"],
    linkshared = 1,
    deps = [":library", "@local_config//:headers"],
)

tf_wheel(
    name = "wheel",
    extension = ":_extension.so",
    version = VERSION,
    wheel_binary = "pack_wheel.sh",
)
