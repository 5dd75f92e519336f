// Runs a saved classifier on one input, and prints the likeliest class.
//
//   cc classify.c -Iinclude -Llib -Wl,-rpath,$PWD/lib -lQoptRuntime -o classify
//   ./classify saved/ input.bin
//
// The input file holds the elements alone, as NumPy's `tofile` writes them. A
// dynamic size is taken to be 1.

#include <qopt/Runtime/Runtime.h>

#include <stdio.h>
#include <stdlib.h>

enum { maxRank = 8 };

static void check(bool holds, const char *problem) {
  if (!holds) {
    fprintf(stderr, "error: %s\n", problem ? problem : qoptLastError());
    exit(1);
  }
}

static void *readExactly(const char *path, size_t size) {
  FILE *file = fopen(path, "rb");
  void *data = malloc(size);
  check(file && data, "cannot read the input");
  check(fread(data, 1, size, file) == size && fgetc(file) == EOF,
        "the input does not have the size that the model takes");
  fclose(file);
  return data;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s <saved model> <input file>\n", argv[0]);
    return 2;
  }
  QoptModel *model = qoptModelLoad(argv[1]);
  check(model, NULL);
  check(qoptNumInputs(model) == 1 && qoptNumOutputs(model) == 1 &&
            qoptGetInput(model, 0)->rank <= maxRank &&
            qoptGetOutput(model, 0)->type == QoptFloat32,
        "the model must take one tensor, and give one of floats");
  QoptContext *context = qoptContextCreate(model, /*threads=*/0);
  check(context, NULL);

  QoptTensor input = *qoptGetInput(model, 0), logits;
  int64_t shape[maxRank];
  for (size_t dim = 0; dim < input.rank; ++dim)
    shape[dim] = input.shape[dim] < 0 ? 1 : input.shape[dim];
  input.shape = shape;
  void *data = readExactly(argv[2], qoptByteSize(&input));
  input.data = data;
  check(qoptRun(context, &input, 1, &logits, 1), NULL);

  const float *scores = logits.data;
  size_t best = 0;
  for (size_t i = 1; i < qoptByteSize(&logits) / sizeof(float); ++i)
    if (scores[i] > scores[best])
      best = i;
  printf("class %zu\n", best);

  free(data);
  qoptContextFree(context);
  qoptModelFree(model);
  return 0;
}
