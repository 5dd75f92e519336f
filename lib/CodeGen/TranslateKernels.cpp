//===- TranslateKernels.cpp - From loops to LLVM IR -----------------------===//

#include "Kernels.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/RunPasses.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

using namespace mlir;
using namespace mlir::qopt;

/// Gives the kernel the run's symbols as a last argument. Its buffers become
/// bare addresses, whose dynamic shapes it states itself.
static LogicalResult passSymbols(func::FuncOp kernel, int64_t numSymbols) {
  Block &body = kernel.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &body);
  for (BlockArgument argument : body.getArguments())
    if (auto type = dyn_cast<MemRefType>(argument.getType());
        type && !type.hasStaticShape())
      argument.setType(MemRefType::get({}, type.getElementType()));
  Value list = body.addArgument(MemRefType::get(numSymbols, b.getIndexType()),
                                b.getLoc());
  kernel.setType(b.getFunctionType(body.getArgumentTypes(), {}));

  SmallVector<Value> symbols;
  for (int64_t i = 0; i < numSymbols; ++i)
    symbols.push_back(memref::LoadOp::create(
        b, list, Value(arith::ConstantIndexOp::create(b, i))));
  WalkResult result = kernel.walk([&](nn::SizeOp op) -> WalkResult {
    if (op.getMap().getNumSymbols() > numSymbols)
      return op.emitError("a size uses a symbol that nn.symbols does not list");
    OpBuilder before(op);
    Value size = affine::expandAffineExpr(
        before, op.getLoc(), op.getMap().getResult(0), {}, symbols);
    if (!size)
      return WalkResult::interrupt();
    op.replaceAllUsesWith(size);
    op.erase();
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

static void buildLowerToLLVMPipeline(OpPassManager &pm) {
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertVectorToLLVMPass());
  pm.addPass(createFinalizeMemRefToLLVMConversionPass());
  pm.addPass(createConvertMathToLLVMPass());
  // LLVM has no intrinsic for a few functions, such as asinh.
  pm.addPass(createConvertMathToLibmPass());
  pm.addPass(createArithToLLVMConversionPass());
  ConvertFuncToLLVMPassOptions options;
  options.useBarePtrCallConv = true;
  pm.addPass(createConvertFuncToLLVMPass(options));
  pm.addPass(createConvertControlFlowToLLVMPass());
  pm.addPass(createUBToLLVMConversionPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
}

/// A function with the signature of a `Kernel`, which calls `kernel`.
static llvm::Function *wrapKernel(llvm::Function &kernel) {
  llvm::IRBuilder<> b(kernel.getContext());
  auto *type = llvm::FunctionType::get(
      b.getVoidTy(),
      {b.getPtrTy(), b.getPtrTy(), b.getInt64Ty(), b.getInt64Ty()}, false);
  llvm::Function *entry = llvm::Function::Create(
      type, llvm::Function::InternalLinkage, "", kernel.getParent());
  entry->takeName(&kernel);
  kernel.setLinkage(llvm::Function::InternalLinkage);

  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", entry));
  SmallVector<llvm::Value *> arguments;
  for (unsigned i = 0; i + 3 < kernel.arg_size(); ++i) {
    kernel.addParamAttr(i, llvm::Attribute::NoAlias);
    arguments.push_back(b.CreateLoad(
        b.getPtrTy(), b.CreateConstGEP1_32(b.getPtrTy(), entry->getArg(0), i)));
  }
  arguments.append({entry->getArg(2), entry->getArg(3), entry->getArg(1)});
  b.CreateCall(&kernel, arguments);
  b.CreateRetVoid();
  return entry;
}

static void addTable(llvm::Module &module, ArrayRef<func::FuncOp> functions) {
  auto *pointer = llvm::PointerType::getUnqual(module.getContext());
  SmallVector<llvm::Constant *> entries;
  for (func::FuncOp function : functions)
    entries.push_back(wrapKernel(*module.getFunction(function.getName())));
  entries.push_back(llvm::ConstantPointerNull::get(pointer));
  auto *type = llvm::ArrayType::get(pointer, entries.size());
  module.getOrInsertGlobal(qopt_runtime::kernelsSymbol, type)
      ->setInitializer(llvm::ConstantArray::get(type, entries));
}

llvm::Expected<std::string>
qopt::translateKernels(ArrayRef<func::FuncOp> functions, size_t numSymbols) {
  MLIRContext *context = functions.front()->getContext();
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(context));
  if (llvm::Error error = captureDiagnostics(context, [&] {
        for (func::FuncOp function : functions) {
          func::FuncOp copy = function.clone();
          module->push_back(copy);
          if (failed(passSymbols(copy, static_cast<int64_t>(numSymbols))))
            return failure();
        }
        return expandMath(*module);
      }))
    return error;
  if (llvm::Error error = runPasses(*module, buildLowerToLLVMPipeline))
    return error;

  registerBuiltinDialectTranslation(*context);
  registerLLVMDialectTranslation(*context);
  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> translated;
  if (llvm::Error error = captureDiagnostics(context, [&] {
        translated = translateModuleToLLVMIR(*module, llvmContext);
        return success(translated != nullptr);
      }))
    return error;
  addTable(*translated, functions);
  std::string bitcode;
  llvm::raw_string_ostream os(bitcode);
  llvm::WriteBitcodeToFile(*translated, os);
  return bitcode;
}
