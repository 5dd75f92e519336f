//===- LoadedDelegate.h - A delegate at fixed sizes -------------*- C++ -*-===//

#ifndef QOPT_LIB_RUNTIME_LOADEDDELEGATE_H
#define QOPT_LIB_RUNTIME_LOADEDDELEGATE_H

#include "Products/Product.h"
#include "Subgraph.h"

#include <optional>

namespace qopt_runtime {

/// One subgraph of XNNPACK, or several with the runtime's own products between.
class LoadedDelegate {
public:
  LoadedDelegate(const Model &model, const qopt_plan::StepT &step,
                 const Sizes &sizes, Engine &engine);

  void run(void *const *buffers);

  /// Appends the times of the last run, if the engine profiles.
  void appendTimings(std::vector<Timing> &timings) const;

private:
  struct Stage : Part {
    bool isProduct = false;
    std::optional<Subgraph> subgraph;
    std::optional<Product> product;
    /// Of a product.
    uint32_t input = 0;
    double microseconds = 0;
  };

  void split(const Model &model);
  void connect(const std::vector<Shape> &shapes);

  const qopt_plan::DelegateT &delegate;
  Engine &engine;
  /// Empty if all results are.
  std::vector<Stage> stages;
  /// The values that lie in the engine's memory, and where.
  std::vector<std::pair<uint32_t, uint64_t>> offsets;
  std::vector<void *> addresses;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_LOADEDDELEGATE_H
