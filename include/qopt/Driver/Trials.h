//===- Trials.h - Convert one model in several ways -----------------------===//

#ifndef QOPT_DRIVER_TRIALS_H
#define QOPT_DRIVER_TRIALS_H

#include "qopt/Driver/Executable.h"
#include "qopt/Driver/Graph.h"

#include <map>

namespace mlir::qopt {

/// For some layers, by name, the recipe that they get in place of their rule's.
using Changes = std::map<std::string, std::string>;

/// A compiled model, with what became of its layers.
struct Trial {
  std::shared_ptr<Executable> executable;
  Report report;
};

class Trials {
public:
  struct Options {
    /// May be null.
    std::shared_ptr<const Statistics> statistics;
    ConvertOptions convert;
    PartitionOptions partition;
    size_t threads = 0;
    /// May change the weights of a prepared graph, whose rules are final.
    std::function<llvm::Error(Graph &)> roundWeights;
  };

  Trials(const Graph &given, Options options);

  /// The caller frees the new constants of the result.
  llvm::Expected<std::unique_ptr<Graph>>
  convert(const Changes &changes,
          std::unique_ptr<Graph> *exact = nullptr) const;
  llvm::Expected<Trial> compile(const Changes &changes) const;

  /// With it, the source model compiles to the same as with `changes`.
  llvm::Expected<Config> makeConfig(const Changes &changes) const;

  /// Null if the prepared graph has no such layer.
  Operation *findLayer(StringRef name) const { return layers.lookup(name); }

  const Graph prepared;
  const Options options;

private:
  llvm::Expected<std::vector<Rule>> makeRules(const Changes &changes) const;

  llvm::StringMap<Operation *> layers;
};

} // namespace mlir::qopt

#endif // QOPT_DRIVER_TRIALS_H
