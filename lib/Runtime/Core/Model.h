//===- Model.h - A plan with its weights and kernels ----------------------===//

#ifndef QOPT_LIB_RUNTIME_CORE_MODEL_H
#define QOPT_LIB_RUNTIME_CORE_MODEL_H

#include "ArenaLayout.h"
#include "PackedWeights.h"
#include "Runtime/Format/Verify.h"

#include "qopt/Runtime/Internal.h"

#include <deque>
#include <optional>

namespace qopt_runtime {

size_t getElementSize(QoptType type);

/// The instructions that the runtime's own GEMM kernels use. With `None`, GEMM
/// steps run on XNNPACK.
enum class InstructionSet : uint8_t { None, Avx2, Avx512Vnni, Neon };

/// The fastest for this processor, unless `QOPT_KERNELS` names another.
InstructionSet chooseInstructionSet();

/// Which sizes follow from symbols that steps set.
struct DataSizes {
  explicit DataSizes(const qopt_plan::PlanT &plan);

  bool contains(uint32_t size) const { return lastSymbols[size].has_value(); }

  /// For each size, the last such symbol in it.
  std::vector<std::optional<uint32_t>> lastSymbols;
  /// For each symbol, the sizes that follow from it, in order.
  std::vector<std::vector<uint32_t>> ofSymbols;
  /// For each symbol, the conditions whose last one it is.
  std::vector<std::vector<uint32_t>> conditions;
};

/// One way to call a model.
struct LoadedEntry {
  LoadedEntry(const qopt_plan::PlanT &whole, const DataSizes &dataSizes,
              const qopt_plan::EntryT &plan);
  LoadedEntry(const LoadedEntry &) = delete;
  LoadedEntry &operator=(const LoadedEntry &) = delete;

  /// Null if the entry leaves this input as it is.
  const qopt_plan::WrittenInput *findWrittenInput(size_t index) const;
  std::vector<int64_t> getExampleSymbols() const;

  const qopt_plan::EntryT &plan;
  std::vector<QoptTensor> inputs, outputs;
  /// For each buffer; the sizes are 0. One that the entry never uses begins
  /// after it ends.
  std::vector<Lifetime> lifetimes;
  /// A buffer whose size depends on the data has no place in the arena. It has
  /// a slot, which grows, and which those share that are not alive together.
  ArenaLayout slots;
  /// For each input, the step that checks its range before anything else uses
  /// it; else null.
  std::vector<const qopt_plan::StepT *> inputChecks;

private:
  QoptTensor describe(const qopt_plan::PlanT &whole,
                      const qopt_plan::TensorT &tensor);

  std::deque<std::vector<int64_t>> shapes;
};

struct SavedFiles;

struct Model {
  /// Throws unless the plan is sound, and is for this processor.
  Model(std::string_view planBytes, std::vector<const void *> constants,
        std::vector<Kernel> kernels);
  Model(const Model &) = delete;
  Model &operator=(const Model &) = delete;

  /// Throws unless the constant exists and has `bytes`.
  const void *getConstant(size_t index, uint64_t bytes) const;
  /// Lets the system drop the pages of a constant that has been packed. It
  /// reads them again if they are needed.
  void releaseConstant(size_t index) const;
  /// Throws, with the choices, if there is none of this name.
  const LoadedEntry &getEntry(const std::string &name) const;
  /// The contents of `files`, by their names.
  std::map<std::string, std::string_view> listFiles() const;

  /// Keeps the files of a saved model mapped.
  std::shared_ptr<SavedFiles> files;
  std::string_view notes;
  const mlir::qopt::Target *target = &getHostTarget();
  size_t size;

  qopt_plan::PlanT plan;
  DataSizes dataSizes;
  std::vector<const void *> constants;
  std::vector<Kernel> kernels;
  std::deque<LoadedEntry> entries;
  mutable PackedWeights packedWeights;
  /// Fixed here, since it decides how the weights are packed.
  InstructionSet instructionSet;
};

std::shared_ptr<Model> loadModel(const std::string &folder);

/// A saved model without kernels, from the contents of its files. It reads the
/// weights where they lie.
std::shared_ptr<Model> openModel(std::string_view planFile,
                                 std::string_view weightsFile);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CORE_MODEL_H
