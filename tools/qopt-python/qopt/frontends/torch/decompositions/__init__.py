"""Ops that are imported as others, by tracing a function of PyTorch's or of qopt's own."""
