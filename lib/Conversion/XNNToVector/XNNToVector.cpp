//===- XNNToVector.cpp - Elementwise nodes as one kernel ------------------===//

#include "qopt/Conversion/XNNToVector.h"

#include "Formulas.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

/// Several vectors of floats, which hide each other's latency and fill one of
/// bytes.
static constexpr int64_t elementsAtATime = 32;
static constexpr int64_t maxInterleavedChannels = 4;

Value xnn::getViewSource(Value value) {
  while (
      isa_and_present<quant::StorageCastOp, ReshapeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

static bool hasStaticRows(Value value) {
  return !getShape(value).empty() && getSizes(value).back().isStatic();
}

bool xnn::canVectorize(Operation *node) {
  // For a function of bytes, XNNPACK has a table.
  return node->hasTrait<AnyLayout>() && hasStaticRows(node->getResult(0)) &&
         (!isa<UnaryOp>(node) ||
          getElementTypeOrSelf(node->getResult(0)).isF32());
}

bool xnn::haveSameRows(Value lhs, Value rhs) {
  return hasStaticRows(lhs) && hasStaticRows(rhs) &&
         getShape(lhs).back() == getShape(rhs).back() &&
         countElements(getSizes(lhs)) == countElements(getSizes(rhs));
}

bool xnn::isSharedRow(Value operand, Value result) {
  return hasStaticRows(operand) && hasStaticRows(result) &&
         getShape(operand).back() == getShape(result).back() &&
         countElements(getSizes(operand)) == getShape(result).back();
}

bool xnn::isInterleaving(Operation *node) {
  auto transpose = dyn_cast<TransposeOp>(node);
  return transpose &&
         transpose.getPermutation() == ArrayRef<int64_t>{0, 2, 3, 1} &&
         hasStaticRows(transpose.getInput()) && hasStaticRows(transpose) &&
         getShape(transpose).back() <= maxInterleavedChannels;
}

static Type getStoredType(Value value) {
  Type type = getElementTypeOrSelf(value);
  return type.isF32() ? type : IntegerType::get(type.getContext(), 8);
}

namespace {
class KernelBuilder {
public:
  KernelBuilder(VectorKernel &kernel, ArrayRef<Operation *> nodes,
                ArrayRef<Value> results, Value first);

  void build();

private:
  using Vectors = DenseMap<Value, Value>;

  Value index(Size size) { return nn::createSize(b, b.getLoc(), size); }
  Value add(Value x, Value y) { return b.createOrFold<arith::AddIOp>(x, y); }
  Value mul(Value x, Size y) {
    return b.createOrFold<arith::MulIOp>(x, index(y));
  }
  Value flatten(Value buffer, Value size);
  Value getNumber(float number, size_t &place);
  Value locateRow(Value operand, Value result, Value row);
  Value load(Value operand, Value result, Value row, Value column,
             int64_t lanes);
  Vectors compute(Value row, Value column, int64_t lanes);
  void interleave(Value line, Value column, int64_t lanes);
  void finishChunk(Value task, Value column, int64_t lanes);

  VectorKernel &kernel;
  ArrayRef<Operation *> nodes;
  ArrayRef<Value> results;
  ImplicitLocOpBuilder b;
  /// The last node, if that interleaves.
  TransposeOp transpose;
  /// Of a row.
  int64_t width;
  /// The length of the short rows that it joins, if operands repeat with those.
  int64_t period = 1;
  DenseMap<Value, Value> buffers;
  Value numbers;
};
} // namespace

static bool isBroadcast(Value operand, Value result) {
  return countElements(getSizes(operand)) != countElements(getSizes(result));
}

KernelBuilder::KernelBuilder(VectorKernel &kernel, ArrayRef<Operation *> all,
                             ArrayRef<Value> results, Value first)
    : kernel(kernel), nodes(all), results(results),
      b(all.back()->getLoc(), all.back()->getContext()),
      transpose(dyn_cast<TransposeOp>(all.back())) {
  if (first)
    kernel.inputs.insert(first);
  bool keepsRows = first || transpose;
  for (Operation *node : nodes) {
    for (Value operand : node->getOperands()) {
      if (Value source = getViewSource(operand);
          !llvm::is_contained(nodes, source.getDefiningOp()))
        kernel.inputs.insert(source);
      Value result = node->getResult(0);
      if (!isBroadcast(operand, result) ||
          countElements(getSizes(operand)) == 1)
        continue;
      if (isSharedRow(operand, result) &&
          getShape(result).back() <= maxInterleavedChannels)
        period = getShape(result).back();
      else
        keepsRows = true;
    }
  }

  Sizes rows = getSizes(transpose ? transpose->getOperand(0)
                                  : nodes.front()->getResult(0));
  width = rows.pop_back_val().getDim();
  while (!keepsRows && width < elementsAtATime && !rows.empty() &&
         rows.back().isStatic())
    width *= rows.pop_back_val().getDim();
  kernel.elementsOfTask = width;
  if (transpose) {
    nodes = nodes.drop_back();
    kernel.elementsOfTask *= std::exchange(rows[1], 1).getDim();
  }
  kernel.tasks = countElements(rows);
}

/// A kernel gets only addresses.
Value KernelBuilder::flatten(Value buffer, Value size) {
  return memref::ReinterpretCastOp::create(
      b, MemRefType::get(ShapedType::kDynamic, getElementTypeOrSelf(buffer)),
      buffer, OpFoldResult(b.getIndexAttr(0)), ArrayRef<OpFoldResult>{size},
      ArrayRef<OpFoldResult>{b.getIndexAttr(1)});
}

/// Each chunk asks for the same numbers in the same order.
Value KernelBuilder::getNumber(float number, size_t &place) {
  if (place == kernel.numbers.size())
    kernel.numbers.push_back(number);
  return memref::LoadOp::create(b, numbers,
                                index(static_cast<int64_t>(place++)));
}

/// Where the part of `operand` starts that broadcasts to a row of `result`.
Value KernelBuilder::locateRow(Value operand, Value result, Value row) {
  if (!isBroadcast(operand, result))
    return mul(row, width);
  Sizes own = getSizes(operand), whole = getSizes(result);
  own.insert(own.begin(), whole.size() - own.size(), 1);
  Value start = index(0);
  for (size_t dim = 0; dim + 1 < own.size(); ++dim) {
    if (own[dim] == 1)
      continue;
    Size inner = countElements(ArrayRef(whole).drop_front(dim + 1).drop_back());
    Value place = arith::RemUIOp::create(
        b, arith::DivUIOp::create(b, row, index(inner)), index(own[dim]));
    start = add(start,
                mul(place, countElements(ArrayRef(own).drop_front(dim + 1))));
  }
  return start;
}

Value KernelBuilder::load(Value operand, Value result, Value row, Value column,
                          int64_t lanes) {
  Value buffer = buffers.at(getViewSource(operand)),
        start = locateRow(operand, result, row);
  auto type = VectorType::get(lanes, getStoredType(operand));
  if (period != 1 && isBroadcast(operand, result) &&
      isSharedRow(operand, result)) {
    Value once = vector::LoadOp::create(
        b, VectorType::get(period, type.getElementType()), buffer, start);
    return vector::ShuffleOp::create(
        b, once, once, llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) {
          return i % period;
        }));
  }
  if (!isBroadcast(operand, result) ||
      (!getShape(operand).empty() && getShape(operand).back() != 1))
    return vector::LoadOp::create(b, type, buffer, add(start, column));
  return vector::BroadcastOp::create(b, type,
                                     memref::LoadOp::create(b, buffer, start));
}

KernelBuilder::Vectors KernelBuilder::compute(Value row, Value column,
                                              int64_t lanes) {
  size_t place = 0;
  auto getNext = [&](float number) { return getNumber(number, place); };
  Formulas formulas(b, lanes, getNext);
  Vectors vectors;
  for (Operation *node : nodes) {
    Value result = node->getResult(0);
    auto operands =
        llvm::map_to_vector(node->getOperands(), [&](Value operand) {
          Value known = vectors.lookup(getViewSource(operand));
          return known ? known : load(operand, result, row, column, lanes);
        });
    vectors[result] = formulas.compute(node, operands);
  }
  return vectors;
}

/// `line` counts the lines of all images.
void KernelBuilder::interleave(Value line, Value column, int64_t lanes) {
  Sizes sizes = getSizes(transpose.getInput());
  int64_t channels = sizes[1].getDim();
  Value image = arith::DivUIOp::create(b, line, index(sizes[2]));
  Value row = add(line, mul(image, sizes[2] * (channels - 1))), joined;
  for (int64_t channel : llvm::seq(channels)) {
    Value own = add(row, index(sizes[2] * channel)),
          input = transpose.getInput();
    Value next = nodes.empty()
                     ? load(input, input, own, column, lanes)
                     : compute(own, column, lanes).at(getViewSource(input));
    joined = joined ? vector::ShuffleOp::create(
                          b, joined, next,
                          llvm::to_vector(llvm::seq((channel + 1) * lanes)))
                    : next;
  }
  auto order = llvm::map_to_vector(llvm::seq(channels * lanes), [&](int64_t i) {
    return i % channels * lanes + i / channels;
  });
  vector::StoreOp::create(
      b, vector::ShuffleOp::create(b, joined, joined, order),
      buffers.at(transpose), mul(add(mul(line, width), column), channels));
}

void KernelBuilder::finishChunk(Value task, Value column, int64_t lanes) {
  if (transpose)
    return interleave(task, column, lanes);
  Vectors vectors = compute(task, column, lanes);
  for (Value result : results)
    vector::StoreOp::create(b, vectors.at(result), buffers.at(result),
                            add(mul(task, width), column));
}

void KernelBuilder::build() {
  SmallVector<Value> values = llvm::to_vector(kernel.inputs);
  values.push_back(nullptr);
  llvm::append_range(values, results);
  auto types = llvm::map_to_vector(values, [&](Value value) -> Type {
    return MemRefType::get({}, value ? getStoredType(value) : b.getF32Type());
  });
  types.append(2, b.getIndexType());
  kernel.function =
      func::FuncOp::create(b.getLoc(), "fused", b.getFunctionType(types, {}));
  kernel.function->setPrivate();
  Block *body = kernel.function->addEntryBlock();
  b.setInsertionPointToEnd(body);
  // The function does not know how large its buffers are.
  Value size = index(INT64_MAX / 8);
  for (auto [value, argument] : llvm::zip(values, body->getArguments()))
    (value ? buffers[value] : numbers) = flatten(argument, size);

  auto loop = [&](Value begin, Value end, int64_t step,
                  function_ref<void(Value)> fill) {
    auto op = scf::ForOp::create(b, begin, end, index(step));
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(op.getBody()->getTerminator());
    fill(op.getInductionVar());
  };
  int64_t lanes = transpose     ? elementsAtATime / 2
                  : period == 3 ? elementsAtATime / 4 * period
                                : elementsAtATime,
          rest = width % lanes;
  loop(body->getArgument(values.size()), body->getArguments().back(), 1,
       [&](Value task) {
         if (width >= lanes)
           loop(index(0), index(width - rest), lanes,
                [&](Value column) { finishChunk(task, column, lanes); });
         if (rest != 0)
           finishChunk(task, index(width - rest), rest);
       });
  func::ReturnOp::create(b);
}

VectorKernel::VectorKernel(ArrayRef<Operation *> nodes, ArrayRef<Value> results,
                           Value first) {
  KernelBuilder(*this, nodes, results, first).build();
}
