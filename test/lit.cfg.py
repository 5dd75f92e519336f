import os

import lit.formats

config.name = "qopt"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "Integration", "python"]
config.test_source_root = f"{config.qopt_source_dir}/test"
config.test_exec_root = f"{config.qopt_build_dir}/test"
config.environment["PATH"] = os.pathsep.join(
    [f"{config.qopt_build_dir}/bin", config.llvm_tools_dir, os.environ["PATH"]]
)
if config.has_runtime == "ON":
    config.available_features.add("runtime")
if config.python:
    config.available_features.add("python")
preload = ""
if config.sanitizer_runtime:
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
        config.environment[name] = os.environ.get(name, "")
    # A program that is built without it needs it before a library that is built with it.
    preload = f'env "LD_PRELOAD={config.sanitizer_runtime}"'
    config.substitutions.append((r"\bmlir-opt\b", f"{preload} mlir-opt"))
# The quotes let the checkout's path hold spaces.
config.substitutions += [
    *((name, f'"{name}"') for name in ("%s", "%S", "%t")),
    ("%{preload}", preload),
    ("%plugin", f'"{config.qopt_build_dir}/lib/QoptPlugin.so"'),
    ("%{source}", f'"{config.qopt_source_dir}"'),
    ("%{build}", f'"{config.qopt_build_dir}"'),
    ("%{python}", f'"{config.python}"'),
    ("%{cmake}", f'"{config.cmake}"'),
    ("%{toolchain}", " ".join(f'"{option}"' for option in config.toolchain)),
]
