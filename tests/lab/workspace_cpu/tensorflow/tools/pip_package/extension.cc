#include <Python.h>
#include <numpy/arrayobject.h>

#include <string>

std::string describe_toolchain();

// _import_array fails under an older numpy than the one whose headers these are.
extern "C" PyObject *describe() {
  return _import_array() < 0 ? nullptr : PyUnicode_FromString(describe_toolchain().c_str());
}
