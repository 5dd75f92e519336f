//===- PackedWeights.cpp - Weights in the layouts that kernels read -------===//

#include "PackedWeights.h"

using namespace qopt_plan;
using namespace qopt_runtime;

/// Less is not worth a file.
static constexpr size_t minSharedBytes = size_t(1) << 16;

template <typename... Numbers>
static void append(std::string &key, Numbers... numbers) {
  (key.append(reinterpret_cast<const char *>(&numbers), sizeof(numbers)), ...);
}

std::string
qopt_runtime::getPackingKey(std::string_view layout, const DelegateT &delegate,
                            const NodeT &node,
                            const std::vector<size_t> &filterShape) {
  std::string key(layout);
  // The bounds and the windows choose XNNPACK's kernel.
  append(key, '\0', node.op, node.groups, node.min, node.max,
         node.inputs.size(), node.windows.size(), filterShape.size());
  for (const Window &w : node.windows)
    append(key, w.size(), w.stride(), w.dilation(), w.pad_begin(), w.pad_end());
  for (size_t size : filterShape)
    append(key, size);
  // The activations' scales and zero points are folded into the packed ones.
  auto appendValue = [&](uint32_t index, bool isParameter) {
    const ValueT &value = *delegate.values[index];
    append(key, value.type, value.scale, value.zero_point);
    if (isParameter)
      append(key, value.data, value.scales, value.scales_are_bf16, value.widen);
  };
  appendValue(node.output, false);
  for (size_t i = 0; i < node.inputs.size(); ++i)
    appendValue(node.inputs[i], i != 0);
  return key;
}

const char *PackedWeights::find(const std::string &key) {
  if (auto found = blocks.find(key); found != blocks.end())
    return found->second.get();
  std::unique_ptr<MappedFile> file = folder ? folder->find(key) : nullptr;
  return file ? (blocks[key] = {std::move(file), Memory()}).get() : nullptr;
}

const char *PackedWeights::add(const std::string &key, Memory packed) {
  if (auto found = blocks.find(key); found != blocks.end())
    return found->second.get();
  Block block;
  if (folder && packed.getSize() >= minSharedBytes)
    block.file = folder->add(key, {packed.get(), packed.getSize()});
  if (!block.file)
    block.own = std::move(packed);
  return (blocks[key] = std::move(block)).get();
}
