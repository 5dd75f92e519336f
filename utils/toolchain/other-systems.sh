# On a system other than Debian 12 nothing is installed. This finds what qopt
# needs, or names all that is missing.
# shellcheck shell=bash disable=SC2034,SC2154

# A header of each library, and then its name.
required_libraries=(
  "flatbuffers/flatbuffers.h FlatBuffers" "fp16.h FP16" "fxdiv.h FXdiv"
  "google/protobuf/message.h Protocol Buffers" "gtest/gtest.h GoogleTest" "libfyaml.h libfyaml"
  "oniguruma.h Oniguruma" "onnx/onnx_pb.h ONNX" "rapidjson/reader.h RapidJSON" "xxhash.h xxHash"
)

# Prints the path of the first of these programs that exists.
find_program() { type -P "$@" | sed -n 1p || true; }

find_compilers() {
  c_compiler=$(find_program "${CC:-clang-22}" clang cc)
  cxx_compiler=$(find_program "${CXX:-clang++-22}" clang++ c++)
  linker=
}

find_mlir() {
  local config folder folders=("${MLIR_DIR-}")
  for config in $(type -aP llvm-config-22 llvm-config); do
    folders+=("$("$config" --cmakedir)/../mlir")
  done
  for folder in "${folders[@]}"; do
    [[ -f $folder/MLIRConfig.cmake ]] || continue
    grep -qs 'set(LLVM_VERSION_MAJOR 22)' "$folder/../llvm/LLVMConfig.cmake" || continue
    realpath --no-symlinks "$folder"
    return
  done
}

find_toolchain() {
  [[ $(uname -sm) == "Linux x86_64" ]] || die "qopt's compiler needs Linux on x86-64"
  local entry message missing=()
  mlir_dir=$(find_mlir)
  if [[ -z $mlir_dir ]]; then
    missing+=("MLIR 22, LLVM 22 and LLD 22 with their headers; put llvm-config on the path, or set MLIR_DIR")
  elif [[ ! -f $mlir_dir/../lld/LLDConfig.cmake ]]; then
    missing+=("LLD 22's library and headers, beside $mlir_dir")
  fi

  find_compilers
  [[ $c_compiler && $cxx_compiler ]] || missing+=("Clang or GCC, for C and C++17")
  for entry in cmake flatc ninja pkg-config xz; do
    type -P "$entry" >/dev/null || missing+=("the program $entry")
  done
  for entry in "${required_libraries[@]}"; do
    "${cxx_compiler:-false}" -E -x c++ - &>/dev/null \
      <<<$'#if !__has_include(<'"${entry%% *}"$'>)\n#error\n#endif' ||
      missing+=("${entry#* }, with its header ${entry%% *}")
  done

  system_python=$(find_program python3)
  "${system_python:-false}" -c 'import ensurepip, os, sys, sysconfig
sys.exit(sys.version_info < (3, 11) or not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' \
    2>/dev/null || missing+=("Python 3.11 or later as python3, with its headers and venv")

  [[ ${XNNPACK_ROOT-} || $(debian_mirror) ]] ||
    missing+=("XNNPACK and cpuinfo in XNNPACK_ROOT, built as docs/building.md says")

  if ((${#missing[@]})); then
    printf -v message '\n  - %s' "${missing[@]}"
    [[ $(debian_mirror) ]] && message+=$'\n'"On Debian, run as root: apt-get install \
--no-install-recommends ${runtime_packages[*]} ${compiler_packages[*]}"
    die "utils/setup installs packages only on Debian 12. Install these, and run it again:$message"
  fi
  say "Using the MLIR in $mlir_dir"
}
