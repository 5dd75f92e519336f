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
/// A result for NumPy to own. It is copied unless it has memory of its own.
struct Output {
  Output(const QoptTensor &result, OwnedBytes own)
      : type(result.type), shape(result.shape, result.shape + result.rank),
        data(const_cast<void *>(result.data)), memory(std::move(own)) {
    if (memory)
      return;
    memory.reset(malloc(std::max<size_t>(qoptByteSize(&result), 1)));
    if (!memory)
      throw Refusal("out of memory");
    data = std::memcpy(memory.get(), result.data, qoptByteSize(&result));
  }

  QoptType type;
  std::vector<size_t> shape;
  void *data;
  OwnedBytes memory;
};
} // namespace

static nb::list run(Session &self, const std::vector<InputArray> &arrays,
                    size_t entry) {
  std::vector<QoptTensor> inputs = view(arrays);
  std::vector<Output> outputs;
  {
    nb::gil_scoped_release release;
    std::vector<OwnedBytes> owned;
    auto keep = [&](const std::vector<QoptTensor> &results) {
      for (size_t i = 0; i < results.size(); ++i)
        outputs.emplace_back(results[i], std::move(owned[i]));
    };
    check(self.run(inputs.data(), inputs.size(), keep, entry, &owned));
  }
  nb::list list;
  for (auto &[type, shape, data, memory] : outputs) {
    nb::capsule owner(memory.release(),
                      [](void *bytes) noexcept { free(bytes); });
    list.append(nb::ndarray<nb::numpy>(data, shape.size(), shape.data(), owner,
                                       nullptr, dtypes[type]));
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
                         const std::vector<InputArray> &arrays, size_t runs,
                         size_t entry) {
  std::vector<QoptTensor> inputs = view(arrays);
  std::vector<Timing> timings;
  bool succeeded = [&] {
    nb::gil_scoped_release release;
    return self.profile(inputs.data(), inputs.size(), runs, isInterrupted,
                        timings, entry);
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

static std::unique_ptr<Session> share(const Session &self) {
  auto session = std::make_unique<Session>();
  check(session->share(self));
  return session;
}

static nb::bytes getState(const Session &self) {
  std::string bytes;
  {
    nb::gil_scoped_release release;
    check(self.readState(bytes));
  }
  return nb::bytes(bytes.data(), bytes.size());
}

static void setState(Session &self, const nb::bytes &state) {
  std::string_view bytes(state.c_str(), state.size());
  nb::gil_scoped_release release;
  check(self.writeState(bytes));
}

static auto getDynamicSizes(const Session &self, size_t entry) {
  std::vector<std::tuple<std::string, int64_t, int64_t>> rows;
  for (const auto &[name, min, max] : listDynamicSizes(self.getModel(entry)))
    rows.emplace_back(name, min, max);
  return rows;
}

static auto getShapes(const Session &self, size_t entry) {
  std::vector<std::vector<size_t>> shapes;
  check(getExampleShapes(self.getModel(entry), shapes));
  return shapes;
}

static nb::dict getFiles(const Session &self) {
  nb::dict files;
  for (const auto &[name, bytes] : listFiles(self.getModel()))
    files[name.c_str()] = nb::bytes(bytes.data(), bytes.size());
  return files;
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

  auto first = nb::arg("entry") = 0;
  nb::class_<Session>(module, "Session")
      .def_static("load", load)
      .def("notes",
           [](const Session &self) { return getNotes(self.getModel()); })
      .def("size", [](const Session &self) { return getSize(self.getModel()); })
      .def("share", share, WithoutGIL())
      .def("entries", &Session::getEntryNames)
      .def(
          "inputs",
          [](const Session &self, size_t entry) {
            return describe(self.getInputs(entry));
          },
          first)
      .def(
          "outputs",
          [](const Session &self, size_t entry) {
            return describe(self.getOutputs(entry));
          },
          first)
      .def("has_state",
           [](const Session &self) { return hasState(self.getModel()); })
      .def("written_inputs", &Session::getWrittenInputs, first)
      .def("runs", &Session::getNumRuns)
      .def("threads", &Session::getNumThreads)
      .def("target",
           [](const Session &self) { return getTarget(self.getModel()); })
      .def("dynamic_sizes", getDynamicSizes)
      .def("example_shapes", getShapes)
      .def("files", getFiles)
      .def_prop_rw("state", getState, setState)
      .def(
          "reset", [](Session &self) { check(self.reset()); }, WithoutGIL())
      .def(
          "restart", [](Session &self) { check(self.restart()); }, WithoutGIL())
      .def("run", run, nb::arg(), first)
      .def("profile", measureSteps, nb::arg(), nb::arg(), first);
}
