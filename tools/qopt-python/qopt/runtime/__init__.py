"""Loads and calls compiled models. It needs only NumPy and the runtime's library."""

from qopt.runtime._native import Error, version
from qopt.runtime.generation.generator import Generator
from qopt.runtime.loading import load
from qopt.runtime.model import CompiledModel
from qopt.runtime.report import Report

__all__ = ["CompiledModel", "Error", "Generator", "Report", "load", "version"]
