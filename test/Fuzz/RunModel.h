//===- RunModel.h - Run a model that a fuzzer has made --------------------===//

#ifndef QOPT_TEST_FUZZ_RUNMODEL_H
#define QOPT_TEST_FUZZ_RUNMODEL_H

#include "Runtime/Core/Model.h"

/// Runs the model on zeros, at its example sizes and at other ones. It leaves
/// out sizes that would merely take long, and throws what the runtime does.
void runModel(const std::shared_ptr<const qopt_runtime::Model> &model);

#endif // QOPT_TEST_FUZZ_RUNMODEL_H
