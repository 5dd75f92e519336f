//===- Interrupt.cpp - Let Ctrl-C stop long work --------------------------===//

#include "qopt/Support/Interrupt.h"

#include <utility>

using namespace mlir::qopt;
using Clock = std::chrono::steady_clock;

/// A call may have to wait for Python's lock.
static constexpr std::chrono::milliseconds timeBetweenCalls(100);

static thread_local InterruptScope *current = nullptr;

InterruptScope::InterruptScope(std::function<bool()> shouldStop)
    : shouldStop(std::move(shouldStop)), outer(std::exchange(current, this)) {}

InterruptScope::~InterruptScope() { current = outer; }

bool InterruptScope::poll() {
  if (!hasStopped && Clock::now() >= nextCall) {
    hasStopped = shouldStop();
    nextCall = Clock::now() + timeBetweenCalls;
  }
  return hasStopped;
}

bool mlir::qopt::isInterrupted() { return current && current->poll(); }

llvm::Error mlir::qopt::checkInterrupt() {
  return isInterrupted() ? llvm::createStringError("interrupted")
                         : llvm::Error::success();
}
