//===- Processor.cpp - The level of this processor ------------------------===//

#include "qopt/Runtime/Internal.h"

#include <cpuinfo.h>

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
