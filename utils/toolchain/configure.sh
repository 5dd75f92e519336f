# Runs CMake for the toolchain that utils/setup installs.
# shellcheck shell=bash disable=SC2154

# Its arguments are a build folder and options. It does nothing if the folder
# has these options already.
configure_with() {
  local folder=$1
  shift
  [[ $(cat "$folder/options" 2>/dev/null) == "$*" ]] && return
  say "Configuring"
  quietly cmake --fresh -S "$root" -B "$folder" -G Ninja -DCMAKE_BUILD_TYPE=Release "$@"
  echo "$*" >"$folder/options"
}

# The same, with the options that build all of qopt for this machine.
configure() {
  configure_with "$1" \
    -DCMAKE_C_COMPILER="$c_compiler" -DCMAKE_CXX_COMPILER="$cxx_compiler" \
    -DLLVM_USE_LINKER="$linker" -DMLIR_DIR="$mlir_dir" -DXNNPACK_ROOT="$xnnpack_prefix" \
    -DPython_EXECUTABLE="$python" -DQOPT_ENABLE_RUNTIME=ON -DQOPT_ENABLE_PYTHON=ON "${@:2}"
}
