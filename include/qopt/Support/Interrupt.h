//===- Interrupt.h - Let Ctrl-C stop long work ----------------------------===//

#ifndef QOPT_SUPPORT_INTERRUPT_H
#define QOPT_SUPPORT_INTERRUPT_H

#include "llvm/Support/Error.h"

#include <chrono>
#include <functional>

namespace mlir::qopt {

/// For a process that outlives the signal, as Python does. While this lives,
/// the work on its thread calls `shouldStop` a few times a second. After one
/// true, that work fails, and may leave what it was changing half done.
class InterruptScope {
public:
  explicit InterruptScope(std::function<bool()> shouldStop);
  ~InterruptScope();
  InterruptScope(const InterruptScope &) = delete;
  InterruptScope &operator=(const InterruptScope &) = delete;

  bool poll();

private:
  std::function<bool()> shouldStop;
  std::chrono::steady_clock::time_point nextCall;
  bool hasStopped = false;
  InterruptScope *outer;
};

/// Cheap enough to ask for each op. Outside a scope it is false.
bool isInterrupted();

/// An error if `isInterrupted`.
llvm::Error checkInterrupt();

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_INTERRUPT_H
