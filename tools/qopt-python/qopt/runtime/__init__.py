"""Loads and calls compiled models. It needs only NumPy and the runtime's library."""

from qopt.runtime._native import Error, version
from qopt.runtime.model import CompiledModel, load
from qopt.runtime.report import Report

__all__ = ["CompiledModel", "Error", "Report", "load", "version"]
