//===- Jit.cpp - Load kernels into this process ---------------------------===//

#include "Jit.h"

#include "qopt/Runtime/Internal.h"

#include "llvm/ExecutionEngine/Orc/LLJIT.h"

using namespace mlir::qopt;
namespace orc = llvm::orc;

llvm::Expected<LoadedKernels>
mlir::qopt::loadKernels(const Artifact &artifact) {
  if (artifact.bitcode.empty())
    return LoadedKernels();
  const Target &host = qopt_runtime::getHostTarget();
  llvm::Expected<std::string> object = artifact.compileKernels(host);
  if (!object)
    return object.takeError();
  orc::JITTargetMachineBuilder machine{llvm::Triple(host.triple)};
  machine.setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Small);
  auto jit = orc::LLJITBuilder().setJITTargetMachineBuilder(machine).create();
  if (!jit)
    return jit.takeError();
  if (llvm::Error error =
          (*jit)->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(*object)))
    return error;
  auto table = (*jit)->lookup(qopt_runtime::kernelsSymbol);
  if (!table)
    return table.takeError();
  LoadedKernels kernels{{}, std::move(*jit)};
  for (const auto *entry = table->toPtr<qopt_runtime::Kernel *>(); *entry;
       ++entry)
    kernels.entries.push_back(*entry);
  return kernels;
}
