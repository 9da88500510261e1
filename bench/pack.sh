#!/bin/sh
# Turns the toolkit in home/gpu into toolkit.tgz and cudnn.tgz, each with one top folder, include and lib64.
set -eu
mv home/gpu/cuda-12.9 cuda
rm -rf home cuda/.gpurig*
rm cuda/include cuda/lib cuda/lib64
mv cuda/targets/*/include cuda/include
mv cuda/targets/*/lib cuda/lib64
# nvcc.profile looks under targets.
for target in cuda/targets/*; do ln -s ../../include "$target/include" && ln -s ../../lib64 "$target/lib"; done
find cuda -xtype l -delete
tar -czf cudnn.tgz --remove-files cuda/include/cudnn* cuda/lib64/libcudnn*
tar -czf toolkit.tgz --remove-files cuda
