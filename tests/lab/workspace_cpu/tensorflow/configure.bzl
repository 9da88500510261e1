"""Finds Python's and numpy's headers, and the wheel's version, from the same variables as TensorFlow."""

_BUILD = """
cc_library(name = "headers", hdrs = glob(["python/**", "numpy/**"]), includes = ["python", "numpy"], visibility = ["//visibility:public"])
"""

def _configure(ctx):
    python = ctx.os.environ["PYTHON_BIN_PATH"]
    for name, expression in [("python", "sysconfig.get_paths()['include']"), ("numpy", "numpy.get_include()")]:
        ctx.symlink(ctx.execute([python, "-c", "import numpy, sysconfig; print(%s)" % expression]).stdout.strip(), name)
    version = ctx.execute(["cat", ctx.path(Label("//:VERSION"))]).stdout
    if version >= "2.20" and version.startswith("2.2") and ctx.os.environ.get("ML_WHEEL_TYPE") != "release":
        version += ".dev0+selfbuilt"
    ctx.file("version.bzl", "VERSION = %r" % version)
    ctx.file("BUILD", _BUILD)

configure = repository_rule(implementation = _configure, environ = ["ML_WHEEL_TYPE", "PYTHON_BIN_PATH"])
