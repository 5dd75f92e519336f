//===- CompileKernels.cpp - From LLVM IR to machine code ------------------===//

#include "qopt/CodeGen/Artifact.h"
#include "qopt/Support/Interrupt.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace mlir::qopt;
namespace orc = llvm::orc;

static orc::JITTargetMachineBuilder describe(const Target &cpu) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  orc::JITTargetMachineBuilder target{llvm::Triple(cpu.triple)};
  target.setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Small)
      .setCPU(cpu.cpu)
      .setFeatures(cpu.features);
  return target;
}

namespace {
/// LLVM cannot be stopped, but is soon done once it skips all that it may.
struct SkipWhenInterrupted : llvm::OptPassGate {
  bool isEnabled() const override { return isInterrupted(); }
  bool shouldRunPass(llvm::StringRef, llvm::StringRef) const override {
    return !isInterrupted();
  }
};
} // namespace

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  module.setDataLayout(machine.createDataLayout());
  module.setTargetTriple(machine.getTargetTriple());
  for (llvm::Function &function : module)
    if (!function.isDeclaration())
      function.addFnAttr("prefer-vector-width", "512");

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  // Unrolling costs much time to compile, and turns short rows into gathers.
  llvm::PipelineTuningOptions options;
  options.LoopUnrolling = false;
  options.LoopInterleaving = options.LoopVectorization = true;
  llvm::PassInstrumentationCallbacks callbacks;
  callbacks.registerShouldRunOptionalPassCallback(
      [](llvm::StringRef, const llvm::Any &) { return !isInterrupted(); });
  llvm::PassBuilder builder(&machine, options, std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2)
      .run(module, modules);
}

llvm::Expected<std::string> Artifact::compileKernels(const Target &cpu) const {
  SkipWhenInterrupted gate;
  llvm::LLVMContext context;
  context.setOptPassGate(gate);
  auto module = llvm::parseBitcodeFile({bitcode, "kernels"}, context);
  if (!module)
    return module.takeError();
  auto machine = describe(cpu).createTargetMachine();
  if (!machine)
    return machine.takeError();
  optimize(**module, **machine);
  if (llvm::Error error = checkInterrupt())
    return error;
  auto object = orc::SimpleCompiler(**machine)(**module);
  if (!object)
    return object.takeError();
  if (llvm::Error error = checkInterrupt())
    return error;
  return (*object)->getBuffer().str();
}
