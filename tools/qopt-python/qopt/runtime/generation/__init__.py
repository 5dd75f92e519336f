"""Generates tokens with a compiled language model."""
