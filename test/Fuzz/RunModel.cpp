//===- RunModel.cpp - Run a model that a fuzzer has made ------------------===//

#include "RunModel.h"

#include "Runtime/Context.h"

#include <algorithm>

using namespace qopt_runtime;

static constexpr size_t maxElements = 1 << 17;

static bool isSmall(const qopt_plan::PlanT &plan, const Sizes &sizes) {
  size_t greatest = 0;
  for (const qopt_plan::Buffer &buffer : plan.buffers)
    greatest = std::max(greatest, sizes[buffer.size()]);
  for (const auto &step : plan.steps)
    greatest = std::max(greatest, sizes[step->count]);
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

static void run(const Model &model, const Sizes &sizes, Context &context) {
  static const std::vector<char> zeros(maxElements);
  std::vector<QoptTensor> inputs = model.inputs, outputs = model.outputs;
  std::vector<std::vector<int64_t>> shapes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape shape = sizes.getShape(model.plan.inputs[i]->shape);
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
  std::vector<int64_t> symbols;
  for (const auto &symbol : model->plan.symbols)
    symbols.push_back(symbol->example);
  Sizes example(*model, symbols);
  if (!isSmall(model->plan, example))
    return;
  Context context(model, /*threads=*/1);
  run(*model, example, context);

  for (int64_t &symbol : symbols)
    symbol = symbol / 2 + 3;
  if (Sizes other(*model, symbols);
      !symbols.empty() && isSmall(model->plan, other))
    run(*model, other, context);
}
