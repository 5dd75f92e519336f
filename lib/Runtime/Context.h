//===- Context.h - The state of running a model ---------------------------===//

#ifndef QOPT_LIB_RUNTIME_CONTEXT_H
#define QOPT_LIB_RUNTIME_CONTEXT_H

#include "Observer.h"
#include "Subgraph.h"
#include "ThreadPool.h"

#include <optional>

namespace qopt_runtime {

/// Holds all the memory that a run needs, so that a run allocates nothing.
class Context {
public:
  Context(const Model &model, size_t threads);

  void run(const void *const *inputs, void *const *outputs);

  size_t getNumObservers() const { return observers.size(); }
  QoptObservation getObservation(size_t index) const;

private:
  /// What is bound to threads, and so must be made again after a fork.
  struct Engine {
    Engine(const Model &model, size_t threads);

    ThreadPool pool;
    Workspace workspace;
    std::vector<Subgraph> subgraphs;
  };

  void *locate(const qopt_plan::Buffer &buffer) const;
  void runStep(const qopt_plan::StepT &step, void *const *buffers);

  const Model &model;
  size_t threads;
  std::unique_ptr<char, decltype(&free)> arena;
  /// The addresses of each step's buffers.
  std::vector<std::vector<void *>> stepBuffers;
  std::vector<Observer> observers;
  std::unique_ptr<Engine> engine;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CONTEXT_H
