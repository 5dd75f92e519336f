# Builds qopt for a sanitizer, in build-address or build-thread.
# shellcheck shell=bash disable=SC2154

source "$root/utils/toolchain/debian-packages.sh"
source "$root/utils/toolchain/python.sh"
source "$root/utils/toolchain/xnnpack.sh"
source "$root/utils/toolchain/configure.sh"

# MLIR's library is built without the sanitizer. It would not unpoison the memory
# that the allocators and containers in its headers poison.
export ASAN_OPTIONS=allow_user_poisoning=0:detect_container_overflow=0:${ASAN_OPTIONS-}
export UBSAN_OPTIONS=print_stacktrace=1:${UBSAN_OPTIONS-}

# Its arguments are the sanitizer and the targets.
build_sanitized() {
  install_debian_packages "${compiler_packages[@]}" chromium libclang-rt-22-dev
  install_xnnpack
  install_python_packages "$build/venv" dev models
  configure "$root/build-$1" "-DQOPT_SANITIZER=$1"
  cmake --build "$root/build-$1" --target "${@:2}"
}
