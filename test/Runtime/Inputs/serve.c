// Runs saved models for the process at the other end of its pipes.
//
// A request is a command and its operands. The answer is an error message,
// empty on success, and then any results. A number has 64 bits, and bytes come
// after their count. A tensor is its sizes and its elements, each as bytes;
// a result has the name of its type before them.

#include <qopt/Runtime/Runtime.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { Load, Reset, Run, MaxTensors = 256 };

static QoptModel *model;
static QoptContext *context;

static void *readInto(void *to, size_t size) {
  if (fread(to, 1, size, stdin) != size)
    exit(0);
  return to;
}

static int64_t readNumber(void) {
  int64_t number;
  readInto(&number, sizeof(number));
  return number;
}

static char *readBytes(void) {
  size_t size = readNumber();
  return readInto(calloc(size + 1, 1), size);
}

static void writeNumber(int64_t number) {
  fwrite(&number, sizeof(number), 1, stdout);
}

static void writeBytes(const void *bytes, size_t size) {
  writeNumber(size);
  fwrite(bytes, 1, size, stdout);
}

static bool answer(bool succeeded) {
  const char *error = succeeded ? "" : qoptLastError();
  writeBytes(error, strlen(error));
  return succeeded;
}

static void writeTensor(const QoptTensor *tensor) {
  const char *type = qoptTypeName(tensor->type);
  writeBytes(type, strlen(type));
  writeBytes(tensor->shape, tensor->rank * sizeof(int64_t));
  writeBytes(tensor->data, qoptByteSize(tensor));
}

static void load(void) {
  char *folder = readBytes();
  size_t threads = readNumber();
  qoptContextFree(context);
  qoptModelFree(model);
  model = qoptModelLoad(folder);
  context = model ? qoptContextCreate(model, threads) : NULL;
  answer(context);
  free(folder);
}

static void run(void) {
  const char *name = qoptEntryName(model, readNumber());
  QoptModel *entry = qoptModelEntry(model, name);
  size_t numInputs = qoptNumInputs(entry), numOutputs = qoptNumOutputs(entry);
  QoptTensor inputs[MaxTensors], outputs[MaxTensors];
  if (numInputs > MaxTensors || numOutputs > MaxTensors)
    abort();
  for (size_t i = 0; i < numInputs; ++i) {
    inputs[i] = *qoptGetInput(entry, i);
    inputs[i].shape = (const int64_t *)readBytes();
    inputs[i].data = readBytes();
  }
  if (answer(qoptSelectEntry(context, name) &&
             qoptRun(context, inputs, numInputs, outputs, numOutputs))) {
    size_t written = 0;
    for (size_t i = 0; i < numInputs; ++i)
      written += qoptWritesInput(entry, i);
    writeNumber(numOutputs + written);
    for (size_t i = 0; i < numOutputs; ++i)
      writeTensor(&outputs[i]);
    for (size_t i = 0; i < numInputs; ++i) {
      QoptTensor changed = inputs[i];
      if (!qoptWritesInput(entry, i))
        continue;
      changed.data = qoptGetWrittenInput(context, i);
      writeTensor(&changed);
    }
  }
  for (size_t i = 0; i < numInputs; ++i) {
    free((void *)inputs[i].shape);
    free((void *)inputs[i].data);
  }
  qoptModelFree(entry);
}

int main(void) {
  while (true) {
    int64_t command = readNumber();
    if (command == Load)
      load();
    else if (command == Reset)
      answer(qoptReset(context));
    else
      run();
    fflush(stdout);
  }
}
