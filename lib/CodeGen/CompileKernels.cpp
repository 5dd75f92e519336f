//===- CompileKernels.cpp - From loops to machine code --------------------===//

#include "CompileKernels.h"

#include "qopt/Pipeline/Pipelines.h"
#include "qopt/Support/Error.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace mlir;
using namespace mlir::qopt;
namespace orc = llvm::orc;

static void buildLowerToLLVMPipeline(OpPassManager &pm) {
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createFinalizeMemRefToLLVMConversionPass());
  pm.addPass(createConvertMathToLLVMPass());
  pm.addPass(createArithToLLVMConversionPass());
  ConvertFuncToLLVMPassOptions options;
  options.useBarePtrCallConv = true;
  pm.addPass(createConvertFuncToLLVMPass(options));
  pm.addPass(createConvertControlFlowToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
}

/// Polynomials vectorize, and calls into libm do not. Those for the sine and
/// the cosine lose too much on large angles.
static LogicalResult approximateFunctions(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return llvm::is_contained({"math.erf", "math.exp", "math.expm1", "math.log",
                               "math.log1p", "math.tanh"},
                              name);
  });
  return applyPatternsGreedily(module, std::move(patterns));
}

static llvm::Expected<std::unique_ptr<llvm::Module>>
translate(ArrayRef<func::FuncOp> functions, llvm::LLVMContext &llvmContext) {
  Location loc = functions.front()->getLoc();
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  for (func::FuncOp function : functions)
    module->push_back(function.clone());
  if (failed(approximateFunctions(*module)))
    return makeError("cannot expand the host's math functions");
  if (llvm::Error error = runPasses(*module, buildLowerToLLVMPipeline))
    return error;

  registerBuiltinDialectTranslation(*loc.getContext());
  registerLLVMDialectTranslation(*loc.getContext());
  std::unique_ptr<llvm::Module> result;
  if (llvm::Error error = captureDiagnostics(loc.getContext(), [&] {
        result = translateModuleToLLVMIR(*module, llvmContext);
        return success(result != nullptr);
      }))
    return error;
  return result;
}

/// Gives `kernel` the signature of a `QoptKernel`, under the same name.
static void wrapKernel(llvm::Function &kernel) {
  llvm::IRBuilder<> b(kernel.getContext());
  auto *type = llvm::FunctionType::get(
      b.getVoidTy(), {b.getPtrTy(), b.getInt64Ty(), b.getInt64Ty()}, false);
  llvm::Function *entry = llvm::Function::Create(
      type, llvm::Function::ExternalLinkage, "", kernel.getParent());
  entry->takeName(&kernel);
  kernel.setLinkage(llvm::Function::InternalLinkage);

  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", entry));
  SmallVector<llvm::Value *> arguments;
  for (unsigned i = 0; i + 2 < kernel.arg_size(); ++i) {
    kernel.addParamAttr(i, llvm::Attribute::NoAlias);
    arguments.push_back(b.CreateLoad(
        b.getPtrTy(), b.CreateConstGEP1_32(b.getPtrTy(), entry->getArg(0), i)));
  }
  arguments.append({entry->getArg(1), entry->getArg(2)});
  b.CreateCall(&kernel, arguments);
  b.CreateRetVoid();
}

static llvm::Error optimize(llvm::Module &module,
                            orc::JITTargetMachineBuilder &target) {
  auto machine = target.createTargetMachine();
  if (!machine)
    return machine.takeError();
  module.setDataLayout((*machine)->createDataLayout());
  module.setTargetTriple((*machine)->getTargetTriple());
  return makeOptimizingTransformer(/*optLevel=*/2, /*sizeLevel=*/0,
                                   machine->get())(&module);
}

llvm::Expected<Kernels> qopt::compileKernels(ArrayRef<func::FuncOp> functions) {
  if (functions.empty())
    return Kernels();
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  });

  auto llvmContext = std::make_unique<llvm::LLVMContext>();
  auto module = translate(functions, *llvmContext);
  if (!module)
    return module.takeError();
  for (func::FuncOp function : functions)
    wrapKernel(*(*module)->getFunction(function.getName()));

  auto target = orc::JITTargetMachineBuilder::detectHost();
  if (!target)
    return target.takeError();
  if (llvm::Error error = optimize(**module, *target))
    return error;
  auto jit = orc::LLJITBuilder().setJITTargetMachineBuilder(*target).create();
  if (!jit)
    return jit.takeError();
  if (llvm::Error error = (*jit)->addIRModule(
          orc::ThreadSafeModule(std::move(*module), std::move(llvmContext))))
    return error;

  Kernels kernels;
  for (func::FuncOp function : functions) {
    auto address = (*jit)->lookup(function.getName());
    if (!address)
      return address.takeError();
    kernels.entries.push_back(address->toPtr<QoptKernel>());
  }
  kernels.owner = std::move(*jit);
  return kernels;
}
