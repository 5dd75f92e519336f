//===- Bindings.h - What the compiler's bindings share --------------------===//

#ifndef QOPT_TOOLS_QOPT_PYTHON_COMPILER_BINDINGS_H
#define QOPT_TOOLS_QOPT_PYTHON_COMPILER_BINDINGS_H

#include "../Runtime/Bindings.h"

#include "qopt/Support/Interrupt.h"

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace mlir::qopt {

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

inline std::string formatJSON(const llvm::json::Value &value) {
  return llvm::formatv("{0}", value);
}

class Graph;

void bindBuilder(nb::module_ &module);
void bindOnnx(nb::module_ &module);
void bindTrials(nb::module_ &module);
void bindProbes(nb::class_<Graph> &graph);

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_PYTHON_COMPILER_BINDINGS_H
