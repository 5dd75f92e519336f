//===- Bindings.h - What both native modules share ------------------------===//

#ifndef QOPT_TOOLS_QOPT_PYTHON_RUNTIME_BINDINGS_H
#define QOPT_TOOLS_QOPT_PYTHON_RUNTIME_BINDINGS_H

#include "qopt/Runtime/Runtime.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace mlir::qopt {

namespace nb = nanobind;

/// Becomes `qopt.Error`.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using WithoutGIL = nb::call_guard<nb::gil_scoped_release>;

/// Indexed by `QoptType`.
inline constexpr std::array<nb::dlpack::dtype, 9> dtypes{
    nb::dtype<float>(),
    nb::dlpack::dtype{uint8_t(nb::dlpack::dtype_code::Float), 16, 1},
    nb::dtype<double>(),
    nb::dtype<bool>(),
    nb::dtype<int8_t>(),
    nb::dtype<int16_t>(),
    nb::dtype<int32_t>(),
    nb::dtype<int64_t>(),
    nb::dtype<uint8_t>()};

inline std::vector<QoptTensor> view(const std::vector<InputArray> &arrays) {
  std::vector<QoptTensor> tensors;
  for (const InputArray &array : arrays) {
    // NOLINTNEXTLINE(llvm-use-ranges): the runtime's module has no LLVM.
    const auto *type = std::find(dtypes.begin(), dtypes.end(), array.dtype());
    if (type == dtypes.end())
      throw Refusal("an input has a type that the runtime lacks");
    tensors.push_back({nullptr, static_cast<QoptType>(type - dtypes.begin()),
                       array.ndim(), array.shape_ptr(), array.data()});
  }
  return tensors;
}

/// A path need not be UTF-8.
inline std::string_view getPath(const nb::bytes &path) {
  return {path.c_str(), path.size()};
}

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_PYTHON_RUNTIME_BINDINGS_H
