"""Stand-ins for a GPU: an nvidia-smi, a CUDA run time that runs kernels on the CPU, and a PyTorch."""

import subprocess

from tests.lab import standins

DRIVER = "535.104.05"
T4 = "1eb8"


def smi(*names, driver=DRIVER, processes=""):
    """A script that answers as nvidia-smi does for the cards of `Host.pretend`."""
    gpus = "".join(
        f'<gpu id="00000000:0{slot}:00.0">\n<product_name>{name}</product_name>\n'
        f"<fb_memory_usage><total>15360 MiB</total></fb_memory_usage><processes>{processes}</processes></gpu>\n"
        for slot, name in enumerate(names)
    )
    versions = f"<driver_version>{driver}</driver_version><cuda_version>12.2</cuda_version>"
    return f"#!/bin/sh\ncat <<'END'\n<?xml version=\"1.0\" ?>\n<nvidia_smi_log>{versions}\n{gpus}</nvidia_smi_log>\nEND\n"


def unpack(host, folder, members):
    host.path(folder).mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-xzo", "-C", host.path(folder)], input=standins.tar(members), check=True)


def driver_libraries(version=DRIVER):
    return {f"{stem}.so.{version}": standins.library(f"{stem}.so.1") for stem in ("libcuda", "libnvidia-ml")}


def give_gpus(host, *names):
    """Cards with a working driver, all of it under /usr/local."""
    host.pretend(gpus=[T4] * len(names), modules=[f"nvidia:{DRIVER}"])
    unpack(host, "/usr/local/lib", driver_libraries())
    unpack(host, "/usr/local/bin", {"nvidia-smi": smi(*names)})
    host.ssh("ldconfig")


# /etc/broken-gpu says what goes wrong, and on which card: "launch 1".
_RUNTIME = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define __global__
enum cudaError_t { cudaSuccess, cudaErrorNoDevice = 100, cudaErrorNoKernelImageForDevice = 209 };
enum { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
struct dim3 { unsigned x; dim3(unsigned x = 0) : x(x) {} } blockIdx, blockDim, threadIdx;
struct cudaDeviceProp { int major, minor; size_t totalGlobalMem; };
static bool broken(const char *how) {
    char kind[20], card[20];
    FILE *file = fopen("/etc/broken-gpu", "r");
    return file && fscanf(file, "%19s %19s", kind, card) == 2 && !strcmp(kind, how) && !strcmp(card, getenv("CUDA_VISIBLE_DEVICES"));
}
const char *cudaGetErrorString(cudaError_t error) { return error == 100 ? "no CUDA-capable device is detected" : "no kernel image"; }
cudaError_t cudaGetDeviceCount(int *count) { *count = 1; return broken("query") ? cudaErrorNoDevice : cudaSuccess; }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *card, int) { *card = {7, 5, 15360UL << 20}; return cudaSuccess; }
cudaError_t cudaMalloc(void **to, size_t size) { *to = malloc(size); return cudaSuccess; }
cudaError_t cudaMemset(void *to, int byte, size_t size) { memset(to, byte, size); return cudaSuccess; }
cudaError_t cudaMemcpy(void *to, void *from, size_t size, int) { memcpy(to, from, size); return cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **given, int, int) {
    if (broken("launch") || !SM_75) return cudaErrorNoKernelImageForDevice;
    blockDim = block;
    grid.x -= broken("block");
    for (blockIdx = 0; blockIdx.x < grid.x; blockIdx.x++)
        for (threadIdx = 0; threadIdx.x < block.x; threadIdx.x++)
            ((void (*)(float *, float *, int))kernel)(*(float **)given[0], *(float **)given[1], *(int *)given[2]);
    return cudaSuccess;
}
"""
_NVCC = """#!/bin/sh
[ "$1" != -V ] || exec echo "Cuda compilation tools, release {version}, V{version}.1"
case $* in *code=sm_75*) fits=1 ;; *) fits=0 ;; esac
for source; do :; done
exec g++ -I"${{0%/*}}/../include" -DSM_75=$fits -o program -x c++ "$source"
"""


def emulating_toolkit(version):
    """Its nvcc builds our programs for a Tesla T4 that the CPU plays."""
    return standins.toolkit(
        version, extra={"bin/nvcc": _NVCC.format(version=version), "include/cuda_runtime.h": _RUNTIME}
    )


# The few calls that the numeric checks make, on NumPy. /etc/broken-gpu works as above.
TORCH = """
import os, types, numpy

def broken(how):
    return os.path.exists("/etc/broken-gpu") and open("/etc/broken-gpu").read().split() == [how, os.environ["CUDA_VISIBLE_DEVICES"]]

class Tensor:
    def __init__(self, array, is_cuda=False): self.array, self.is_cuda = array, is_cuda
    def view(self, shape): return Tensor(self.array.reshape(shape), self.is_cuda)
    def permute(self, *order): return Tensor(self.array.transpose(order), self.is_cuda)
    def to(self, device): return Tensor(self.array, device == "cuda" and not broken("moved"))
    def cpu(self): return Tensor(self.array)
    def contiguous(self): return self
    def dim(self): return self.array.ndim
    def tolist(self): return self.array.tolist()

def result(array, is_cuda):
    for how, error in (("wrong", 1), ("nan", numpy.nan)):
        if is_cuda and broken(how):
            array.flat[-1] += error
    return Tensor(array, is_cuda)

def conv2d(images, filters):
    (count, channels, height, width), steps = images.array.shape, images.array.strides
    windows = numpy.lib.stride_tricks.as_strided(images.array, (count, channels, height - 2, width - 2, 3, 3), steps + steps[2:])
    return result(numpy.tensordot(windows, filters.array, ((1, 4, 5), (1, 2, 3))).transpose(0, 3, 1, 2), images.is_cuda)

def matmul(a, b): return result(a.array @ b.array, a.is_cuda)
def tensor(values): return Tensor(numpy.array(values, "float32"))

cuda = types.SimpleNamespace(is_available=lambda: not broken("hidden"), synchronize=lambda: None)
nn = types.SimpleNamespace(functional=types.SimpleNamespace(conv2d=conv2d))
version = types.SimpleNamespace(cuda="12.1")
"""
