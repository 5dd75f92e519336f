//===- Graph.h - A model on its way through the stages --------------------===//

#ifndef QOPT_DRIVER_GRAPH_H
#define QOPT_DRIVER_GRAPH_H

#include "qopt/Config/Backend.h"
#include "qopt/Config/Config.h"
#include "qopt/Pipeline/Pipelines.h"
#include "qopt/Pipeline/Report.h"
#include "qopt/Quantization/Statistics.h"

#include "mlir/IR/BuiltinOps.h"

#include "llvm/ADT/StringSet.h"

namespace mlir::qopt {

/// A module with a context that only its copies share, so that dropping them
/// frees the weights.
class Graph {
public:
  Graph();
  /// Takes over `given`, whose context must outlive the graph and its copies.
  explicit Graph(OwningOpRef<ModuleOp> given);
  /// Copies a finished graph.
  Graph(const Graph &other);

  llvm::Error prepare(const Config &config, const Backend &backend,
                      bool forTraining = false);
  /// Returns ops of a prepared model to float, as `--quant-convert=config=`
  /// does.
  llvm::Error narrow(const Config &config);
  /// Prepares the model as it would be with these rules too.
  llvm::Error addRules(ArrayRef<Rule> added);
  /// `statistics` may be null. If `exact` is given, it gets a copy from just
  /// before the observers were bound, whose values are the exact forms of the
  /// result's.
  llvm::Error convert(std::shared_ptr<const Statistics> statistics,
                      ConvertOptions options,
                      std::unique_ptr<Graph> *exact = nullptr);
  llvm::Error partition(const PartitionOptions &options);

  /// A context keeps the data of all constants. This frees those that were made
  /// since this graph was copied, after which neither it nor a later copy can
  /// be used.
  void freeNewConstants();

  /// With the recorded options, if it is partitioned at all.
  llvm::Error partitionAgain();

  /// Takes a copy of a module of another context.
  llvm::Error copyFrom(ModuleOp other);

  llvm::Error save(StringRef path, bool asBytecode);

  ModuleOp getModule() const { return *module; }
  Report &getReport() { return report; }

private:
  llvm::Error run(function_ref<void(OpPassManager &)> build);

  std::shared_ptr<MLIRContext> context;
  OwningOpRef<ModuleOp> module;
  Report report;
  /// The names of the blobs that the context had when this graph was copied.
  llvm::StringSet<> inheritedBlobs;
};

} // namespace mlir::qopt

#endif // QOPT_DRIVER_GRAPH_H
