"""Quantizes PyTorch and ONNX models, and runs them on XNNPACK."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qopt.runtime import CompiledModel, Error, Generator, Report, load
from qopt.runtime import version as __version__
from qopt.runtime.installation import require_compiler

if TYPE_CHECKING:
    from qopt.analysis.sensitivity import Analysis, analyze
    from qopt.analysis.tuning import tune
    from qopt.compiler.config import Config
    from qopt.compiler.generation import compile_generator
    from qopt.compiler.imported import ImportedModel, import_model
    from qopt.compiler.prepared import PreparedModel, Statistics
    from qopt.compiler.stages import compile, convert, prepare, prepare_qat
    from qopt.frontends.entries import Entry

__all__ = [
    "Analysis",
    "CompiledModel",
    "Config",
    "Entry",
    "Error",
    "Generator",
    "ImportedModel",
    "PreparedModel",
    "Report",
    "Statistics",
    "__version__",
    "analyze",
    "compile",
    "compile_generator",
    "convert",
    "import_model",
    "load",
    "prepare",
    "prepare_qat",
    "tune",
]

# These need MLIR, which a program that only loads a model never imports. The last needs PyTorch.
_COMPILER_MODULES = (
    "compiler.config",
    "frontends.entries",
    "compiler.imported",
    "compiler.prepared",
    "compiler.stages",
    "analysis.sensitivity",
    "analysis.tuning",
    "compiler.generation",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'qopt' has no attribute '{name}'")
    require_compiler(f"qopt.{name}")
    modules = (import_module(f"qopt.{module}") for module in _COMPILER_MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
