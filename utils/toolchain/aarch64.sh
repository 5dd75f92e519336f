# Builds the runtime for 64-bit Arm Linux, and installs it in the build folder.
# shellcheck shell=bash disable=SC2154

install_aarch64_runtime() {
  architecture=arm64
  source "$root/utils/toolchain/xnnpack.sh"
  install_debian_packages libstdc++-12-dev-arm64-cross
  install_xnnpack
  configure_with "$build/cross-aarch64" --toolchain "$aarch64_toolchain" \
    -DQOPT_ENABLE_COMPILER=OFF -DQOPT_ENABLE_PCH=OFF -DXNNPACK_ROOT="$xnnpack_prefix" \
    -DCMAKE_INSTALL_LIBDIR=lib
  cmake --build "$build/cross-aarch64" >&2
  quietly cmake --install "$build/cross-aarch64" --prefix "$build/runtime-aarch64"
  say "The runtime is in $build/runtime-aarch64"
}
