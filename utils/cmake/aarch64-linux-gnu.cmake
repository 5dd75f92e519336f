# A toolchain file, which builds for 64-bit Arm Linux with Clang. That finds the C
# and C++ libraries where Debian's packages for cross-compiling put them.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)

find_program(CMAKE_C_COMPILER NAMES clang-22 clang REQUIRED)
find_program(CMAKE_CXX_COMPILER NAMES clang++-22 clang++ REQUIRED)
foreach(language C CXX ASM)
  set(CMAKE_${language}_COMPILER_TARGET aarch64-linux-gnu)
endforeach()
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -fuse-ld=lld)
endforeach()

set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)
