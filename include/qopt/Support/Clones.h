//===- Clones.h - Compile a loop for each width of vectors ----------------===//

#ifndef QOPT_SUPPORT_CLONES_H
#define QOPT_SUPPORT_CLONES_H

/// The widest copy that the processor has is chosen when the program starts.
/// Every 64-bit Arm has NEON, so one copy will do there.
#ifdef __x86_64__
#define QOPT_VECTOR_CLONES [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define QOPT_VECTOR_CLONES
#endif

#endif // QOPT_SUPPORT_CLONES_H
