"""Checks that each include and import points down the layers, and that folders stay small.

docs/architecture.md shows the same layers.
"""

import argparse
import ast
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MAX_FILES_IN_FOLDER = 20
_PACKAGE = "tools/qopt-python/qopt"

_BASE = ["mlir", "llvm", "Support"]
_QUANTIZED = [*_BASE, "Dialect/NN", "Dialect/QuantPattern"]
_DIALECTS = [*_BASE, "Dialect", "Target"]
_PASSES = [*_DIALECTS, "Import", "Config", "Quantization", "Conversion", "Partition", "InitAll.h"]
_RUNTIME = ["Runtime", "Support/Chains.h", "Support/Clones.h", "Support/Memory.h", "Target"]

# What each folder of `lib` and `include/qopt` may include, besides itself. The longest match holds.
_INCLUDES = {
    "Support": _BASE,
    "Dialect/NN": _BASE,
    "Dialect/QuantPattern": _QUANTIZED,
    "Dialect/XNN": _QUANTIZED,
    "Dialect/Plan": [*_BASE, "Dialect"],
    "Import": _QUANTIZED,
    "Import/Onnx": [*_QUANTIZED, "Import"],
    "Config": _QUANTIZED,
    "Quantization": [*_QUANTIZED, "Config"],
    "Conversion": [*_DIALECTS, "Import/NNBuilder.h"],
    "Partition": [*_DIALECTS, "Conversion"],
    "Pipeline": _PASSES,
    "Runtime": _RUNTIME,
    "Runtime/Format": ["Runtime/Runtime.h", "Support/Chains.h", "Target"],
    "Runtime/Xnnpack": [*_RUNTIME, "xnnpack.h"],
    "CodeGen": [*_DIALECTS, "lld", "Runtime/Format"],
    "Driver": [*_PASSES, "Pipeline", "CodeGen", "Runtime", "qopt-c"],
    "CAPI": [*_PASSES, "qopt-c"],
    "InitAll.h": _BASE,
    "PrecompiledHeaders.h": _BASE,
    # The runtime builds without LLVM, and reads these.
    "Support/Chains.h": [],
    "Support/Clones.h": [],
    "Support/Memory.h": [],
    "Target": [],
}

# Each may import those before it.
_SUBPACKAGES = ["runtime", "_native", "frontends", "training", "compiler", "analysis", "cli"]
_RUNTIME_IMPORTS = {"numpy", "qopt", *sys.stdlib_module_names}
# Only a program that has imported PyTorch ever imports this.
_TORCH_ADAPTER = "runtime/torch_tensors.py"


def is_within(path: str, folder: str) -> bool:
    return PurePosixPath(path).is_relative_to(folder)


def list_includes(source: Path, name: str) -> Iterator[str]:
    """Of qopt, LLVM and XNNPACK. qopt's are named as `name` is: from `lib` or `include/qopt`."""
    for bracket, path in re.findall(r'^#?include (["<])([^">]+)', source.read_text(), re.MULTILINE):
        if (beside := source.parent / path).exists():
            top = source.parents[name.count("/")].resolve()
            yield beside.resolve().relative_to(top).as_posix()
        elif path.startswith(("mlir/", "llvm/", "xnnpack")) or (bracket == '"' and "/" in path):
            yield path.removeprefix("qopt/")


def check_includes(root: Path) -> Iterator[str]:
    for top in (root / "include/qopt", root / "lib"):
        for source in sorted(top.rglob("*")):
            if source.suffix not in (".cpp", ".h", ".inc", ".td"):
                continue
            name, shown = source.relative_to(top).as_posix(), source.relative_to(root)
            layer = max((x for x in _INCLUDES if is_within(name, x)), key=len, default=None)
            if layer is None:
                yield f"{shown} is in no layer"
                continue
            for path in list_includes(source, name):
                if not any(is_within(path, folder) for folder in (layer, *_INCLUDES[layer])):
                    yield f"{shown} includes {path}, which {layer} may not use"


def list_imports(source: Path, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            module = ".".join(filter(None, [*base, node.module]))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def check_imports(root: Path) -> Iterator[str]:
    for rank, subpackage in enumerate(_SUBPACKAGES):
        for source in sorted((root / _PACKAGE / subpackage).rglob("*.py")):
            name = source.relative_to(root / _PACKAGE)
            is_light = subpackage == "runtime" and name.as_posix() != _TORCH_ADAPTER
            for module in list_imports(source, ".".join(("qopt", *name.parts[:-1]))):
                top, inner, *_ = f"{module}.".split(".")
                points_up = top == "qopt" and inner not in _SUBPACKAGES[: rank + 1]
                # The command line is the top layer, and uses the public names.
                if (points_up and subpackage != "cli") or (
                    is_light and top not in _RUNTIME_IMPORTS
                ):
                    yield f"{_PACKAGE}/{name} imports {module}, which {subpackage} may not use"


def check_folders(root: Path) -> Iterator[str]:
    """A header counts with the source file of its name."""
    units = {
        source.with_suffix("").relative_to(root)
        for top in ("include", "lib", "test", "tools", "utils")
        for source in (root / top).rglob("*")
        if source.suffix in (".c", ".cpp", ".h", ".mlir", ".py", ".td", ".test")
    }
    for folder, count in sorted(Counter(unit.parent for unit in units).items()):
        if count > _MAX_FILES_IN_FOLDER:
            yield f"{folder} has {count} source files, above {_MAX_FILES_IN_FOLDER}; split it"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the checkout")
    root = parser.parse_args().root
    errors = [*check_includes(root), *check_imports(root), *check_folders(root)]
    for error in errors:
        print(f"error: {error}")
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
