//===- Model.cpp - A plan with its weights and kernels --------------------===//

#include "Model.h"

#include <algorithm>

using namespace qopt_plan;
using namespace qopt_runtime;

size_t qopt_runtime::getElementSize(QoptType type) {
  constexpr std::array<size_t, 9> sizes{4, 2, 8, 1, 1, 2, 4, 8, 1};
  return static_cast<size_t>(type) < sizes.size() ? sizes[type] : 0;
}

namespace {
/// Numbers the steps of an entry in order, and notes which use each buffer.
struct Liveness {
  explicit Liveness(const PlanT &plan)
      : plan(plan), lifetimes(plan.buffers.size(), {0, SIZE_MAX, 0}),
        firstUses(plan.buffers.size()) {}

  void use(uint32_t buffer) {
    lifetimes[buffer] = {0, std::min(lifetimes[buffer].first, time), time};
  }
  void visit(uint32_t region);

  const PlanT &plan;
  size_t time = 0;
  std::vector<Lifetime> lifetimes;
  /// Null where that is within a region, which may not run.
  std::vector<std::optional<const StepT *>> firstUses;
  size_t depth = 0;
};
} // namespace

void Liveness::visit(uint32_t region) {
  bool isEpilogue = false;
  for (const auto &step : plan.regions[region]->steps) {
    // A GEMM and its epilogue may run at the same time.
    size_t start =
        std::exchange(isEpilogue, step->has_epilogue) ? time : ++time;
    for (uint32_t buffer : step->buffers) {
      use(buffer);
      firstUses[buffer] =
          firstUses[buffer].value_or(depth == 0 ? step.get() : nullptr);
    }
    ++depth;
    for (uint32_t inner : step->regions)
      visit(inner);
    --depth;
    // What comes into a loop must last through all of its iterations.
    if (step->action == Action::While)
      for (Lifetime &lifetime : lifetimes)
        if (lifetime.first <= start && lifetime.last >= start)
          lifetime.last = time;
  }
}

DataSizes::DataSizes(const PlanT &plan) : lastSymbols(plan.sizes.size()) {
  const auto &symbols = plan.entries.front()->symbols;
  ofSymbols.resize(symbols.size());
  conditions.resize(symbols.size());
  for (uint32_t symbol = 0; symbol < symbols.size(); ++symbol) {
    if (!symbols[symbol]->from_data)
      continue;
    for (uint32_t i = 0; i < plan.sizes.size(); ++i) {
      const Size &size = plan.sizes[i];
      if (size.operation() == Operation::Symbol
              ? size.value() == symbol
              : size.operation() != Operation::Number &&
                    (lastSymbols[size.lhs()] == symbol ||
                     lastSymbols[size.rhs()] == symbol)) {
        lastSymbols[i] = symbol;
        ofSymbols[symbol].push_back(i);
      }
    }
  }
  for (uint32_t i = 0; i < plan.conditions.size(); ++i)
    if (std::optional<uint32_t> last = lastSymbols[plan.conditions[i].size()])
      conditions[*last].push_back(i);
}

QoptTensor LoadedEntry::describe(const PlanT &whole, const TensorT &tensor) {
  std::vector<int64_t> &shape = shapes.emplace_back();
  for (uint32_t dim : tensor.shape)
    shape.push_back(whole.sizes[dim].operation() == Operation::Number
                        ? whole.sizes[dim].value()
                        : -1);
  return {tensor.name.c_str(), static_cast<QoptType>(tensor.type), shape.size(),
          shape.data(), nullptr};
}

LoadedEntry::LoadedEntry(const PlanT &whole, const DataSizes &dataSizes,
                         const EntryT &plan)
    : plan(plan) {
  Liveness liveness(whole);
  for (const auto &input : plan.inputs) {
    inputs.push_back(describe(whole, *input));
    liveness.use(input->buffer);
  }
  liveness.visit(plan.body);
  for (const auto &output : plan.outputs) {
    outputs.push_back(describe(whole, *output));
    liveness.use(output->buffer);
  }
  for (const WrittenInput &written : plan.written_inputs)
    liveness.use(written.buffer());
  lifetimes = liveness.lifetimes;
  for (size_t i = 0; i < whole.buffers.size(); ++i)
    liveness.lifetimes[i].size = lifetimes[i].first != SIZE_MAX &&
                                 dataSizes.contains(whole.buffers[i].size());
  slots = layOutArena(liveness.lifetimes);

  for (const auto &input : plan.inputs) {
    const StepT *step = liveness.firstUses[input->buffer].value_or(nullptr);
    bool isCheck = step && step->action == Action::CheckRange &&
                   input->type == ElementType::Float32;
    inputChecks.push_back(isCheck ? step : nullptr);
  }
}

const WrittenInput *LoadedEntry::findWrittenInput(size_t index) const {
  for (const WrittenInput &written : plan.written_inputs)
    if (written.input() == index)
      return &written;
  return nullptr;
}

std::vector<int64_t> LoadedEntry::getExampleSymbols() const {
  std::vector<int64_t> symbols;
  symbols.reserve(plan.symbols.size());
  for (const auto &symbol : plan.symbols)
    symbols.push_back(symbol->example);
  return symbols;
}

const void *Model::getConstant(size_t index, uint64_t bytes) const {
  require(index < constants.size() && plan.constants[index].bytes() == bytes,
          "the plan has a constant that does not match its use");
  return constants[index];
}

const LoadedEntry &Model::getEntry(const std::string &name) const {
  std::string names;
  for (const LoadedEntry &entry : entries) {
    if (entry.plan.name == name)
      return entry;
    names += (names.empty() ? "'" : ", '") + entry.plan.name + "'";
  }
  throw std::runtime_error("the model has no entry '" + name + "', only " +
                           names);
}

Model::Model(std::string_view planBytes, std::vector<const void *> constants,
             std::vector<Kernel> kernels)
    : size(planBytes.size()), plan(readPlan(planBytes, kernels.size())),
      dataSizes(plan), constants(std::move(constants)),
      kernels(std::move(kernels)), instructionSet(chooseInstructionSet()) {
  require(plan.constants.size() == this->constants.size(),
          "the plan does not match its weights");
  for (const Constant &constant : plan.constants)
    size += getPaddedSize(constant.bytes());
  for (const Buffer &buffer : plan.buffers)
    require(buffer.space() == Space::Arena ||
                !dataSizes.contains(buffer.size()),
            "the plan has a constant or state whose size depends on the data");
  for (const auto &entry : plan.entries) {
    for (const auto &input : entry->inputs)
      require(!dataSizes.contains(plan.buffers[input->buffer].size()),
              "the plan has an input whose size depends on the data");
    entries.emplace_back(plan, dataSizes, *entry);
  }
}
