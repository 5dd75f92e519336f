// Continues a prompt with the likeliest tokens of a saved generator, for a
// batch of one, and prints them.
//
//   cc generate.c -Iinclude -Llib -Wl,-rpath,$PWD/lib -lQoptRuntime -o generate
//   ./generate saved/ <most new tokens> <end token> <token of the prompt>...

#include <qopt/Runtime/Runtime.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void check(bool holds, const char *problem) {
  if (!holds) {
    fprintf(stderr, "error: %s\n", problem ? problem : qoptLastError());
    exit(1);
  }
}

static int64_t parse(const char *text) {
  char *end;
  int64_t number = strtoll(text, &end, 10);
  check(*text && !*end, "a count or a token is no number");
  return number;
}

// Reads `token`, after `position` others, and returns the likeliest next one.
static int64_t decode(QoptContext *context, int64_t token, int64_t position) {
  const int64_t shape[] = {1, 1};
  QoptTensor inputs[] = {{NULL, QoptInt64, 2, shape, &token},
                         {NULL, QoptInt64, 0, NULL, &position}};
  QoptTensor logits;
  check(qoptRun(context, inputs, 2, &logits, 1), NULL);
  const float *scores = logits.data;
  int64_t best = 0;
  for (int64_t i = 1; i < logits.shape[1]; ++i)
    if (scores[i] > scores[best])
      best = i;
  return best;
}

int main(int argc, char **argv) {
  check(argc > 4, "expected <saved> <most new tokens> <end token> <token>...");
  QoptModel *model = qoptModelLoad(argv[1]);
  check(model, NULL);
  check(!qoptEntryName(model, 1), "this program takes no model with an encoder");
  QoptContext *context = qoptContextCreate(model, /*threads=*/0);
  check(context && qoptSelectEntry(context, "decode"), NULL);

  int64_t count = parse(argv[2]), end = parse(argv[3]), position = 0, next = 0;
  for (int i = 4; i < argc; ++i)
    next = decode(context, parse(argv[i]), position++);
  while (count-- > 0 && next != end) {
    printf("%" PRId64 "\n", next);
    if (count > 0)
      next = decode(context, next, position++);
  }

  qoptContextFree(context);
  qoptModelFree(model);
  return 0;
}
