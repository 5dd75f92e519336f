//===- Layout.h - A plan, laid out for one set of sizes -------------------===//

#ifndef QOPT_LIB_RUNTIME_CORE_LAYOUT_H
#define QOPT_LIB_RUNTIME_CORE_LAYOUT_H

#include "LoadedDelegate.h"
#include "Runtime/Kernels/Generic/Attention.h"
#include "Runtime/Kernels/Planar/Conv.h"

#include <optional>

namespace qopt_runtime {

/// All that a run at these sizes needs, so that it allocates nothing.
struct Layout {
  /// Throws unless every step stays within its buffers. It takes the delegates
  /// without dynamic sizes from `other`, which is of the same entry or null.
  Layout(Sizes sizes, Engine &engine, const Layout *other);

  /// Finds each buffer, with the state at `state` and the rest at `arena`.
  void place(char *arena, const std::vector<Memory> &state);

  /// A step *floats* if the place of one of its buffers may differ from run to
  /// run: in a slot, or in the caller's memory.
  struct Step {
    std::vector<void *> buffers;
    std::shared_ptr<LoadedDelegate> delegate;
    std::optional<AttentionProblem> attention;
    /// None while the result is empty.
    std::optional<ConvProblem> conv;
    /// The next step, if this one runs it too.
    const qopt_plan::StepT *epilogue = nullptr;
    bool floats = false;
    /// Its sizes that depend on the data, with the values that it is set up
    /// for.
    std::vector<std::pair<uint32_t, size_t>> dataSizes;
  };

  /// Gets a step that floats ready to run, with the sizes as they are now.
  void refresh(uint32_t region, size_t index, Engine &engine,
               std::vector<Memory> &slots);
  /// The same for the shape and the place of an output.
  void refreshOutput(size_t index, std::vector<Memory> &slots);

  /// Whether `buffer` is large enough to be worth leaving with the caller.
  bool mayLend(uint32_t buffer) const;
  /// Where a buffer of a fixed size lies unless the caller has it.
  void *getHome(uint32_t buffer) const {
    return placedAt + arenaLayout.offsets[buffer];
  }

  const Model &model;
  Sizes sizes;
  /// About what its steps hold for these sizes alone.
  size_t ownBytes = 0;
  ArenaLayout arenaLayout;
  /// Where `place` last put the arena.
  char *placedAt = nullptr;
  std::vector<void *> addresses;
  /// The steps of each region that the entry has.
  std::vector<std::vector<Step>> regions;
  std::vector<std::vector<int64_t>> outputShapes;

private:
  void setUp(uint32_t region, size_t index, Engine &engine,
             const Layout *other);
  void findFloating(Step &laidOut, const qopt_plan::StepT &step) const;
  void findSlot(uint32_t buffer, std::vector<Memory> &slots);
  void measureOutput(size_t index);
  bool dependsOnData(uint32_t buffer) const {
    return model.dataSizes.contains(model.plan.buffers[buffer].size());
  }
  void layOutRegion(uint32_t region, Engine &engine, const Layout *other);
  void checkHolds(uint32_t buffer, const Shape &shape,
                  size_t elementSize) const;
  AttentionProblem describeAttention(const qopt_plan::StepT &step) const;
  std::optional<ConvProblem> describeConv(const qopt_plan::StepT &step) const;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CORE_LAYOUT_H
