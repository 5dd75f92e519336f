//===- Bindings.h - What both native modules share ------------------------===//

#ifndef QOPT_TOOLS_QOPT_PYTHON_RUNTIME_BINDINGS_H
#define QOPT_TOOLS_QOPT_PYTHON_RUNTIME_BINDINGS_H

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <stdexcept>
#include <string_view>

namespace mlir::qopt {

namespace nb = nanobind;

/// Becomes `qopt.Error`.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using WithoutGIL = nb::call_guard<nb::gil_scoped_release>;

/// A path need not be UTF-8.
inline std::string_view getPath(const nb::bytes &path) {
  return {path.c_str(), path.size()};
}

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_PYTHON_RUNTIME_BINDINGS_H
