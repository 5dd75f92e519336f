"""Imports a PyTorch model, and holds the result to the model's own answers."""
