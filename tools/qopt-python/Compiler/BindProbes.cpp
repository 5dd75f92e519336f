//===- BindProbes.cpp - Looking inside a graph ----------------------------===//

#include "Bindings.h"
#include "Probes.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/NN/Transforms/Vocabulary.h"
#include "qopt/Driver/Graph.h"
#include "qopt/Quantization/LayerWeights.h"

#include "llvm/Support/FormatVariadic.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

using namespace mlir;
using namespace mlir::qopt;
using quant_pattern::LayerWeights;
using Names = std::vector<std::string>;

static LayerWeights readWeights(Graph &graph, StringRef name) {
  auto layer = dyn_cast_if_present<nn::WeightedOpInterface>(
      indexLayers(graph.getModule()).lookup(name));
  std::optional<LayerWeights> weights =
      layer ? LayerWeights::read(layer) : std::nullopt;
  if (!weights)
    throw Refusal(("'" + name + "' has no constant weight").str());
  return std::move(*weights);
}

void qopt::bindProbes(nb::class_<Graph> &graph) {
  graph.def("layers_json", [](Graph &self) {
    return llvm::formatv("{0}",
                         llvm::json::Value(describeLayers(self.getModule())))
        .str();
  });
  graph.def("vocabulary_sizes", [](Graph &self) {
    std::vector<int64_t> sizes;
    self.getModule().walk([&](nn::EmbeddingOp lookUp) {
      if (std::optional<int64_t> size = nn::getVocabularySize(lookUp))
        sizes.push_back(*size);
    });
    return sizes;
  });
  graph.def("return_inputs", [](Graph &self, const Names &layers) {
    returnInputs(self.getModule(), layers);
  });
  graph.def("return_results",
            [](Graph &self, const Names &layers, bool isolate) {
              returnResults(self.getModule(), layers, isolate);
            });
  graph.def("get_weight", [](Graph &self, const std::string &layer) {
    LayerWeights weights = readWeights(self, layer);
    return nb::ndarray<nb::numpy, const float>(
               weights.getValues().data(),
               {size_t(weights.rows), size_t(weights.columns)})
        .cast(nb::rv_policy::copy);
  });
  graph.def(
      "set_weight", [](Graph &self, const std::string &layer,
                       const nb::ndarray<const float, nb::c_contig> &rows) {
        LayerWeights weights = readWeights(self, layer);
        if (rows.size() != weights.getValues().size())
          throw Refusal("the new weight of '" + layer + "' has another size");
        weights.setRows([&](int64_t row, float *values) {
          std::copy_n(rows.data() + row * weights.columns, weights.columns,
                      values);
        });
        nn::eraseDeadOps(self.getModule());
      });
}
