#!/bin/sh
# Like TensorFlow's own: run from the top of the checkout, it puts a wheel into the folder given.
set -eu
tree=$(mktemp -d)
mkdir "$tree/tensorflow" "$tree/tensorflow-2.14.1.dist-info"
cp tensorflow/__init__.py "$tree/tensorflow/__init__.py"
cp bazel-bin/tensorflow/tools/pip_package/_kernels.so "$tree/tensorflow/"
printf 'Metadata-Version: 2.1\nName: tensorflow\nVersion: 2.14.1\nRequires-Dist: six\n' >"$tree/tensorflow-2.14.1.dist-info/METADATA"
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n' >"$tree/tensorflow-2.14.1.dist-info/WHEEL"
# shellcheck disable=SC1091
. tools/python_bin_path.sh
"$PYTHON_BIN_PATH" -m wheel pack --dest-dir "$1" "$tree"
rm -rf "$tree"
