//===- Runtime.cpp - The C API that runs compiled models ------------------===//

#include "qopt/Runtime/Runtime.h"

#include "Context.h"

#include <array>
#include <cstdio>

using namespace qopt_runtime;

struct QoptModel : Model {
  using Model::Model;
};

struct QoptContext : Context {
  using Context::Context;
};

/// Of fixed size, so that reporting a lack of memory needs none.
static thread_local std::array<char, 1024> lastError;

/// Returns what `action` does, or null or false if it throws.
template <typename Action>
static auto guard(Action action) noexcept -> decltype(action()) {
  try {
    return action();
  } catch (const std::bad_alloc &) {
    std::snprintf(lastError.data(), lastError.size(), "out of memory");
  } catch (const std::out_of_range &) {
    std::snprintf(lastError.data(), lastError.size(),
                  "the plan has a malformed delegate");
  } catch (const std::exception &error) {
    std::snprintf(lastError.data(), lastError.size(), "%s", error.what());
  }
  return {};
}

const char *qoptLastError() { return lastError.data(); }

QoptModel *qoptModelCreate(const void *plan, size_t planSize,
                           const void *weights, size_t weightsSize,
                           const QoptKernel *kernels, size_t numKernels) {
  return guard([&] {
    return new QoptModel(plan, planSize, weights, weightsSize,
                         {kernels, kernels + numKernels});
  });
}

void qoptModelFree(QoptModel *model) { delete model; }

QoptContext *qoptContextCreate(const QoptModel *model, size_t threads) {
  return guard([&] {
    require(model != nullptr, "the model is null");
    return new QoptContext(*model, threads);
  });
}

void qoptContextFree(QoptContext *context) { delete context; }

bool qoptRun(QoptContext *context, const void *const *inputs,
             void *const *outputs) {
  return guard([&] {
    require(context != nullptr, "the context is null");
    context->run(inputs, outputs);
    return true;
  });
}

size_t qoptNumObservers(const QoptContext *context) {
  return context ? context->getNumObservers() : 0;
}

bool qoptGetObservation(const QoptContext *context, size_t index,
                        QoptObservation *result) {
  return guard([&] {
    require(context != nullptr, "the context is null");
    *result = context->getObservation(index);
    return true;
  });
}
