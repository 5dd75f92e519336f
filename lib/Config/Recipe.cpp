//===- Recipe.cpp - How ops are to be quantized ---------------------------===//

#include "qopt/Config/Recipe.h"

#include "qopt/Support/Error.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

llvm::Expected<Recipe> Recipe::get(StringRef name, MLIRContext *context) {
  if (name == "fp32")
    return Recipe(std::nullopt);
  if (name == "int8-static")
    return Recipe(QConfig{
        {StorageAttr::get(context, StorageKind::I8), ObserverMethod::Histogram,
         QuantSpec::Granularity::Tensor, /*symmetric=*/false},
        {StorageAttr::get(context, StorageKind::I8, -127, 127),
         ObserverMethod::MinMax, QuantSpec::Granularity::Channel,
         /*symmetric=*/true}});
  return makeError("unknown recipe '{0}'; the recipes are 'int8-static' and "
                   "'fp32'",
                   name);
}
