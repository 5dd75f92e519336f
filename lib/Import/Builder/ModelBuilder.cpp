//===- ModelBuilder.cpp - Build a model for a front end -------------------===//

#include "qopt/Import/ModelBuilder.h"

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IntegerSet.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::qopt;
using nn::NNDialect;

ModelBuilder::ModelBuilder(ModuleOp module)
    : module(module), builder(OpBuilder::atBlockEnd(module.getBody())) {
  module.getContext()
      ->loadDialect<arith::ArithDialect, func::FuncDialect, math::MathDialect,
                    ml_program::MLProgramDialect, NNDialect,
                    quant_pattern::QuantPatternDialect, scf::SCFDialect,
                    tensor::TensorDialect>();
}

void ModelBuilder::beginEntry(StringRef name, bool isMarked) {
  builder.setInsertionPointToEnd(module.getBody());
  entry = func::FuncOp::create(builder, builder.getUnknownLoc(), name,
                               builder.getFunctionType({}, {}));
  if (isMarked)
    entry->setAttr(NNDialect::EntryAttrHelper::getNameStr(),
                   builder.getUnitAttr());
  builder.setInsertionPointToStart(entry.addEntryBlock());
  inputAttributes.clear();
}

Location ModelBuilder::getLocation(StringRef name) {
  if (name.empty())
    return builder.getUnknownLoc();
  return NameLoc::get(builder.getStringAttr(name));
}

void ModelBuilder::setSymbols(ArrayRef<nn::SymbolAttr> symbols) {
  module->setAttr(NNDialect::SymbolsAttrHelper::getNameStr(),
                  builder.getArrayAttr(llvm::to_vector_of<Attribute>(symbols)));
}

void ModelBuilder::setConditions(ArrayRef<Condition> conditions) {
  // Other passes fold equal constraints, which would separate them from their
  // texts.
  DenseSet<std::pair<AffineExpr, unsigned>> seen;
  SmallVector<AffineExpr> expressions;
  SmallVector<bool> flags;
  SmallVector<StringRef> texts;
  for (const auto &[expression, isEquality, text] : conditions) {
    if (!seen.insert({expression, isEquality}).second)
      continue;
    expressions.push_back(expression);
    flags.push_back(isEquality);
    texts.push_back(text);
  }
  StringRef set = NNDialect::ConditionsAttrHelper::getNameStr();
  StringRef words = NNDialect::ConditionTextsAttrHelper::getNameStr();
  if (expressions.empty()) {
    module->removeAttr(set);
    module->removeAttr(words);
    return;
  }
  module->setAttr(
      set, IntegerSetAttr::get(IntegerSet::get(0, nn::getSymbols(module).size(),
                                               expressions, flags)));
  module->setAttr(words, builder.getStrArrayAttr(texts));
}

void ModelBuilder::setSource(StringRef fingerprint) {
  module->setAttr(NNDialect::SourceAttrHelper::getNameStr(),
                  builder.getStringAttr(fingerprint));
}

DictionaryAttr ModelBuilder::describeTensor(StringRef name, Bytes bytes) {
  NamedAttrList attributes;
  if (!name.empty())
    attributes.set(NNDialect::NameAttrHelper::getNameStr(),
                   builder.getStringAttr(name));
  if (bytes != Bytes::Signed)
    attributes.set(bytes == Bytes::Booleans
                       ? NNDialect::BooleanAttrHelper::getNameStr()
                       : NNDialect::IsUnsignedAttrHelper::getNameStr(),
                   builder.getUnitAttr());
  return attributes.getDictionary(builder.getContext());
}

Value ModelBuilder::addInput(RankedTensorType type, StringRef name,
                             Bytes bytes) {
  inputAttributes.push_back(describeTensor(name, bytes));
  return entry.front().addArgument(type, getLocation(name));
}

Value ModelBuilder::addConstant(TypedAttr value, StringRef name) {
  return arith::ConstantOp::create(builder, getLocation(name), value);
}

Value ModelBuilder::copyConstant(Value constant) {
  return builder.clone(*constant.getDefiningOp())->getResult(0);
}

void ModelBuilder::setSize(StringRef layer, unsigned symbol, Value count) {
  nn::SetSizeOp::create(builder, getLocation(layer), symbol, count);
}

Value ModelBuilder::addSize(Size size) {
  return nn::createSize(builder, builder.getUnknownLoc(), size);
}

static SymbolRefAttr getStateSymbol(MLIRContext *context, StringRef name) {
  return SymbolRefAttr::get(context, ("state." + name).str());
}

Value ModelBuilder::addState(ElementsAttr initial, StringRef name) {
  SymbolRefAttr symbol = getStateSymbol(builder.getContext(), name);
  OpBuilder outside(entry);
  if (states.insert(symbol).second)
    ml_program::GlobalOp::create(outside, getLocation(name),
                                 symbol.getRootReference().getValue(),
                                 initial.getType(), /*is_mutable=*/true,
                                 initial, builder.getStringAttr("private"));
  return ml_program::GlobalLoadOp::create(builder, getLocation(name),
                                          initial.getType(), symbol);
}

void ModelBuilder::storeState(StringRef name, Value value) {
  ml_program::GlobalStoreOp::create(builder, getLocation(name),
                                    getStateSymbol(builder.getContext(), name),
                                    value);
}

llvm::Expected<Operation *>
ModelBuilder::addOp(StringRef name, ValueRange operands,
                    ArrayRef<NamedAttribute> attributes, TypeRange types,
                    nn::OriginAttr origin) {
  OperationState state(getLocation(origin ? origin.getName().getValue() : ""),
                       name, operands, types, attributes);
  if (!state.name.isRegistered())
    return makeError("there is no op {0}", name);
  if (origin)
    state.addAttribute("origin", origin);
  Operation *op = builder.create(state);
  if (llvm::Error error = captureDiagnostics(builder.getContext(), [&] {
        return verify(op, /*verifyRecursively=*/false);
      })) {
    op->erase();
    return error;
  }
  return op;
}

Value ModelBuilder::extractCondition(Value condition) {
  ImplicitLocOpBuilder b(condition.getLoc(), builder);
  return arith::CmpIOp::create(
      b, arith::CmpIPredicate::ne,
      tensor::ExtractOp::create(b, condition, ValueRange()),
      arith::ConstantIntOp::create(b, 0, 8));
}

void ModelBuilder::beginIf(Value condition, TypeRange results) {
  auto op = scf::IfOp::create(builder, builder.getUnknownLoc(), results,
                              extractCondition(condition));
  builder.createBlock(&op.getThenRegion());
}

SmallVector<Value> ModelBuilder::beginFor(Size count, ValueRange carried) {
  Location loc = builder.getUnknownLoc();
  Value zero = addSize(0), end = addSize(count), one = addSize(1);
  auto op = scf::ForOp::create(builder, loc, zero, end, one, carried,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  builder.setInsertionPointToStart(op.getBody());
  Type i64 = builder.getI64Type();
  SmallVector<Value> arguments{nn::FillOp::create(
      builder, loc, RankedTensorType::get({}, i64),
      arith::IndexCastOp::create(builder, loc, i64, op.getInductionVar()),
      /*origin=*/nullptr)};
  llvm::append_range(arguments, op.getRegionIterArgs());
  return arguments;
}

static SmallVector<Value> enterBlock(OpBuilder &builder, Region &region,
                                     TypeRange types) {
  return llvm::to_vector_of<Value>(
      builder
          .createBlock(
              &region, {}, types,
              SmallVector<Location>(types.size(), builder.getUnknownLoc()))
          ->getArguments());
}

SmallVector<Value> ModelBuilder::beginWhile(ValueRange carried) {
  auto op = scf::WhileOp::create(builder, builder.getUnknownLoc(),
                                 carried.getTypes(), carried);
  return enterBlock(builder, op.getBefore(), carried.getTypes());
}

SmallVector<Value> ModelBuilder::endRegion(ValueRange results) {
  Location loc = builder.getUnknownLoc();
  Block *block = builder.getBlock();
  Operation *op = block->getParentOp();
  if (auto loop = dyn_cast<scf::WhileOp>(op); loop && loop.getAfter().empty()) {
    scf::ConditionOp::create(builder, loc, extractCondition(results.front()),
                             block->getArguments());
    return enterBlock(builder, loop.getAfter(), loop.getResultTypes());
  }
  // Equal sizes may be written in different ways.
  SmallVector<Value> yielded(results);
  for (auto [value, type] : llvm::zip(yielded, op->getResultTypes()))
    if (value.getType() != type)
      value = tensor::CastOp::create(builder, loc, type, value);
  scf::YieldOp::create(builder, loc, yielded);
  if (auto branch = dyn_cast<scf::IfOp>(op);
      branch && branch.getElseRegion().empty())
    return enterBlock(builder, branch.getElseRegion(), {});
  builder.setInsertionPointAfter(op);
  return op->getResults();
}

Value ModelBuilder::setOwner(Value constant, nn::OriginAttr owner) {
  if (!matchConstant(constant))
    return constant;
  Operation *copy = builder.clone(*constant.getDefiningOp());
  nn::setOrigin(copy, owner);
  return copy->getResult(0);
}

void ModelBuilder::checkIndices(StringRef layer, Value indices, Value table,
                                size_t dim, bool wraps) {
  Sizes sizes = getSizes(table);
  nn::CheckIndicesOp::create(builder, getLocation(layer), layer, indices,
                             addSize(dim < sizes.size() ? sizes[dim] : 1),
                             wraps);
}

void ModelBuilder::checkHolds(StringRef layer, Value truth, StringRef message) {
  nn::CheckRangeOp::create(builder, getLocation(layer), layer, truth,
                           APFloat(1.0f), APFloat(1.0f),
                           builder.getStringAttr(message));
}

void ModelBuilder::finish(ArrayRef<Output> outputs,
                          const std::map<int64_t, Value> &written) {
  SmallVector<Value> results;
  SmallVector<DictionaryAttr> attributes;
  for (const auto &[value, name, bytes] : outputs) {
    results.push_back(value);
    attributes.push_back(describeTensor(name, bytes));
  }
  for (auto [input, value] : written) {
    results.push_back(value);
    attributes.push_back(builder.getDictionaryAttr(
        builder.getNamedAttr(NNDialect::WrittenInputAttrHelper::getNameStr(),
                             builder.getI64IntegerAttr(input))));
  }
  func::ReturnOp::create(builder, builder.getUnknownLoc(), results);
  entry.setType(builder.getFunctionType(entry.front().getArgumentTypes(),
                                        ValueRange(results).getTypes()));
  entry.setAllArgAttrs(inputAttributes);
  entry.setAllResultAttrs(attributes);
}
