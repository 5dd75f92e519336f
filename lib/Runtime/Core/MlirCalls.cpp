//===- MlirCalls.cpp - What lowered MLIR calls ----------------------------===//
//
// `--convert-xnn-to-runtime-calls` pushes a delegate's inputs and then its
// outputs, and calls it. Buffers come as unranked memrefs: a rank, and the
// address of a descriptor.
//
//===----------------------------------------------------------------------===//

#include "Context.h"

#include <cstdio>
#include <cstring>
#include <map>

using namespace qopt_runtime;

namespace {
/// The sizes follow it.
struct Descriptor {
  void *allocated;
  char *aligned;
  int64_t offset;

  const int64_t *getSizes() const { return &offset + 1; }
  std::string_view getBytes() const {
    return {aligned + offset, static_cast<size_t>(*getSizes())};
  }
};

struct Loaded {
  std::shared_ptr<const Model> model;
  std::unique_ptr<Context> context;
  /// Another library may come to lie at the same address.
  std::string header;
};

struct Calls {
  /// MLIR may reuse the memory of a descriptor, so its sizes are copied.
  struct Buffer {
    QoptType type;
    std::vector<int64_t> shape;
    void *data;
  };

  void call(std::string_view plan, std::string_view weights, size_t threads);

  std::vector<Buffer> pushed;
  std::map<const void *, Loaded> delegates;
};
} // namespace

static thread_local Calls calls;

void Calls::call(std::string_view plan, std::string_view weights,
                 size_t threads) {
  std::vector<Buffer> buffers = std::exchange(pushed, {});
  Loaded &loaded = delegates[plan.data()];
  if (std::string_view header = plan.substr(0, sizeof(SavedHeader));
      loaded.header != header) {
    loaded = {openModel(plan, weights), nullptr, ""};
    loaded.context = std::make_unique<Context>(
        loaded.model, loaded.model->entries.front(), threads);
    loaded.header = header;
  }

  const LoadedEntry &entry = loaded.model->entries.front();
  std::vector<QoptTensor> tensors, outputs(entry.outputs.size());
  for (const Buffer &buffer : buffers)
    tensors.push_back({nullptr, buffer.type, buffer.shape.size(),
                       buffer.shape.data(), buffer.data});
  size_t numInputs = entry.inputs.size();
  require(tensors.size() == numInputs + outputs.size(),
          "a delegate lacks a buffer");
  loaded.context->run(tensors.data(), numInputs, outputs.data(),
                      outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    size_t bytes = qoptByteSize(&outputs[i]);
    require(bytes == qoptByteSize(&tensors[numInputs + i]),
            "a result does not fit its buffer");
    std::memcpy(buffers[numInputs + i].data, outputs[i].data, bytes);
  }
}

static void push(QoptType type, int64_t rank,
                 const Descriptor &buffer) noexcept {
  try {
    calls.pushed.push_back(
        {type,
         {buffer.getSizes(), buffer.getSizes() + rank},
         buffer.aligned + buffer.offset * getElementSize(type)});
  } catch (const std::bad_alloc &) {
    calls.pushed.clear(); // The call then fails.
  }
}

// NOLINTBEGIN(misc-use-internal-linkage): only generated code declares these.
extern "C" QOPT_API void qoptPushFloats(int64_t rank, const void *buffer) {
  push(QoptFloat32, rank, *static_cast<const Descriptor *>(buffer));
}

extern "C" QOPT_API void qoptPushBytes(int64_t rank, const void *buffer) {
  push(QoptInt8, rank, *static_cast<const Descriptor *>(buffer));
}

extern "C" QOPT_API bool qoptCallDelegate(int64_t, const void *plan, int64_t,
                                          const void *weights, size_t threads) {
  try {
    calls.call(static_cast<const Descriptor *>(plan)->getBytes(),
               static_cast<const Descriptor *>(weights)->getBytes(), threads);
    return true;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "qopt: %s\n", error.what());
    return false;
  }
}
// NOLINTEND(misc-use-internal-linkage)
