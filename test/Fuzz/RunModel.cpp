//===- RunModel.cpp - Run a model that a fuzzer has made ------------------===//

#include "RunModel.h"

#include "Runtime/Core/Context.h"

#include <algorithm>

using namespace qopt_runtime;

static constexpr size_t maxElements = 1 << 17;

static bool isSmall(const qopt_plan::PlanT &plan, const Sizes &sizes) {
  size_t greatest = 0;
  for (const qopt_plan::Buffer &buffer : plan.buffers)
    greatest = std::max(greatest, sizes[buffer.size()]);
  // A loop may never end.
  for (const auto &region : plan.regions)
    for (const auto &step : region->steps)
      greatest = std::max(greatest, step->action == qopt_plan::Action::While
                                        ? SIZE_MAX
                                        : sizes[step->count]);
  for (const auto &delegate : plan.delegates) {
    for (const auto &value : delegate->values)
      greatest =
          std::max(greatest, getByteSize(sizes.getShape(value->shape), 1));
    for (const auto &node : delegate->nodes)
      for (const qopt_plan::Window &window : node->windows)
        greatest = std::max(greatest, size_t(window.size()) << 12);
  }
  return greatest <= maxElements;
}

static void run(const Sizes &sizes, Context &context) {
  static const std::vector<char> zeros(maxElements);
  std::vector<QoptTensor> inputs = sizes.entry.inputs,
                          outputs = sizes.entry.outputs;
  std::vector<std::vector<int64_t>> shapes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape shape = sizes.getShape(sizes.entry.plan.inputs[i]->shape);
    shapes[i].assign(shape.begin(), shape.end());
    inputs[i].shape = shapes[i].data();
    inputs[i].data = zeros.data();
  }
  context.run(inputs.data(), inputs.size(), outputs.data(), outputs.size());
  // The caller may read all of each result.
  static std::vector<char> copy;
  for (const QoptTensor &output : outputs) {
    const auto *bytes = static_cast<const char *>(output.data);
    copy.assign(bytes, bytes + qoptByteSize(&output));
  }
}

void runModel(const std::shared_ptr<const Model> &model) {
  const LoadedEntry &entry = model->entries.back();
  std::vector<int64_t> symbols = entry.getExampleSymbols();
  Sizes example(*model, entry, symbols);
  if (!isSmall(model->plan, example))
    return;
  Context context(model, entry, /*threads=*/1);
  run(example, context);

  for (int64_t &symbol : symbols)
    symbol = symbol / 2 + 3;
  if (Sizes other(*model, entry, symbols);
      !symbols.empty() && isSmall(model->plan, other))
    run(other, context);
}
