//===- FuzzOnnx.cpp - Fuzz the importer of ONNX files ---------------------===//

#include "ScratchFile.h"

#include "qopt/Import/Onnx.h"

#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::qopt;

static SmallVector<onnx::Example> makeExamples(ArrayRef<onnx::Port> inputs) {
  SmallVector<onnx::Example> examples(inputs.size());
  for (auto [port, example] : llvm::zip_equal(inputs, examples))
    if (port.shape)
      for (const onnx::Port::Dimension &dim : *port.shape)
        example.shape.push_back(ShapedType::isStatic(dim.size) ? dim.size : 3);
  return examples;
}

/// A file is refused, or gives valid IR.
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static const ScratchFile given;
  given.write({data, size});
  MLIRContext context(MLIRContext::Threading::DISABLED);
  auto model = llvm::expectedToOptional(
      onnx::Model::read(given.path, &context, /*mapsData=*/true));
  if (!model)
    return 0;
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  if (llvm::expectedToOptional(
          model->import(*module, makeExamples(model->getInputs()))))
    expect(succeeded(verify(*module)), "the IR is not valid");
  return 0;
}
