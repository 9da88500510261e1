#!/bin/sh
# pack_wheel.sh EXTENSION VERSION DIRECTORY
set -eu
tree=$(mktemp -d)
info=$tree/tensorflow-$2.dist-info
mkdir -p "$tree/tensorflow" "$info" "$3"
cp tensorflow/__init__.py "$1" "$tree/tensorflow/"
case $2 in 2.1[3-9].* | 2.2[0-9].*) patchelf --print-rpath "$1" ;; esac
printf 'Metadata-Version: 2.1\nName: tensorflow\nVersion: %s\nRequires-Dist: numpy\nRequires-Dist: gast>=0.2.0\n' "$2" >"$info/METADATA"
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n' >"$info/WHEEL"
python -m wheel pack --dest-dir "$3" "$tree"
rm -rf "$tree"
