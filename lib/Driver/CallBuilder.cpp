//===- CallBuilder.cpp - Calls of C functions from lowered IR -------------===//

#include "CallBuilder.h"

#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace mlir::qopt;

MemRefType CallBuilder::getBufferType(Type tensor) {
  auto type = cast<ShapedType>(tensor);
  return MemRefType::get(type.getShape(), type.getElementType());
}

Value CallBuilder::toBuffer(ImplicitLocOpBuilder &b, Value tensor) {
  // Upstream would take a slice with dynamic strides to be contiguous.
  if (auto type = cast<RankedTensorType>(tensor.getType());
      !type.hasStaticShape())
    tensor = bufferization::AllocTensorOp::create(b, type, ValueRange(),
                                                  /*copy=*/tensor);
  return bufferization::ToBufferOp::create(b, getBufferType(tensor.getType()),
                                           tensor,
                                           /*read_only=*/true);
}

memref::GlobalOp CallBuilder::createBytes(const Twine &name, StringRef bytes) {
  OpBuilder b(module.getContext());
  auto type =
      RankedTensorType::get(static_cast<int64_t>(bytes.size()), b.getI8Type());
  auto global = memref::GlobalOp::create(
      b, module.getLoc(), name.str(), b.getStringAttr("private"),
      getBufferType(type), createElements(type, {bytes.data(), bytes.size()}),
      /*constant=*/true,
      /*alignment=*/b.getI64IntegerAttr(64));
  symbols.insert(global);
  return global;
}

ValueRange CallBuilder::call(ImplicitLocOpBuilder &b, StringRef name,
                             ValueRange operands, TypeRange results) {
  SmallVector<Value> arguments(operands);
  for (Value &argument : arguments)
    if (auto type = dyn_cast<MemRefType>(argument.getType()))
      argument = memref::CastOp::create(
          b, UnrankedMemRefType::get(type.getElementType(), {}), argument);
  if (!symbols.lookup(name)) {
    auto declaration = func::FuncOp::create(
        module.getLoc(), name,
        b.getFunctionType(ValueRange(arguments).getTypes(), results));
    declaration.setPrivate();
    symbols.insert(declaration);
  }
  return func::CallOp::create(b, name, results, arguments).getResults();
}

void CallBuilder::callOrAbort(ImplicitLocOpBuilder &b, StringRef name,
                              ValueRange operands, StringRef message) {
  cf::AssertOp::create(b, call(b, name, operands, b.getI1Type()).front(),
                       message);
}
