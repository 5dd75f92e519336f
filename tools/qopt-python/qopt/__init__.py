"""Quantizes PyTorch models, and runs them on XNNPACK."""

from qopt._analyze import Analysis, analyze
from qopt._compile import compile, convert, prepare, prepare_qat
from qopt._compiled import CompiledModel, Report, load
from qopt._config import Config
from qopt._imported import ImportedModel, import_model
from qopt._native import Error
from qopt._native import version as __version__
from qopt._prepared import PreparedModel, Statistics
from qopt._tune import tune

__all__ = [
    "Analysis",
    "CompiledModel",
    "Config",
    "Error",
    "ImportedModel",
    "PreparedModel",
    "Report",
    "Statistics",
    "__version__",
    "analyze",
    "compile",
    "convert",
    "import_model",
    "load",
    "prepare",
    "prepare_qat",
    "tune",
]
