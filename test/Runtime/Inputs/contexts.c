// Runs a saved model of a 2 x n x 32 input in several contexts at once. It fails
// if they disagree, or if a run at known sizes allocates.

#include <qopt/Runtime/Runtime.h>

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);

static long allocations;

static void *counted(void *block) {
  __atomic_fetch_add(&allocations, 1, __ATOMIC_RELAXED);
  return block;
}

void *malloc(size_t size) { return counted(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }
void *realloc(void *old, size_t size) { return counted(__libc_realloc(old, size)); }

int posix_memalign(void **block, size_t alignment, size_t size) {
  *block = counted(__libc_memalign(alignment, size));
  return *block ? 0 : ENOMEM;
}

enum { maxLength = 64, row = 2 * 32, numThreads = 3 };

static QoptModel *model;
static float values[maxLength * row], results[numThreads][maxLength * row];

static void check(bool holds, const char *problem) {
  if (!holds) {
    fprintf(stderr, "%s\n", problem ? problem : qoptLastError());
    exit(1);
  }
}

static const void *run(QoptContext *context, int64_t length) {
  int64_t shape[] = {2, length, 32};
  QoptTensor input = {NULL, QoptFloat32, 3, shape, values}, output;
  check(qoptRun(context, &input, 1, &output, 1), NULL);
  return output.data;
}

static void *runEveryLength(void *result) {
  QoptContext *context = qoptContextCreate(model, 2);
  check(context, NULL);
  for (int64_t length = 1; length <= maxLength; ++length)
    memcpy(result, run(context, length), length * row * sizeof(float));
  qoptContextFree(context);
  return NULL;
}

int main(int argc, char **argv) {
  check((model = qoptModelLoad(argv[argc - 1])), NULL);
  for (int i = 0; i < maxLength * row; ++i)
    values[i] = (float)(i * 37 % 101) / 50 - 1;

  pthread_t threads[numThreads];
  for (int i = 0; i < numThreads; ++i)
    check(!pthread_create(&threads[i], NULL, runEveryLength, results[i]), "no thread");
  for (int i = 0; i < numThreads; ++i) {
    pthread_join(threads[i], NULL);
    check(!memcmp(results[i], results[0], sizeof(results[0])), "the contexts disagree");
  }

  QoptContext *context = qoptContextCreate(model, 2);
  run(context, 9);
  run(context, maxLength);
  long before = allocations;
  check(before > 0, "allocations are not counted");
  for (int i = 0; i < 10; ++i)
    run(context, i % 2 ? 9 : maxLength);
  check(allocations == before, "a steady run allocated");
  return 0;
}
