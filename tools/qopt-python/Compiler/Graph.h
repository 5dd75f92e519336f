//===- Graph.h - A model that Python transforms ---------------------------===//

#ifndef QOPT_TOOLS_QOPT_PYTHON_COMPILER_GRAPH_H
#define QOPT_TOOLS_QOPT_PYTHON_COMPILER_GRAPH_H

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
  /// Copies a finished graph.
  Graph(const Graph &other);

  llvm::Error prepare(const Config &config, const Backend &backend);
  /// `statistics` and `config` may be null. Returns a copy from just before the
  /// observers were bound, whose values are the exact forms of the result's.
  llvm::Expected<std::unique_ptr<Graph>> convert(const Statistics *statistics,
                                                 const Config *config,
                                                 bool guard, bool refine);
  llvm::Error partition(const PartitionOptions &options);

  /// A context keeps the data of all constants. This frees those that were made
  /// since this graph was copied, after which neither it nor a later copy can
  /// be used.
  void freeNewConstants();

  llvm::Error save(StringRef path, bool asBytecode);

  ModuleOp getModule() { return *module; }
  Report &getReport() { return report; }

private:
  std::shared_ptr<MLIRContext> context;
  OwningOpRef<ModuleOp> module;
  Report report;
  /// The names of the blobs that the context had when this graph was copied.
  llvm::StringSet<> inheritedBlobs;
};

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_PYTHON_COMPILER_GRAPH_H
