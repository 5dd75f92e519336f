//===- RuntimeCalls.cpp - Delegates as calls of the runtime ---------------===//

#include "CallBuilder.h"

#include "qopt/CodeGen/Artifact.h"
#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Driver/Passes.h"
#include "qopt/Partition/Passes.h"
#include "qopt/Pipeline/Pipelines.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTXNNTORUNTIMECALLS
#define GEN_PASS_REGISTRATION
#include "qopt/Driver/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// A delegate's own inputs need not give every symbol. So its first input has
/// no elements, and the symbols as its sizes.
static RankedTensorType getSymbolCarrier(ModuleOp module) {
  Sizes sizes{0};
  for (size_t i = 0; i < nn::getSymbols(module).size(); ++i)
    sizes.emplace_back(getAffineSymbolExpr(i, module.getContext()));
  return getTensorType(sizes, IntegerType::get(module.getContext(), 8));
}

static Value allocate(ImplicitLocOpBuilder &b, Type tensor) {
  SmallVector<Value> dynamic;
  for (Size size : getSizes(tensor))
    if (!size.isStatic())
      dynamic.push_back(nn::createSize(b, b.getLoc(), size));
  return memref::AllocOp::create(b, CallBuilder::getBufferType(tensor),
                                 dynamic);
}

/// The plan of a model that only runs `delegate`.
static llvm::Expected<Artifact> writeAlone(func::FuncOp delegate) {
  auto module = delegate->getParentOfType<ModuleOp>();
  OwningOpRef<ModuleOp> alone = module.cloneWithoutRegions();
  auto b = ImplicitLocOpBuilder::atBlockEnd(
      delegate.getLoc(), &alone->getBodyRegion().emplaceBlock());
  b.clone(*delegate);
  SmallVector<Type> inputs{getSymbolCarrier(module)};
  llvm::append_range(inputs, delegate.getArgumentTypes());
  auto entry = func::FuncOp::create(
      b, (delegate.getName() + ".alone").str(),
      b.getFunctionType(llvm::map_to_vector(inputs,
                                            [](Type t) -> Type {
                                              return CallBuilder::getBufferType(
                                                  t);
                                            }),
                        {}));
  plan::PlanDialect::SignatureAttrHelper(b.getContext())
      .setAttr(entry, TypeAttr::get(b.getFunctionType(
                          inputs, delegate.getResultTypes())));

  b.setInsertionPointToStart(entry.addEntryBlock());
  auto outputs = llvm::map_to_vector(delegate.getResultTypes(),
                                     [&](Type t) { return allocate(b, t); });
  plan::DelegateOp::create(b, delegate.getName(),
                           entry.getArguments().drop_front(), outputs);
  func::ReturnOp::create(b, outputs);
  entry.setType(b.getFunctionType(entry.getArgumentTypes(),
                                  ValueRange(outputs).getTypes()));
  // The plan travels without machine code.
  xnn::selectKernels(*alone, /*generates=*/false);
  return Artifact::generate(*alone);
}

namespace {
class CallWriter : CallBuilder {
public:
  CallWriter(ModuleOp module, unsigned threads)
      : CallBuilder(module), threads(threads) {}

  LogicalResult replace(func::FuncOp delegate, ArrayRef<Operation *> users);

private:
  void replaceCall(func::CallOp old, ArrayRef<memref::GlobalOp> files);

  unsigned threads;
};
} // namespace

void CallWriter::replaceCall(func::CallOp old,
                             ArrayRef<memref::GlobalOp> files) {
  ImplicitLocOpBuilder b(old.getLoc(), old);
  Value carrier = allocate(b, getSymbolCarrier(module));
  SmallVector<Value> buffers{carrier};
  for (Value input : old.getOperands())
    buffers.push_back(toBuffer(b, input));
  for (Type type : old.getResultTypes())
    buffers.push_back(allocate(b, type));
  for (Value buffer : buffers)
    call(b,
         getElementTypeOrSelf(buffer).isF32() ? "qoptPushFloats"
                                              : "qoptPushBytes",
         buffer);

  SmallVector<Value> operands;
  for (memref::GlobalOp file : files)
    operands.push_back(
        memref::GetGlobalOp::create(b, file.getType(), file.getName()));
  operands.push_back(arith::ConstantIndexOp::create(b, threads));
  callOrAbort(b, "qoptCallDelegate", operands, "a delegate failed");
  for (auto [result, buffer] : llvm::zip(
           old.getResults(), ArrayRef(buffers).take_back(old.getNumResults())))
    result.replaceAllUsesWith(bufferization::ToTensorOp::create(
        b, result.getType(), buffer,
        /*restrict=*/true, /*writable=*/true));
  old.erase();
}

LogicalResult CallWriter::replace(func::FuncOp delegate,
                                  ArrayRef<Operation *> users) {
  if (!llvm::all_of(users, llvm::IsaPred<func::CallOp>))
    return delegate.emitError("a delegate can only be called directly");
  if (!delegate.getOps<nn::LayerOpInterface>().empty())
    return delegate.emitError("run --convert-nn-to-xnn first");
  llvm::Expected<Artifact> artifact = writeAlone(delegate);
  if (!artifact)
    return diagnose(delegate.getLoc(), artifact.takeError());
  auto [plan, weights] = artifact->getFiles();
  std::array<memref::GlobalOp, 2> files{
      createBytes(delegate.getName() + "_plan", plan),
      createBytes(delegate.getName() + "_weights", weights)};
  for (Operation *user : users)
    replaceCall(cast<func::CallOp>(user), files);
  symbols.erase(delegate);
  return success();
}

namespace {
struct ConvertXNNToRuntimeCallsPass
    : qopt::impl::ConvertXNNToRuntimeCallsBase<ConvertXNNToRuntimeCallsPass> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTableCollection tables;
    SymbolUserMap users(tables, getOperation());
    CallWriter writer(getOperation(), threads);
    for (auto delegate : llvm::filter_to_vector(
             getOperation().getOps<func::FuncOp>(), xnn::isDelegate))
      if (failed(writer.replace(delegate, users.getUsers(delegate))))
        return signalPassFailure();
  }
};

struct ObserverOptions : PassPipelineOptions<ObserverOptions> {
  Option<std::string> statistics{
      *this, "statistics", llvm::cl::init("statistics.json"),
      llvm::cl::desc("The file that is written after each batch")};
};

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<unsigned> threads{
      *this, "threads", llvm::cl::init(1),
      llvm::cl::desc("How many threads each delegate runs on")};
};
} // namespace

void qopt::registerDriverPasses() {
  registerQoptDriverPasses();
  PassPipelineRegistration<ObserverOptions>(
      "qopt-lower-to-observer-calls",
      "Lower a prepared model to upstream's dialects, with observers as calls",
      [](OpPassManager &pm, const ObserverOptions &options) {
        buildInstrumentPipeline(pm, /*observe=*/true);
        pm.addPass(createConvertObserveToCalls({options.statistics}));
        buildLowerToUpstreamPipeline(pm);
      });
  PassPipelineRegistration<PipelineOptions>(
      "qopt-lower-to-runtime-calls",
      "Lower to upstream's dialects, with delegates as calls of the runtime",
      [](OpPassManager &pm, const PipelineOptions &options) {
        buildLowerDelegatesPipeline(pm);
        pm.addPass(createConvertXNNToRuntimeCalls({options.threads}));
        buildLowerToUpstreamPipeline(pm);
      });
}
