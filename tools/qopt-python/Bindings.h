//===- Bindings.h - What the bindings share -------------------------------===//

#ifndef QOPT_TOOLS_QOPT_PYTHON_BINDINGS_H
#define QOPT_TOOLS_QOPT_PYTHON_BINDINGS_H

#include "qopt/Support/Interrupt.h"

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

namespace mlir::qopt {

namespace nb = nanobind;

/// Becomes `qopt.Error`.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using WithoutGIL = nb::call_guard<nb::gil_scoped_release>;

inline void check(llvm::Error error) {
  if (error)
    throw Refusal(llvm::toString(std::move(error)));
}

template <typename T>
T check(llvm::Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

inline llvm::Error takeError(llvm::Error &error) { return std::move(error); }

template <typename T>
llvm::Error takeError(llvm::Expected<T> &value) {
  return value.takeError();
}

/// Checks the result of `work`, which runs without the GIL until it is done or
/// a signal's handler raises, as that of Ctrl-C does.
template <typename Work>
auto runInterruptibly(Work work) {
  auto result = [&] {
    nb::gil_scoped_release release;
    InterruptScope scope([] {
      nb::gil_scoped_acquire acquire;
      return PyErr_CheckSignals() != 0;
    });
    return work();
  }();
  if (PyErr_Occurred()) {
    llvm::consumeError(takeError(result));
    throw nb::python_error();
  }
  return check(std::move(result));
}

/// A path need not be UTF-8.
inline StringRef getPath(const nb::bytes &path) {
  return {path.c_str(), path.size()};
}

class Graph;

void bindBuilder(nb::module_ &module);
void bindExecutable(nb::module_ &module);
void bindProbes(nb::class_<Graph> &graph);

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_PYTHON_BINDINGS_H
