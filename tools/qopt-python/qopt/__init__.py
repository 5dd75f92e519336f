"""Quantizes PyTorch models to int8, and runs them on XNNPACK."""

from qopt._compile import CompiledModel, Report, compile
from qopt._model import ImportedModel, import_model
from qopt._native import Error

__all__ = ["CompiledModel", "Error", "ImportedModel", "Report", "compile", "import_model"]
