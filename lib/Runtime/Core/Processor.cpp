//===- Processor.cpp - What this processor has ----------------------------===//

#include "Model.h"

#include <cpuinfo.h>

using namespace qopt_runtime;

/// The levels are those of the System V ABI for x86-64. cpuinfo reports AVX and
/// AVX-512 only where the system saves their registers.
uint32_t qopt_runtime::getProcessorLevel() {
#ifdef __x86_64__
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
#else
  return 0;
#endif
}

InstructionSet qopt_runtime::chooseInstructionSet() {
  uint32_t level = getProcessorLevel();
  bool hasVnni = level == 4 && cpuinfo_has_x86_avx512vnni();
  const char *variable = std::getenv("QOPT_KERNELS");
  std::string name = variable ? variable : "";
  if (name.empty()) {
    // XNNPACK's kernels for AMX and for AVX-VNNI have a higher peak than ours.
    if (hasVnni && !cpuinfo_has_x86_amx_int8())
      return InstructionSet::Avx512Vnni;
    return level == 3 && !cpuinfo_has_x86_avxvnni() ? InstructionSet::Avx2
                                                    : InstructionSet::None;
  }
  if (name == "xnnpack")
    return InstructionSet::None;
  if (name != "avx2" && name != "avx512_vnni")
    throw std::runtime_error("QOPT_KERNELS is '" + name +
                             "'; expected xnnpack, avx2 or avx512_vnni");
  if (name == "avx2" ? level < 3 : !hasVnni)
    throw std::runtime_error("QOPT_KERNELS is '" + name +
                             "', which this processor lacks");
  return name == "avx2" ? InstructionSet::Avx2 : InstructionSet::Avx512Vnni;
}
