#include <cudnn.h>

__global__ void twice(float *x) { x[threadIdx.x] *= 2; }

extern "C" void launch(float *x, int n) { twice<<<1, n>>>(x); }

extern "C" size_t cudnn_version() {
#ifdef CUDNN_VERSION
  return cudnnGetVersion();
#else  // a stand-in has only the numbers
  return CUDNN_MAJOR * 10000 + CUDNN_MINOR * 100 + CUDNN_PATCHLEVEL;
#endif
}

#define TEXT(...) #__VA_ARGS__
#define EXPANDED(...) TEXT(__VA_ARGS__)

extern "C" const char *built_for() {
  return EXPANDED(__CUDA_ARCH_LIST__)
#ifdef __AVX__
      " avx"
#endif
#ifdef __AVX2__
      " avx2"
#endif
      ;
}
