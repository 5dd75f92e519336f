"""Quantizes PyTorch models, and runs them on XNNPACK."""

from qopt._compile import compile, convert, prepare, prepare_qat
from qopt._compiled import CompiledModel, Report
from qopt._config import Config
from qopt._model import ImportedModel, import_model
from qopt._native import Error
from qopt._prepared import PreparedModel, Statistics

__all__ = [
    "CompiledModel",
    "Config",
    "Error",
    "ImportedModel",
    "PreparedModel",
    "Report",
    "Statistics",
    "compile",
    "convert",
    "import_model",
    "prepare",
    "prepare_qat",
]
