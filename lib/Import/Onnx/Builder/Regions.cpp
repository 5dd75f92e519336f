//===- Regions.cpp - Loops and branches -----------------------------------===//
//
// Which op a body needs, and with which results, is known only once it has been
// read. So it is built in an `scf.execute_region`, and then moved. The empty
// op stays until the reading ends, since tables may still have its arguments.
//
//===----------------------------------------------------------------------===//

#include "GraphBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;

/// A loop that may stop early still has room for this many items.
static constexpr int64_t maxOpenItems = 1 << 20;

/// Begins a block at the builder's place, with arguments like `like`.
static Tensors beginDraft(GraphBuilder &b, ArrayRef<Tensor> like,
                          Block *&block) {
  auto holder = scf::ExecuteRegionOp::create(b.nn, TypeRange());
  block = b.nn.createBlock(&holder.getRegion());
  return llvm::map_to_vector<4>(like, [&](const Tensor &x) {
    return Tensor(b, block->addArgument(x.getValue().getType(), b.nn.getLoc()),
                  x.getType());
  });
}

/// Moves the ops of `draft` to the builder's place. `results` follow.
static void moveDraft(GraphBuilder &b, Block *draft, ValueRange arguments,
                      MutableArrayRef<Tensors *> results) {
  for (Tensors *list : results)
    for (Tensor &x : *list)
      if (auto argument = dyn_cast<BlockArgument>(x.getValue());
          argument && argument.getOwner() == draft)
        x = {b, arguments[argument.getArgNumber()], x.getType()};
  for (auto [argument, value] : llvm::zip(draft->getArguments(), arguments))
    argument.replaceAllUsesWith(value);
  b.nn.getBlock()->getOperations().splice(b.nn.getInsertionPoint(),
                                          draft->getOperations());
}

static SmallVector<Value> getValues(ArrayRef<Tensor> tensors) {
  return llvm::map_to_vector(tensors, std::mem_fn(&Tensor::getValue));
}

static Tensors wrap(ValueRange values, ArrayRef<Tensor> like) {
  Tensors tensors;
  for (auto [value, x] : llvm::zip(values, like))
    tensors.emplace_back(x.getBuilder(), value, x.getType());
  return tensors;
}

/// `x` with exactly the type of `like`.
static Value conform(const Tensor &x, const Tensor &like) {
  GraphBuilder &b = x.getBuilder();
  Value value = Operand(x).like(like).restate(like.sizes()).getValue();
  Type type = like.getValue().getType();
  return value.getType() == type || b.hasFailed()
             ? value
             : tensor::CastOp::create(b.nn, type, value);
}

static Value extractTruth(const Tensor &condition) {
  NNBuilder &b = condition.getBuilder().nn;
  Value scalar = condition.to(DataType::Bool).reshape({}).getValue();
  return arith::CmpIOp::create(
      b, arith::CmpIPredicate::ne,
      tensor::ExtractOp::create(b, scalar, ValueRange()),
      arith::ConstantIntOp::create(b, 0, 8));
}

static bool isAlwaysTrue(const Tensor &condition) {
  return !condition || matchInteger(condition.getValue()).value_or(0) != 0;
}

Tensors GraphBuilder::repeat(const Tensor &count, const Tensor &starts,
                             ArrayRef<Tensor> carried, Body buildBody) {
  Tensors state{size(0)};
  llvm::append_range(state, carried);
  Block *draft = nullptr;
  Tensors arguments = beginDraft(*this, state, draft);
  Step step = buildBody(arguments.front(), ArrayRef(arguments).drop_front());
  check(step.carried.size() == carried.size(),
        "its body gives {0} of the {1} values that it carries",
        step.carried.size(), carried.size());
  for (auto [next, first] : llvm::zip(step.carried, carried))
    next = {*this, conform(next, first), first.getType()};
  for (const Tensor &item : step.items)
    for (Size dimension : item.sizes())
      check(llvm::none_of(solver.findData(dimension),
                          [&](Value source) {
                            return draft->getParent()->isAncestor(
                                source.getParentRegion());
                          }),
            "the shape of what it gathers may vary between iterations");
  nn.setInsertionPointAfter(draft->getParentOp());

  bool isCounted =
      count && isAlwaysTrue(starts) && isAlwaysTrue(step.continues);
  Size length = count && (isCounted || !step.items.empty())
                    ? solver.maximum(toSize(count, /*isDimension=*/false), 0)
                    : INT32_MAX;
  check(isCounted || step.items.empty() || length.getDim() <= maxOpenItems,
        "to gather values it needs a greatest trip count, of {0} at most",
        maxOpenItems);
  for (const Tensor &item : step.items)
    state.push_back(
        zeros(item.unsqueeze(0).sizesWith(0, length), item.getType()));
  if (!isCounted)
    state.push_back(starts ? starts.to(DataType::Bool).reshape({})
                           : number(1, DataType::Bool));
  if (hasFailed())
    return Tensors(
        ArrayRef(state).slice(1, carried.size() + step.items.size()));

  // Gives the next state, less the turn.
  Tensors continues(step.continues ? 1 : 0, step.continues);
  auto advance = [&](ArrayRef<Tensor> now) {
    SmallVector<Tensors *> results{&step.carried, &step.items, &continues};
    moveDraft(*this, draft, getValues(now.take_front(arguments.size())),
              results);
    SmallVector<Value> next = getValues(step.carried);
    for (auto [all, item] :
         llvm::zip(now.drop_front(arguments.size()), step.items))
      next.push_back(conform(all.put(now.front(), item), all));
    return next;
  };

  if (isCounted) {
    auto index = [&](Size value) {
      return nn::createSize(nn, nn.getLoc(), value);
    };
    Value first = index(0), last = index(length), stride = index(1);
    auto loop = scf::ForOp::create(
        nn, first, last, stride, getValues(ArrayRef(state).drop_front()),
        [](OpBuilder &, Location, Value, ValueRange) {});
    nn.setInsertionPointToStart(loop.getBody());
    Value turn =
        arith::IndexCastOp::create(nn, nn.getI64Type(), loop.getInductionVar());
    SmallVector<Value> now{
        make<nn::FillOp>(DataType::Int64, {}, turn).getValue()};
    llvm::append_range(now, loop.getRegionIterArgs());
    scf::YieldOp::create(nn, advance(wrap(now, state)));
    nn.setInsertionPointAfter(loop);
    return wrap(loop.getResults(), ArrayRef(state).drop_front());
  }

  SmallVector<Value> initial = getValues(state);
  auto loop = scf::WhileOp::create(nn, ValueRange(initial).getTypes(), initial);
  auto enter = [&](Region &region) {
    SmallVector<Location> locations(state.size(), nn.getLoc());
    return wrap(nn.createBlock(&region, {}, loop.getResultTypes(), locations)
                    ->getArguments(),
                state);
  };
  Tensors now = enter(loop.getBefore());
  Tensor goesOn =
      count ? now.back() & (now.front() < count.reshape({})) : now.back();
  scf::ConditionOp::create(nn, extractTruth(goesOn), getValues(now));
  now = enter(loop.getAfter());
  SmallVector<Value> next = advance(now);
  next.insert(next.begin(), (now.front() + 1).getValue());
  next.push_back(continues.empty()
                     ? now.back().getValue()
                     : continues[0].to(DataType::Bool).reshape({}).getValue());
  scf::YieldOp::create(nn, next);
  nn.setInsertionPointAfter(loop);

  Tensors last = wrap(loop.getResults(), state);
  Tensors results(ArrayRef<Tensor>(last).drop_front().drop_back());
  for (Tensor &all : llvm::drop_begin(results, carried.size()))
    all = all.slice(0, 0, toSize(last.front(), /*isDimension=*/true));
  return results;
}

void GraphBuilder::giveOwnSizes(MutableArrayRef<Tensor> tensors) {
  DenseMap<AffineExpr, Size> own;
  for (Tensor &x : tensors) {
    Sizes sizes = x.sizes();
    for (Size &dimension : sizes) {
      if (dimension.isStatic())
        continue;
      auto [known, isNew] = own.try_emplace(dimension.getExpr(nullptr));
      if (isNew)
        known->second = solver.takeFromData(size(dimension).getValue(),
                                            solver.getExample(dimension),
                                            /*isDimension=*/true);
      dimension = known->second;
    }
    x = x.copyAs(sizes);
  }
}

Tensors GraphBuilder::branch(const Tensor &condition,
                             function_ref<Tensors(bool)> buildSide) {
  Value truth = extractTruth(condition);
  Block *drafts[2] = {};
  Tensors sides[2];
  for (auto [index, draft, results] : llvm::enumerate(drafts, sides)) {
    beginDraft(*this, {}, draft);
    results = buildSide(index == 0);
    nn.setInsertionPointAfter(draft->getParentOp());
  }
  check(sides[0].size() == sides[1].size(),
        "its branches give {0} and {1} values", sides[0].size(),
        sides[1].size());

  // A size that differs between the sides is set by each.
  Tensors like;
  SmallVector<std::tuple<Size, Size, Size>> open;
  for (auto [yes, no] : llvm::zip(sides[0], sides[1])) {
    if (!check(yes.rank() == no.rank(),
               "its branches give the ranks {0} and {1}", yes.rank(),
               no.rank()))
      return {};
    Sizes sizes = yes.sizes();
    for (auto [size, other] : llvm::zip(sizes, no.sizes()))
      if (size != other) {
        Size symbol = solver.addFromData(std::nullopt, /*isDimension=*/true);
        open.emplace_back(symbol, size, other);
        size = symbol;
      }
    // Only its type is used.
    like.push_back(zeros(sizes, yes.getType()));
  }
  if (hasFailed())
    return {};

  auto op =
      scf::IfOp::create(nn, ValueRange(getValues(like)).getTypes(), truth);
  for (auto [index, draft, results] : llvm::enumerate(drafts, sides)) {
    nn.createBlock(&op->getRegion(index));
    moveDraft(*this, draft, {}, {});
    for (auto [symbol, yes, no] : open)
      solver.set(symbol, size(index == 0 ? yes : no).getValue());
    SmallVector<Value> yielded;
    for (auto [x, typical] : llvm::zip(results, like))
      yielded.push_back(conform(x.copyAs(typical.sizes()), typical));
    scf::YieldOp::create(nn, yielded);
  }
  nn.setInsertionPointAfter(op);
  return wrap(op.getResults(), like);
}
