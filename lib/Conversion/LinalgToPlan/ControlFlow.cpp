//===- ControlFlow.cpp - Branches and loops around steps ------------------===//
//
// The runtime gives each buffer one place, so a region cannot choose which
// buffer is its result. Each value that an op carries gets a slot instead,
// which regions copy into and out of. The ops stay in `scf` until bufferization
// is done, since that must know what repeats.
//
//===----------------------------------------------------------------------===//

#include "Stages.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/Plan/Convs.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;

static constexpr StringRef carriedMark = "plan.carried";

bool plan::isStep(Operation *op) {
  return isa<func::CallOp, nn::AttentionOp, nn::CheckIndicesOp,
             nn::CheckRangeOp, nn::SetSizeOp, quant_pattern::ObserveOp>(op) ||
         isPlanarConv(op) || isa_and_present<PlanDialect>(op->getDialect());
}

bool plan::loadsCarriedNumber(Operation *op) {
  return isa<memref::LoadOp>(op) && op->hasAttr(carriedMark);
}

void plan::carryLoadedNumbers(Block &block) {
  for (auto load : llvm::to_vector(block.getOps<memref::LoadOp>())) {
    if (loadsCarriedNumber(load))
      continue;
    ImplicitLocOpBuilder b(load.getLoc(), load);
    Value slot =
        memref::AllocOp::create(b, MemRefType::get({}, load.getType()));
    linalg::GenericOp::create(
        b, ValueRange(), slot, AffineMap::get(b.getContext()),
        ArrayRef<utils::IteratorType>(),
        [&](OpBuilder &body, Location loc, ValueRange) {
          linalg::YieldOp::create(body, loc, body.clone(*load)->getResults());
        });
    auto again = memref::LoadOp::create(b, slot);
    again->setAttr(carriedMark, b.getUnitAttr());
    load.replaceAllUsesWith(again.getResult());
    load.erase();
  }
}

/// A kernel cannot allocate, or choose between buffers. So a loop or a branch
/// that makes new tensors becomes steps too, as does one with slots already.
static bool needsOwnBuffer(Operation *op) {
  Operation *parent = op->getParentOp();
  if (isa<scf::IfOp, scf::WhileOp>(parent) &&
      llvm::any_of(parent->getResultTypes(), llvm::IsaPred<TensorType>))
    return true;
  return isa<scf::ForOp, scf::IfOp, scf::WhileOp>(parent) &&
         (isa<tensor::EmptyOp, memref::AllocOp>(op) ||
          parent->hasAttr(carriedMark));
}

/// The ops around steps, with the inner ones first.
static SmallVector<Operation *> findOpsAroundSteps(func::FuncOp host) {
  DenseSet<Operation *> around;
  SmallVector<Operation *> ops;
  host.walk([&](Operation *op) {
    if (op == host)
      return;
    if (around.contains(op))
      ops.push_back(op);
    if (plan::isStep(op) || around.contains(op) || needsOwnBuffer(op))
      around.insert(op->getParentOp());
  });
  return ops;
}

namespace {
/// Builds at the insertion point.
class Slots : public ImplicitLocOpBuilder {
public:
  explicit Slots(Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  void carry(scf::IfOp op);
  void carry(scf::WhileOp op);
  void carry(scf::ForOp op);

private:
  Value allocate(Type type);
  SmallVector<Value> allocate(TypeRange types) {
    return llvm::map_to_vector(types,
                               [&](Type type) { return allocate(type); });
  }
  void write(ValueRange values, ValueRange slots);
  /// The slot must not be written while the value is in use.
  Value view(Value slot, Type type);
  /// Lets the users of `values` read a copy of what `slots` hold now.
  void replace(ValueRange values, ValueRange slots);
  /// Once an op is done, nothing writes its slots, so these need no copy.
  void replaceResults(Operation *op, ValueRange slots);
  /// Moves the ops of `from` to the insertion point. Returns its terminator,
  /// and continues before that.
  Operation *take(Block &from);
  scf::WhileOp createLoop();
};
} // namespace

Value Slots::allocate(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return memref::AllocOp::create(*this, MemRefType::get({}, type));
  SmallVector<Value> dynamic;
  for (Size size : getSizes(tensor))
    if (!size.isStatic())
      dynamic.push_back(nn::createSize(*this, getLoc(), size));
  return memref::AllocOp::create(
      *this, MemRefType::get(tensor.getShape(), tensor.getElementType()),
      dynamic);
}

void Slots::write(ValueRange values, ValueRange slots) {
  for (auto [value, slot] : llvm::zip_equal(values, slots)) {
    if (!isa<TensorType>(value.getType())) {
      memref::StoreOp::create(*this, value, slot);
      continue;
    }
    Value buffer =
        bufferization::ToBufferOp::create(*this, slot.getType(), value,
                                          /*read_only=*/true);
    linalg::CopyOp::create(*this, buffer, slot);
  }
}

Value Slots::view(Value slot, Type type) {
  if (isa<TensorType>(type))
    return bufferization::ToTensorOp::create(*this, type, slot,
                                             /*restrict=*/true,
                                             /*writable=*/true);
  auto load = memref::LoadOp::create(*this, slot);
  load->setAttr(carriedMark, getUnitAttr());
  return load;
}

void Slots::replace(ValueRange values, ValueRange slots) {
  for (auto [value, slot] : llvm::zip_equal(values, slots)) {
    if (value.use_empty())
      continue;
    Value copy = allocate(value.getType());
    linalg::CopyOp::create(*this, slot, copy);
    Value(value).replaceAllUsesWith(view(copy, value.getType()));
  }
}

void Slots::replaceResults(Operation *op, ValueRange slots) {
  setInsertionPoint(op);
  for (auto [result, slot] : llvm::zip_equal(op->getResults(), slots))
    result.replaceAllUsesWith(view(slot, result.getType()));
}

Operation *Slots::take(Block &from) {
  Operation *end = from.getTerminator();
  getInsertionBlock()->getOperations().splice(getInsertionPoint(),
                                              from.getOperations());
  setInsertionPoint(end);
  return end;
}

scf::WhileOp Slots::createLoop() {
  auto loop = scf::WhileOp::create(*this, TypeRange(), ValueRange());
  loop->setAttr(carriedMark, getUnitAttr());
  createBlock(&loop.getAfter());
  createBlock(&loop.getBefore());
  return loop;
}

void Slots::carry(scf::IfOp op) {
  SmallVector<Value> results = allocate(op.getResultTypes());
  auto plain = scf::IfOp::create(*this, TypeRange(), op.getCondition());
  plain->setAttr(carriedMark, getUnitAttr());
  for (auto [from, to] : llvm::zip(op->getRegions(), plain->getRegions())) {
    to.takeBody(from);
    if (to.empty())
      continue;
    Operation *end = to.front().getTerminator();
    setInsertionPoint(end);
    write(end->getOperands(), results);
    end->setOperands({});
  }
  replaceResults(op, results);
}

void Slots::carry(scf::WhileOp op) {
  SmallVector<Value> carried = allocate(op.getInits().getTypes());
  SmallVector<Value> passed = allocate(op.getResultTypes());
  write(op.getInits(), carried);
  scf::WhileOp loop = createLoop();

  replace(op.getBeforeArguments(), carried);
  auto test = cast<scf::ConditionOp>(take(*op.getBeforeBody()));
  write(test.getArgs(), passed);
  test.getArgsMutable().clear();

  setInsertionPointToEnd(loop.getAfterBody());
  replace(op.getAfterArguments(), passed);
  Operation *end = take(*op.getAfterBody());
  write(end->getOperands(), carried);
  end->setOperands({});

  replaceResults(op, passed);
}

/// Whether an iteration only updates what `argument` holds, and passes that on.
static bool isOnlyUpdated(scf::ForOp op, BlockArgument argument) {
  Value next = op.getTiedLoopYieldedValue(argument)->get();
  return isa<TensorType>(argument.getType()) && argument.hasOneUse() &&
         next.hasOneUse() && next.getDefiningOp() == *argument.user_begin() &&
         isa<scf::ForOp>(next.getDefiningOp());
}

void Slots::carry(scf::ForOp op) {
  Type type = op.getInductionVar().getType();
  SmallVector<Value> bounds = allocate(TypeRange{type, type, type});
  Value counter = bounds[0], limit = bounds[1], step = bounds[2];
  SmallVector<Value> carried = allocate(op.getResultTypes());
  write({op.getLowerBound(), op.getUpperBound(), op.getStep()}, bounds);
  write(op.getInitArgs(), carried);
  scf::WhileOp loop = createLoop();

  Value current = view(counter, type);
  Value goesOn =
      arith::CmpIOp::create(*this,
                            op.getUnsignedCmp() ? arith::CmpIPredicate::ult
                                                : arith::CmpIPredicate::slt,
                            current, view(limit, type));
  scf::ConditionOp::create(*this, goesOn, ValueRange());

  setInsertionPointToEnd(loop.getAfterBody());
  // The counter is the last that an iteration writes.
  Value index = view(counter, type);
  op.getInductionVar().replaceAllUsesWith(index);
  // A copy in each iteration would make a scan take quadratic time.
  for (auto [argument, slot] : llvm::zip(op.getRegionIterArgs(), carried))
    if (isOnlyUpdated(op, argument))
      argument.replaceAllUsesWith(view(slot, argument.getType()));
  replace(op.getRegionIterArgs(), carried);
  Operation *end = take(*op.getBody());
  write(end->getOperands(), carried);
  write(Value(arith::AddIOp::create(*this, index, view(step, type))), counter);
  end->setOperands({});

  replaceResults(op, carried);
}

static LogicalResult checkCanCarry(Operation *op) {
  auto fail = [&] {
    return emitError(op->getLoc())
           << "cannot compile delegates or checks within this " << op->getName()
           << ": ";
  };
  if (!isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op))
    return fail() << "only scf.if, scf.for and scf.while can hold them";
  for (Type type : llvm::concat<Type>(llvm::to_vector(op->getOperandTypes()),
                                      llvm::to_vector(op->getResultTypes())))
    if (!type.isIntOrIndexOrFloat() &&
        (!isa<RankedTensorType>(type) || !hasKnownSizes(type)))
      return fail() << "it carries a " << type;
  for (Region &region : op->getRegions())
    if (!region.getOps<ml_program::GlobalLoadOp>().empty() ||
        !region.getOps<ml_program::GlobalStoreOp>().empty())
      return fail() << "load and store the state outside of it";
  return success();
}

LogicalResult plan::carryInBuffers(func::FuncOp host) {
  for (Operation *op : findOpsAroundSteps(host)) {
    if (failed(checkCanCarry(op)))
      return failure();
    TypeSwitch<Operation *>(op).Case<scf::ForOp, scf::IfOp, scf::WhileOp>(
        [&](auto typed) { Slots(op).carry(typed); });
    op->erase();
  }
  return success();
}

void plan::convertControlFlow(func::FuncOp host) {
  for (Operation *op : findOpsAroundSteps(host)) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    Value flag = memref::AllocOp::create(b, MemRefType::get({}, b.getI1Type()));
    Operation *step = nullptr;
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      memref::StoreOp::create(b, branch.getCondition(), flag);
      step = IfOp::create(b, flag);
    } else {
      step = WhileOp::create(b, flag);
      scf::ConditionOp test = cast<scf::WhileOp>(op).getConditionOp();
      b.setInsertionPoint(test);
      memref::StoreOp::create(b, test.getCondition(), flag);
    }
    for (auto [from, to] : llvm::zip(op->getRegions(), step->getRegions())) {
      to.takeBody(from);
      if (to.empty())
        to.emplaceBlock();
      else
        to.front().back().erase();
    }
    op->erase();
  }
}
