import os

import lit.formats

config.name = "qopt"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "python"]
config.test_source_root = f"{config.qopt_source_dir}/test"
config.test_exec_root = f"{config.qopt_build_dir}/test"
config.environment["PATH"] = os.pathsep.join(
    [f"{config.qopt_build_dir}/bin", config.llvm_tools_dir, os.environ["PATH"]]
)
if config.has_runtime == "ON":
    config.available_features.add("runtime")
# The quotes let the checkout's path hold spaces.
config.substitutions += [
    *((name, f'"{name}"') for name in ("%s", "%S", "%t")),
    ("%plugin", f'"{config.qopt_build_dir}/lib/QoptPlugin.so"'),
    ("%{source}", f'"{config.qopt_source_dir}"'),
    ("%{build}", f'"{config.qopt_build_dir}"'),
    ("%{cmake}", f'"{config.cmake}"'),
    ("%{toolchain}", " ".join(f'"{option}"' for option in config.toolchain)),
]
