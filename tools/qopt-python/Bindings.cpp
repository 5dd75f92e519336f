//===- Bindings.cpp - The private module qopt._native ---------------------===//

#include "Graph.h"

#include "qopt/CodeGen/Executable.h"
#include "qopt/Config/Recipe.h"
#include "qopt/Support/Error.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

using namespace mlir;
using namespace mlir::qopt;
namespace nb = nanobind;

namespace {

/// Becomes `qopt.Error`.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using Shape = std::vector<int64_t>;
using Ids = std::vector<Graph::ValueId>;
using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using OutputArray = nb::ndarray<nb::c_contig, nb::device::cpu>;
using WithoutGIL = nb::call_guard<nb::gil_scoped_release>;

} // namespace

static void check(llvm::Error error) {
  if (error)
    throw Refusal(llvm::toString(std::move(error)));
}

template <typename T>
static T check(llvm::Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

template <typename Pointer, typename Array>
static SmallVector<Pointer> getData(const std::vector<Array> &arrays,
                                    ArrayRef<TensorSpec> specs) {
  if (!llvm::all_of_zip(arrays, specs, [](const Array &a, const TensorSpec &s) {
        return a.nbytes() == s.byteSize;
      }))
    throw Refusal("the arrays do not match the model's signature");
  return llvm::map_to_vector(
      arrays, [](const Array &array) -> Pointer { return array.data(); });
}

static void bindBuilding(nb::class_<Graph> &graph) {
  graph.def("add_input", [](Graph &self, const std::string &element,
                            const Shape &shape, const std::string &name) {
    return self.addInput(check(self.getType(element, shape)), name);
  });
  graph.def("add_constant", [](Graph &self, const std::string &element,
                               const Shape &shape, const InputArray &data,
                               const std::string &name) {
    return check(self.addConstant(
        check(self.getType(element, shape)),
        {static_cast<const char *>(data.data()), data.nbytes()}, name));
  });
  graph.def("add_op",
            [](Graph &self, const std::string &name, const Ids &operands,
               const std::map<std::string, Graph::AttributeValue> &attributes,
               const std::string &element, const Shape &shape,
               const Graph::Origin &origin) {
              return check(self.addOp(name, operands, attributes,
                                      check(self.getType(element, shape)),
                                      origin));
            });
  graph.def("finish", [](Graph &self, const Ids &ids) { self.finish(ids); });
}

static void bindPasses(nb::class_<Graph> &graph) {
  graph.def(
      "prepare",
      [](Graph &self, const std::string &recipe) {
        check(self.prepare(recipe));
      },
      WithoutGIL());
  graph.def("needs_calibration",
            [](Graph &self) { return hasObservers(self.getModule()); });
  graph.def(
      "convert_and_partition",
      [](Graph &self, const Executable *calibrated) {
        check(self.convertAndPartition(
            calibrated ? std::optional(calibrated->getStatistics())
                       : std::nullopt));
      },
      nb::arg("calibrated").none(), WithoutGIL());
  graph.def(
      "compile",
      [](Graph &self, Executable::Mode mode, size_t threads) {
        return check(Executable::compile(self.getModule(), mode, threads));
      },
      WithoutGIL());
}

static void bindOutput(nb::class_<Graph> &graph) {
  graph.def("save", [](Graph &self, const nb::bytes &path, bool asBytecode) {
    check(self.save({path.c_str(), path.size()}, asBytecode));
  });
  graph.def("summarize_ir", [](Graph &self) {
    std::string text;
    llvm::raw_string_ostream os(text);
    self.getModule().print(
        os,
        OpPrintingFlags().elideLargeElementsAttrs().elideLargeResourceString(
            0));
    return text;
  });
  graph.def("report_json", [](const Graph &self) {
    return llvm::formatv("{0}", self.getReport().toJSON()).str();
  });
  graph.def("report_text", [](const Graph &self) {
    std::string text;
    llvm::raw_string_ostream os(text);
    self.getReport().print(os);
    return text;
  });
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_native, module) {
  nb::exception<Refusal> error(module, "Error");
  error.attr("__module__") = "qopt";
  error.attr("__doc__") = "qopt refuses something; the message says why.";

  module.def("check_recipe", [](const std::string &name) {
    MLIRContext context(MLIRContext::Threading::DISABLED);
    context.loadDialect<quant_pattern::QuantPatternDialect>();
    check(Recipe::get(name, &context).takeError());
  });

  nb::enum_<Executable::Mode>(module, "Mode")
      .value("AS_IT_STANDS", Executable::Mode::AsItStands)
      .value("REFERENCE", Executable::Mode::Reference)
      .value("CALIBRATE", Executable::Mode::Calibrate);

  nb::class_<Executable>(module, "Executable")
      .def("size", &Executable::getSize)
      .def("run", [](Executable &self, const std::vector<InputArray> &inputs,
                     const std::vector<OutputArray> &outputs) {
        auto inputData = getData<const void *>(inputs, self.getInputs());
        auto outputData = getData<void *>(outputs, self.getOutputs());
        nb::gil_scoped_release release;
        check(self.run(inputData, outputData));
      });

  nb::class_<Graph> graph(module, "Graph");
  graph.def(nb::init<>());
  bindBuilding(graph);
  bindPasses(graph);
  bindOutput(graph);
}
