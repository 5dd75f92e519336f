"""Quantizes PyTorch models, and runs them on XNNPACK."""

from qopt._compile import compile, convert, prepare, prepare_qat
from qopt._compiled import CompiledModel, Report, load
from qopt._config import Config
from qopt._model import ImportedModel, import_model
from qopt._native import Error
from qopt._native import version as __version__
from qopt._prepared import PreparedModel, Statistics

__all__ = [
    "CompiledModel",
    "Config",
    "Error",
    "ImportedModel",
    "PreparedModel",
    "Report",
    "Statistics",
    "__version__",
    "compile",
    "convert",
    "import_model",
    "load",
    "prepare",
    "prepare_qat",
]
