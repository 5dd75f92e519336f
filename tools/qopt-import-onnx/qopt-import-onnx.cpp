//===- qopt-import-onnx.cpp - From ONNX to nn -----------------------------===//

#include "../qopt-run/RunTool.h"

#include "qopt/Import/Onnx.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Suggest.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qopt;
namespace cl = llvm::cl;

static cl::OptionCategory category("qopt-import-onnx options");
static cl::opt<std::string> modelPath(cl::Positional, cl::desc("<model.onnx>"),
                                      cl::cat(category));
static cl::opt<std::string> outputPath(
    "o", cl::init("-"), cl::value_desc("file"), cl::cat(category),
    cl::desc("Where to write: bytecode to a .mlirbc file, and else text"));
static cl::list<std::string> shapes(
    "example-shape", cl::value_desc("input=2x3"), cl::cat(category),
    cl::desc("A typical shape of an input; give one for each that is dynamic"));
static cl::opt<bool> listsOps("list-ops", cl::cat(category),
                              cl::desc("Print the ops that can be imported"));

static constexpr const char *overview =
    R"(Turns an ONNX file into the nn dialect.

  qopt-import-onnx model.onnx -o model.mlirbc
)";

static llvm::Expected<SmallVector<onnx::Example>>
readExamples(ArrayRef<onnx::Port> inputs) {
  SmallVector<onnx::Example> examples(shapes.empty() ? 0 : inputs.size());
  std::vector<bool> isGiven(inputs.size());
  auto names = llvm::map_to_vector(
      inputs, [](const onnx::Port &port) { return StringRef(port.name); });
  for (StringRef argument : shapes) {
    auto [name, text] = argument.rsplit('=');
    size_t index = llvm::find(names, name) - names.begin();
    if (index == names.size())
      return makeError("{0}", describeUnknown("input", name, names));
    isGiven[index] = true;
    examples[index] = {};
    for (StringRef part : llvm::split(text, 'x'))
      if (uint32_t size = 0; !part.getAsInteger(10, size))
        examples[index].shape.push_back(size);
      else if (!text.empty())
        return makeError("'{0}' is no shape such as 2x3", text);
  }
  for (auto [port, example, hasShape] : llvm::zip(inputs, examples, isGiven)) {
    if (hasShape)
      continue;
    if (port.shape)
      for (const onnx::Port::Dimension &dim : *port.shape)
        example.shape.push_back(dim.size);
    if (!port.shape || ShapedType::isDynamicShape(example.shape))
      return makeError("input '{0}' needs an --example-shape too", port.name);
  }
  return examples;
}

static llvm::Error run() {
  if (listsOps) {
    onnx::describeOps(llvm::outs());
    return llvm::Error::success();
  }
  if (modelPath.empty())
    return makeError("name an ONNX file; see --help");
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  auto model = onnx::Model::read(modelPath, &context, /*mapsData=*/true);
  if (!model)
    return model.takeError();
  auto examples = readExamples(model->getInputs());
  if (!examples)
    return examples.takeError();
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  if (llvm::Error error = model->import(*module, *examples).takeError())
    return error;
  if (outputPath == "-") {
    module->print(llvm::outs());
    return llvm::Error::success();
  }
  return writeFile(outputPath, [&](raw_ostream &os) {
    return captureDiagnostics(&context, [&] {
      if (StringRef(outputPath).ends_with(".mlirbc"))
        return writeBytecodeToFile(*module, os);
      module->print(os);
      return success();
    });
  });
}

int main(int argc, char **argv) {
  return runTool(argc, argv, "qopt-import-onnx", overview, category, run);
}
