//===- BindSession.cpp - The private module qopt.runtime._native ----------===//
//
// It needs only the runtime, so a saved model runs without MLIR.
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include "qopt/Runtime/Session.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

using namespace mlir::qopt;
using namespace qopt_runtime;

static void check(bool succeeded) {
  if (!succeeded)
    throw Refusal(qoptLastError());
}

namespace {
/// A copy of a result, for NumPy to own.
struct Output {
  explicit Output(const QoptTensor &result)
      : type(result.type), shape(result.shape, result.shape + result.rank),
        data(malloc(std::max<size_t>(qoptByteSize(&result), 1)), free) {
    if (!data)
      throw Refusal("out of memory");
    std::memcpy(data.get(), result.data, qoptByteSize(&result));
  }

  QoptType type;
  std::vector<size_t> shape;
  std::unique_ptr<void, decltype(&free)> data;
};
} // namespace

static nb::list run(Session &self, const std::vector<InputArray> &arrays) {
  std::vector<QoptTensor> inputs = view(arrays);
  std::vector<Output> outputs;
  {
    nb::gil_scoped_release release;
    check(self.run(inputs.data(), inputs.size(), [&](const auto &results) {
      outputs = std::vector<Output>(results.begin(), results.end());
    }));
  }
  nb::list list;
  for (auto &[type, shape, data] : outputs) {
    nb::capsule owner(data.get(), [](void *bytes) noexcept { free(bytes); });
    list.append(nb::ndarray<nb::numpy>(data.release(), shape.size(),
                                       shape.data(), owner, nullptr,
                                       dtypes[type]));
  }
  return list;
}

static auto describe(const std::vector<QoptTensor> &tensors) {
  std::vector<std::tuple<std::string, std::string, std::vector<int64_t>>> rows;
  rows.reserve(tensors.size());
  for (const QoptTensor &tensor : tensors)
    rows.emplace_back(tensor.name, qoptTypeName(tensor.type),
                      std::vector(tensor.shape, tensor.shape + tensor.rank));
  return rows;
}

/// Whether a signal's handler raises, as that of Ctrl-C does.
static bool isInterrupted() {
  nb::gil_scoped_acquire acquire;
  return PyErr_CheckSignals() != 0;
}

static auto measureSteps(const Session &self,
                         const std::vector<InputArray> &arrays, size_t runs) {
  std::vector<QoptTensor> inputs = view(arrays);
  std::vector<Timing> timings;
  bool succeeded = [&] {
    nb::gil_scoped_release release;
    return self.profile(inputs.data(), inputs.size(), runs, isInterrupted,
                        timings);
  }();
  if (PyErr_Occurred())
    throw nb::python_error();
  check(succeeded);
  std::vector<std::tuple<std::string, std::string, std::string, bool, double>>
      rows;
  rows.reserve(timings.size());
  for (const auto &[layer, what, engine, isDelegated, time] : timings)
    rows.emplace_back(layer, what, engine, isDelegated, time);
  return rows;
}

static std::unique_ptr<Session> load(const nb::bytes &folder, size_t threads) {
  std::string path(getPath(folder));
  nb::gil_scoped_release release;
  auto session = std::make_unique<Session>();
  check(session->load(path, threads, /*entry=*/""));
  return session;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_native, module) {
  // A model or a config in a global variable is alive at exit, and is no leak.
  nb::set_leak_warnings(false);
  nb::exception<Refusal> error(module, "Error");
  error.attr("__module__") = "qopt";
  error.attr("__doc__") = "qopt refuses something; the message says why.";
  module.attr("version") = QOPT_VERSION;
  module.def("count_processors",
             [] { return qopt_runtime::countProcessors(); });

  nb::class_<Session>(module, "Session")
      .def_static("load", load)
      .def("notes",
           [](const Session &self) { return getNotes(self.getModel()); })
      .def("size", [](const Session &self) { return getSize(self.getModel()); })
      .def("inputs",
           [](const Session &self) { return describe(self.getInputs()); })
      .def("outputs",
           [](const Session &self) { return describe(self.getOutputs()); })
      .def("has_state",
           [](const Session &self) { return hasState(self.getModel()); })
      .def("written_inputs", &Session::getWrittenInputs)
      .def("runs", &Session::getNumRuns, WithoutGIL())
      .def(
          "reset", [](Session &self) { check(self.reset()); }, WithoutGIL())
      .def(
          "restart", [](Session &self) { check(self.restart()); }, WithoutGIL())
      .def("run", run)
      .def("profile", measureSteps);
}
