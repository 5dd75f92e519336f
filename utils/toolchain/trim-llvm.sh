# Links libMLIR and libLLVM anew from their static libraries, with only what some
# programs use. Whole, the two would not fit a wheel.
# shellcheck shell=bash

# The dynamic symbols of some files, after any options of nm.
list_symbols() {
  llvm-nm-22 --dynamic --format=just-symbols "$@" | sed '/:$/d; /^$/d; s/@.*//' | sort -u
}

# Its arguments are the name of the library, the version of its symbols or "", the
# folder to write to, and the files that use it. `inputs` has what to link.
trim_library() {
  local name=$1 version=$2 folder=$3 whole soname
  shift 3
  whole=$(llvm-config-22 --libdir)/lib$name.so
  soname=$(patchelf --print-soname "$whole")
  list_symbols --defined-only "$whole" >"$folder/offered"
  list_symbols --undefined-only "$@" | comm -12 - "$folder/offered" |
    sed 's/^/--undefined=/' >"$folder/needed"
  # What both sides define, such as a template's static, must stay one object.
  {
    echo "$version { global:"
    list_symbols "$@" | comm -12 - "$folder/offered" | sed 's/.*/"&";/'
    echo "local: *; };"
  } >"$folder/exported"
  # shellcheck disable=SC2154
  clang++-22 -shared -fuse-ld=lld -o "$folder/$soname" "-Wl,-soname,$soname" \
    "-Wl,@$folder/needed" "-Wl,--version-script,$folder/exported" \
    -Wl,--gc-sections,--as-needed,--strip-all,--no-undefined,--undefined-version "${inputs[@]}"
}

# Its arguments are the folder to write to, and the files that use the libraries.
trim_llvm() {
  local folder=$1 libraries target name inputs
  shift
  libraries=$(llvm-config-22 --libdir)
  inputs=("$libraries"/libMLIR*.a "$libraries/libLLVM.so")
  trim_library MLIR "" "$folder" "$@"

  # LLD registers every target, and would load Polly if it got bitcode to link.
  {
    echo "void getPollyPluginInfo() { __builtin_trap(); }"
    for target in $(llvm-config-22 --targets-built); do
      [[ $target == X86 || $target == AArch64 ]] && continue
      for name in TargetInfo Target TargetMC AsmPrinter AsmParser; do
        echo "extern \"C\" void LLVMInitialize$target$name() {}"
      done
    done
  } | clang++-22 -x c++ -c -fPIC -o "$folder/unused.o" -
  inputs=("$folder/unused.o" "$libraries"/libLLVM*.a -lz -lzstd)
  trim_library LLVM "LLVM_$(llvm-config-22 --version | cut -d. -f1,2)" "$folder" \
    "$@" "$folder"/libMLIR.so.*
}
