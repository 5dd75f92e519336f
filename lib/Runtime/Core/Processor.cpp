//===- Processor.cpp - What this processor has ----------------------------===//

#include "Model.h"

#include <cpuinfo.h>

using namespace qopt_runtime;

#ifdef __x86_64__
/// The levels are those of the System V ABI for x86-64. cpuinfo reports AVX and
/// AVX-512 only where the system saves their registers.
static uint32_t findLevel() {
  if (!cpuinfo_initialize() || !cpuinfo_has_x86_cmpxchg16b() ||
      !cpuinfo_has_x86_lahf_sahf() || !cpuinfo_has_x86_popcnt() ||
      !cpuinfo_has_x86_sse3() || !cpuinfo_has_x86_ssse3() ||
      !cpuinfo_has_x86_sse4_1() || !cpuinfo_has_x86_sse4_2())
    return 1;
  if (!cpuinfo_has_x86_avx() || !cpuinfo_has_x86_avx2() ||
      !cpuinfo_has_x86_bmi() || !cpuinfo_has_x86_bmi2() ||
      !cpuinfo_has_x86_f16c() || !cpuinfo_has_x86_fma3() ||
      !cpuinfo_has_x86_lzcnt() || !cpuinfo_has_x86_movbe())
    return 2;
  return cpuinfo_has_x86_avx512f() && cpuinfo_has_x86_avx512bw() &&
                 cpuinfo_has_x86_avx512cd() && cpuinfo_has_x86_avx512dq() &&
                 cpuinfo_has_x86_avx512vl()
             ? 4
             : 3;
}

static InstructionSet findInstructionSet(const std::string &name) {
  uint32_t level = getHostTarget().level;
  bool hasVnni = level == 4 && cpuinfo_has_x86_avx512vnni();
  if (name.empty()) {
    // XNNPACK's kernels for AMX and for AVX-VNNI have a higher peak than ours.
    if (hasVnni && !cpuinfo_has_x86_amx_int8())
      return InstructionSet::Avx512Vnni;
    return level == 3 && !cpuinfo_has_x86_avxvnni() ? InstructionSet::Avx2
                                                    : InstructionSet::None;
  }
  if (name != "avx2" && name != "avx512_vnni")
    throw std::runtime_error("QOPT_KERNELS is '" + name +
                             "'; expected xnnpack, avx2 or avx512_vnni");
  if (name == "avx2" ? level < 3 : !hasVnni)
    throw std::runtime_error("QOPT_KERNELS is '" + name +
                             "', which this processor lacks");
  return name == "avx2" ? InstructionSet::Avx2 : InstructionSet::Avx512Vnni;
}
#else
static uint32_t findLevel() {
  if (!cpuinfo_initialize() || !cpuinfo_has_arm_neon_dot() ||
      !cpuinfo_has_arm_neon_fp16_arith())
    return 1;
  return cpuinfo_has_arm_i8mm() ? 3 : 2;
}

static InstructionSet findInstructionSet(const std::string &name) {
  if (!name.empty() && name != "neon")
    throw std::runtime_error("QOPT_KERNELS is '" + name +
                             "'; expected xnnpack or neon");
  return InstructionSet::Neon;
}
#endif

const mlir::qopt::Target &qopt_runtime::getHostTarget() {
  static const mlir::qopt::Target *target =
      mlir::qopt::findTarget(mlir::qopt::hostArchitecture, findLevel());
  return *target;
}

InstructionSet qopt_runtime::chooseInstructionSet() {
  const char *variable = std::getenv("QOPT_KERNELS");
  std::string name = variable ? variable : "";
  return name == "xnnpack" ? InstructionSet::None : findInstructionSet(name);
}
