"""From a float model to a compiled one, whole or in stages."""
