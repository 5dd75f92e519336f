//===- BindOnnx.cpp - Importing ONNX files --------------------------------===//

#include "Bindings.h"

#include "qopt/Driver/Graph.h"
#include "qopt/Import/Onnx.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

using namespace mlir;
using namespace mlir::qopt;

static auto listInputs(const onnx::Model &model) {
  using Shape = std::vector<std::optional<int64_t>>;
  std::vector<std::tuple<std::string, std::string, std::optional<Shape>>> rows;
  for (const auto &[name, type, declared] : model.getInputs()) {
    std::optional<Shape> shape;
    if (declared) {
      shape.emplace();
      for (const onnx::Port::Dimension &dim : *declared)
        shape->push_back(dim.size < 0 ? std::nullopt : std::optional(dim.size));
    }
    rows.emplace_back(name, type, shape);
  }
  return rows;
}

static auto importInto(const onnx::Model &model, Graph &graph,
                       const std::vector<InputArray> &arrays) {
  auto examples = llvm::map_to_vector(arrays, [](const InputArray &array) {
    return onnx::Example{
        {array.shape_ptr(), array.shape_ptr() + array.ndim()},
        {static_cast<const char *>(array.data()), array.nbytes()}};
  });
  std::vector<std::tuple<std::string, std::string>> rows;
  for (const onnx::Port &port : runInterruptibly(
           [&] { return model.import(graph.getModule(), examples); }))
    rows.emplace_back(port.name, port.type);
  return rows;
}

void qopt::bindOnnx(nb::module_ &module) {
  nb::class_<onnx::Model>(module, "OnnxModel")
      .def(
          "__init__",
          [](onnx::Model *self, Graph &graph, const nb::bytes &path,
             bool mapsData) {
            StringRef file = getPath(path);
            new (self) onnx::Model(runInterruptibly([&] {
              return onnx::Model::read(file, graph.getModule().getContext(),
                                       mapsData);
            }));
          },
          nb::keep_alive<1, 2>())
      .def("inputs", listInputs)
      .def("import_into", importInto);
}
