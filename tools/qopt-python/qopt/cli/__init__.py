"""The `qopt` command."""
