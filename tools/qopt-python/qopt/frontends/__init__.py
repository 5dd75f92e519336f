"""The ways into the `nn` dialect."""
