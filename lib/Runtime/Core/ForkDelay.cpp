//===- ForkDelay.cpp - Fork only between calls ----------------------------===//

#include "qopt/Runtime/Internal.h"

#include <pthread.h>

using namespace qopt_runtime;

/// Calls hold it as readers, and a fork as the writer. New calls wait for a
/// fork, which a busy server would else put off forever.
static constexpr pthread_rwlock_t unlocked =
    PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static pthread_rwlock_t lock = unlocked;
static thread_local unsigned depth = 0;

[[gnu::constructor]] static void registerForkHandlers() {
  // The child's thread has a new id, so it cannot unlock as the owner.
  pthread_atfork([] { pthread_rwlock_wrlock(&lock); },
                 [] { pthread_rwlock_unlock(&lock); }, [] { lock = unlocked; });
}

ForkDelay::ForkDelay() {
  if (depth++ == 0)
    pthread_rwlock_rdlock(&lock);
}

ForkDelay::~ForkDelay() {
  if (--depth == 0)
    pthread_rwlock_unlock(&lock);
}
