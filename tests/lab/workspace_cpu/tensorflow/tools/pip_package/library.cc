#include <unistd.h>

#include <iostream>
#include <string>

#if __GNUC__ < 9 && !defined(__clang__)
// As in the gRPC of TensorFlow 1.x. glibc declares a gettid of its own from 2.30.
static long gettid(void) { return 0; }
#endif

std::string describe_toolchain() {
#ifdef __clang__
  std::string compiler = "clang-" + std::to_string(__clang_major__);
#else
  std::string compiler = "gcc-" + std::to_string(__GNUC__);
#endif
  return compiler + " 2." + std::to_string(__GLIBC_MINOR__);
}
