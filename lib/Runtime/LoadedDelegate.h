//===- LoadedDelegate.h - A delegate at fixed sizes -------------*- C++ -*-===//

#ifndef QOPT_LIB_RUNTIME_LOADEDDELEGATE_H
#define QOPT_LIB_RUNTIME_LOADEDDELEGATE_H

#include "LongMean.h"
#include "Products/Product.h"
#include "Subgraph.h"

#include <optional>

namespace qopt_runtime {

/// One subgraph of XNNPACK, or several with the runtime's own kernels between.
class LoadedDelegate {
public:
  LoadedDelegate(const Model &model, const qopt_plan::StepT &step,
                 const Sizes &sizes, Engine &engine);

  void run(void *const *buffers);

  /// Appends the times of the last run, if the engine profiles.
  void appendTimings(std::vector<Timing> &timings) const;

private:
  struct Stage : Part {
    enum class Kind : uint8_t { Subgraph, Product, LongMean };

    Kind kind = Kind::Subgraph;
    std::optional<Subgraph> subgraph;
    std::optional<Product> product;
    std::optional<LongMean> mean;
    /// Of the runtime's own kernel: its input, and the data if it is constant.
    uint32_t input = 0;
    const void *constant = nullptr;
    double microseconds = 0;
  };

  void split(const Model &model, const std::vector<Shape> &shapes);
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
