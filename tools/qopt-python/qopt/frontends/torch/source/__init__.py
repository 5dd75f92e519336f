"""Runs the user's own model as the oracle, and leaves it as it was."""
